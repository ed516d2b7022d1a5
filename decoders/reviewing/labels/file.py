"""The labels file, which takes each edit to disk and follows what other programs do to it."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from msf.decoders.reviewing.labels.history import History
from msf.decoders.reviewing.labels.marks import Edit
from msf.decoders.reviewing.labels.rows import Found, Rows
from msf.decoders.reviewing.labels.table import ELSEWHERE, EditableTable
from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.datasets.manifest import read_options
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.store.clip import StoredClip
from msf.pipeline.store.lookup import ClipLookup
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count


class LabelsFile[SomeRows: Rows]:
    """Hold `lock` from `refresh` to `write`, and while using `rows`."""

    def __init__(
        self,
        path: PathLike,
        folder: Path,
        items: Mapping[str, StoredClip],
        rows_of: Callable[[Mapping[str, StoredClip], EditableTable, Found], SomeRows],
        label_first: Callable[[SomeRows], None],
        *,
        of_recordings: bool,
    ) -> None:
        """A file that is missing or empty is made, with what `label_first` adds. `folder` holds its history."""
        self.path, self.lock = Path(path), threading.RLock()
        self.history = history = History(folder / "edits.jsonl")
        self._options, self._lookup = read_options(path, None), ClipLookup(list(items.values()))
        self._items, self._rows_of, self._of_recordings = items, rows_of, of_recordings
        self.version = 0  # rises with each change
        self.readings = 0
        self.notice = ""  # about the last change from outside
        self._stamp: object = None
        self.rows: SomeRows
        if self.path.exists() and self.path.stat().st_size:
            self._read(notes := Notes())
            notes.log()
            self.rows.table.check_writable()
        else:
            history.keep_only([])
            has_groups = [
                name for name in ("group", "fold") if any(getattr(item.clip, name) for item in items.values())
            ]
            header = ",".join(["path", "label", *["start_s", "end_s"] * of_recordings, *has_groups])
            self.rows = rows_of(items, EditableTable(self.path, self._options, Notes(), new_header=header), {})
            label_first(self.rows)
            self._save()
        # Whether these were removed on purpose while no page was open, only the user knows.
        self.offered = history.lost_from(self.rows.marks).on(items)
        if self.offered:
            history.edits.clear()
        else:
            history.keep_only(history.edits)

    def refresh(self) -> None:
        """Take over what another program has saved. If it is an older copy, the edits that it lacks are redone."""
        if not self.path.exists() or self._current_stamp() == self._stamp:  # the next edit brings a deleted file back
            return
        was_saved = self._stamp is not None
        self._read(Notes())
        self.version, self.readings = self.version + 1, self.readings + 1
        if was_saved:
            self.notice = f"{self.path.name} was changed by another program, and is read again."
        if lost := self.history.lost_from(self.rows.marks).on(self._items):
            self.write(lost)
            self.notice += f" It lacked the latest edits of {preview(lost.items, limit=3)}, which are put back."

    def write(self, edit: Edit) -> None:
        """On return, the edit is on disk."""
        if edit or self._stamp is None or not self.path.exists():
            self._stamp = None  # if this fails, the rows in memory are ahead of the file, which is then read again
            self.rows.apply(edit)
            self._save()
            self.history.append(edit)
            self.version += 1

    def answer_offer(self, *, restore: bool) -> None:
        """Make the offered edits again, except on items that have been edited since; or forget them."""
        edited = {item for edit in self.history.edits for item in edit.items}
        self.history.keep_only(self.history.edits)
        if restore:
            self.write(self.offered.on(set(self.offered.items) - edited))
        self.offered = Edit()

    def _save(self) -> None:
        self._stamp = _stamp_of(self.rows.table.save())

    def _current_stamp(self) -> object:
        return _stamp_of(self.path.stat())

    def _read(self, notes: Notes) -> None:
        stamp = self._current_stamp()
        table = EditableTable(self.path, self._options, notes, paths_by_id=self._lookup.paths_by_id)
        if stamp != self._current_stamp():
            raise MsfError(f"another program is writing {self.path}; try again when it is done.")
        if len({row for row, _ in table.clips}) < len(table.clips):
            raise MsfError(f"{self.path} has rows that stand for several clips each. {ELSEWHERE}")
        spelling = merge_spellings(label for _, clip in table.clips for label in clip.labels)
        found, missing = defaultdict(list), []
        places = [(clip.file, clip.segment.untimed if self._of_recordings else clip.segment) for _, clip in table.clips]
        positions = self._lookup.find_all(places, self.path.parent)
        for (row, clip), place in zip(table.clips, places, strict=True):
            if (position := positions.get(place)) is None:
                missing.append(clip.id)
            elif all(spelling[label] == label for label in clip.labels):
                found[self._lookup.clips[position].id].append((row, clip))
            else:
                labels = tuple(dict.fromkeys(spelling[label] for label in clip.labels))
                found[self._lookup.clips[position].id].append((row, replace(clip, labels=labels)))
        if missing:
            rows = count(len(missing), "row")
            notes.say(
                f"the store lacks {rows} of {self.path}, left as they are: {preview(missing, limit=3)}.", warn=True
            )
        self.rows, self._stamp = self._rows_of(self._items, table, found), stamp


def _stamp_of(status: os.stat_result) -> object:
    return status.st_ino, status.st_size, status.st_mtime_ns
