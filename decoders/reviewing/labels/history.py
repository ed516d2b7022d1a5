"""The page's recent edits, by which it notices that a spreadsheet has saved an older copy over the labels file."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from msf.decoders.reviewing.labels.marks import Edit, Mark, Marks
from msf.pipeline.recordings.bouts import overlapping, union
from msf.pipeline.system.files import write_bytes

KEPT_EDITS = 10_000
SHOWN_WEIGHT = 4  # an edit that the file has tells more about the file's age than one that it lacks


class History:
    """On disk, it is a line of JSON for each edit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.edits: deque[Edit] = deque(maxlen=KEPT_EDITS)
        for line in path.read_bytes().splitlines()[-KEPT_EDITS:] if path.exists() else ():
            with suppress(msgspec.DecodeError):  # a kill may have cut the line short
                self.edits.append(msgspec.json.decode(line, type=Edit))

    def append(self, edit: Edit) -> None:
        self.edits.append(edit)
        with suppress(OSError), self.path.open("ab") as file:  # the labels file already has the edit
            file.write(b"\n" + msgspec.json.encode(edit))

    def keep_only(self, edits: Iterable[Edit]) -> None:
        self.edits = deque(edits, maxlen=KEPT_EDITS)
        write_bytes(self.path, b"\n".join(map(msgspec.json.encode, self.edits)))

    def lost_from(self, marks: Marks) -> Edit:
        """What the latest edits did, if the file with these marks seems to be older than they are.

        An older copy lacks all edits from some point on. Edits that are missing before that point were undone on
        purpose, and where the file has a version of its own, that wins.
        """
        steps = [_changes(edit) for edit in reversed(self.edits)]
        wanted = {mark: is_added for step in reversed(steps) for mark, is_added in step}  # as its last edit left it
        items = {mark.item for mark in wanted}
        present = {mark for item in items for mark in marks.get(item, ())}
        rewritten = _with_rivals(wanted.keys() - present, present - wanted.keys())

        def evidence(mark: Mark) -> int:
            """Positive if the mark suggests that the file is older than its last edit, and negative if newer."""
            if mark in rewritten:
                return -wanted[mark]
            return -SHOWN_WEIGHT if (mark in present) == wanted[mark] else 1

        total, best_total, lacking = 0, 0, 0
        for number, step in enumerate(steps, 1):  # an edit that was reversed later takes its evidence back
            total += sum(evidence(mark) * (1 if is_added == wanted[mark] else -1) for mark, is_added in step)
            if total > best_total:
                best_total, lacking = total, number
        touched = dict.fromkeys(mark for step in reversed(steps[:lacking]) for mark, _ in step)
        lost = [mark for mark in touched if wanted[mark] != (mark in present) and mark not in rewritten]
        return Edit(tuple(mark for mark in lost if not wanted[mark]), tuple(mark for mark in lost if wanted[mark]))


def _changes(edit: Edit) -> list[tuple[Mark, bool]]:
    """Each mark, and whether it is added."""
    return [*((mark, False) for mark in edit.remove), *((mark, True) for mark in edit.add)]


def _with_rivals(marks: Iterable[Mark], others: Collection[Mark]) -> set[Mark]:
    """The marks of which `others` has another version: the same times, or the same label at overlapping times."""
    places, spans = {(other.item, other.span) for other in others}, defaultdict(list)
    for other in others:
        spans[other.item, other.labels].append(other.span)
    joined = {key: union(some) for key, some in spans.items()}
    return {
        mark
        for mark in marks
        if (mark.item, mark.span) in places or overlapping(joined.get((mark.item, mark.labels), []), *mark.span)
    }
