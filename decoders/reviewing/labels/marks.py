"""What a labels file says, as a set of marks, and the edits that change that set."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msf.pipeline.system.errors import MsfError


class Mark(NamedTuple):
    """A clip's labels. Or, with times, a recording's bout; with times and no label, a stretch that was scored."""

    item: str  # the id of the clip or recording
    labels: tuple[str, ...]
    start_s: float | None = None
    end_s: float | None = None
    split: str = ""  # of a clip

    @property
    def span(self) -> tuple[float, float]:
        return self.start_s or 0, self.end_s or 0


Marks = Mapping[str, tuple[Mark, ...]]  # by item, in the order in which the items were first labelled


@dataclass(frozen=True)
class Edit:
    remove: tuple[Mark, ...] = ()
    add: tuple[Mark, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.remove or self.add)

    @property
    def items(self) -> list[str]:
        return list(dict.fromkeys(mark.item for mark in (*self.remove, *self.add)))

    def on(self, items: Container[str]) -> Edit:
        return Edit(*(tuple(mark for mark in marks if mark.item in items) for marks in (self.remove, self.add)))

    @classmethod
    def between(cls, before: Iterable[Mark], after: Iterable[Mark]) -> Edit:
        old, new = dict.fromkeys(before), dict.fromkeys(after)
        return cls(tuple(mark for mark in old if mark not in new), tuple(mark for mark in new if mark not in old))


class ConflictError(MsfError):
    """An edit was made on labels that have changed since."""

    def __init__(self, item: str) -> None:
        super().__init__(f"{item} was changed elsewhere in the meantime, so this edit was not made. Look at it again.")
