"""The page's recent edits, by which it notices that a spreadsheet has saved an older copy over the labels file."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from msf.decoders.reviewing.labels.marks import Edit, Mark, Marks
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
        present = {
            mark for item in {item for edit in self.edits for item in edit.items} for mark in marks.get(item, ())
        }
        known = {mark for edit in self.edits for mark in (*edit.remove, *edit.add)}
        foreign = {item: [mark for mark in marks[item] if mark not in known] for item in {m.item for m in present}}
        wanted: dict[Mark, bool] = {}  # whether the last edit of each mark left it in the file
        evidence: dict[Mark, int] = {}  # for the file being older than the edit that has been reached
        total, best_total, best_count = 0, 0, 0
        for count, edit in enumerate(reversed(self.edits), 1):
            for mark, is_added in (*((mark, True) for mark in edit.add), *((mark, False) for mark in edit.remove)):
                is_changed = wanted.setdefault(mark, is_added) == is_added  # and not changed back since
                total -= evidence.pop(mark, 0)
                if is_changed and (mark in present or not any(map(mark.competes_with, foreign.get(mark.item, ())))):
                    evidence[mark] = -SHOWN_WEIGHT if (mark in present) == is_added else 1
                    total += evidence[mark]
            if total > best_total:
                best_total, best_count = total, count
        recent = list(self.edits)[len(self.edits) - best_count :]
        lost = [
            mark
            for mark in dict.fromkeys(mark for edit in recent for mark in (*edit.remove, *edit.add))
            if wanted[mark] != (mark in present)
        ]
        return Edit(
            tuple(mark for mark in lost if not wanted[mark]),
            tuple(m for m in lost if wanted[m] and not any(map(m.competes_with, foreign.get(m.item, ())))),
        )
