"""The bouts and the scored stretches of recordings, and the rows that hold them.

A file with labels and no stated scored time counts as scored throughout. So once a recording is edited, its rows
state its scored time, and a bout that lies outside the scored stretches states its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msf.decoders.reviewing.labels.marks import Edit, Mark
from msf.decoders.reviewing.labels.rows import Found, Rows
from msf.decoders.reviewing.labels.table import EditableTable, Row
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.recordings.bouts import TimeSpan, without
from msf.pipeline.recordings.scored import declared_spans, scored_time, span_of
from msf.pipeline.store.clip import StoredClip


class BoutRows(Rows):
    def __init__(
        self, items: Mapping[str, StoredClip], table: EditableTable, found: Found, *, durations_s: Mapping[str, float]
    ) -> None:
        super().__init__(items, table, found)
        self.durations_s = durations_s
        self._deleted: dict[Mark, Row] = {}  # so that undoing a deletion brings the row's other columns back
        rows = self.clips()
        implied = scored_time(rows, durations_s).spans if rows else {}
        for item, clips in rows.items():
            stating = [clip for clip in clips if clip.has_scored_time]
            declared = declared_spans([c for c in stating if _stretch_of(c, durations_s[item])], durations_s[item])
            stretches = [
                Mark(item, (), *span) for span in (declared if stating else implied[item]) if span[0] < span[1]
            ]
            bouts = [mark for clip in clips for mark in self._bouts_in(item, clip)]
            self.marks[item] = tuple(dict.fromkeys(stretches + bouts))

    def clips(self) -> dict[str, list[Clip]]:
        """What the rows of each recording say."""
        return {item: list(rows.values()) for item, rows in self._rows.items() if rows}

    def apply(self, edit: Edit) -> None:
        for item in edit.items:
            removed, added = ([mark for mark in marks if mark.item == item] for marks in (edit.remove, edit.add))
            gone = set(removed)
            marks = tuple(dict.fromkeys([*(mark for mark in self.marks.get(item, ()) if mark not in gone), *added]))
            placed = self._replace_bouts(item, [m for m in removed if m.labels], [m for m in added if m.labels])
            stretches, lifted = ([mark.span for mark in some if not mark.labels] for some in (marks, removed))
            self._state_scored_time(item, stretches, without(lifted, stretches), placed)
            self.marks[item] = marks

    def _bouts_in(self, item: str, clip: Clip) -> list[Mark]:
        span = span_of(clip, self.durations_s[item])
        return [Mark(item, (label,), *span) for label in clip.labels] if span else []

    def _replace_bouts(self, item: str, removed: Sequence[Mark], added: Sequence[Mark]) -> set[Row]:
        """A bout that is moved or relabelled keeps its row, and both parts of a split get its other columns."""
        rows, emptied, like = self._rows[item], [], None
        gone, starts_s = set(removed), {mark.start_s for mark in removed}
        for row, clip in [(row, clip) for row, clip in rows.items() if (clip.segment.start_s or 0) in starts_s]:
            if own := gone.intersection(self._bouts_in(item, clip)):
                self._deleted |= dict.fromkeys(own, like := Row(list(row.cells), ""))
                labels = tuple(label for label in clip.labels if all((label,) != mark.labels for mark in own))
                if labels:
                    self.table.set(row, {"label": ";".join(labels)})
                    rows[row] = replace(clip, labels=labels)
                else:
                    emptied.append(row)
        placed = set()
        for mark in added:
            row = emptied.pop(0) if emptied else self._new_row(item, self._deleted.get(mark, like))
            keeps_stretch = _stretch_of(rows[row], self.durations_s[item])
            self.table.set(row, {"label": mark.labels[0], "start_s": mark.start_s, "end_s": mark.end_s})
            rows[row] = replace(rows[row], labels=mark.labels, segment=rows[row].segment.between(*mark.span))
            if not keeps_stretch:
                self._declare(item, row, None)
            placed.add(row)
        for row in emptied:
            self._delete(item, row)
        return placed

    def _state_scored_time(
        self, item: str, stretches: Sequence[TimeSpan], lifted: Sequence[TimeSpan], placed: set[Row]
    ) -> None:
        """`lifted` is the time that is no longer scored, and `placed` are the rows of new bouts."""
        rows, duration_s, wanted = self._rows[item], self.durations_s[item], set(stretches)
        for row, clip in list(rows.items()):
            if (stretch := _stretch_of(clip, duration_s)) and stretch not in wanted:
                if clip.labels or clip.segment.has_times:
                    self._declare(item, row, None)
                else:
                    self._delete(item, row)
            if clip.labels and (row in placed or lifted) and (span := span_of(clip, duration_s)):
                is_affected = row in placed or without([span], lifted) != [span]
                if is_affected and without([span], stretches):
                    self._declare(item, row, span)
        for span in sorted(wanted - {_stretch_of(clip, duration_s) for clip in rows.values()}):
            self._declare(item, self._new_row(item), span)
        if not any(clip.has_scored_time for clip in rows.values()):
            for row in [row for row, clip in rows.items() if clip.labels]:
                self._declare(item, row, span_of(rows[row], duration_s))

    def _declare(self, item: str, row: Row, span: TimeSpan | None) -> None:
        from_s, to_s = span or (None, None)
        self.table.set(row, {"scored_from_s": from_s, "scored_to_s": to_s})
        self._rows[item][row] = replace(self._rows[item][row], scored_from_s=from_s, scored_to_s=to_s)


def _stretch_of(clip: Clip, duration_s: float) -> tuple[float | None, float | None] | None:
    """The scored time that a row states, unless that is just its own bout."""
    if not clip.has_scored_time:
        return None
    stretch = (clip.scored_from_s, clip.scored_to_s and min(clip.scored_to_s, duration_s))
    return None if clip.labels and stretch == span_of(clip, duration_s) else stretch
