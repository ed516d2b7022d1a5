"""A labelled stretch of a recording, and arithmetic on stretches of time."""

from collections.abc import Iterable
from dataclasses import dataclass

TimeSpan = tuple[float, float]  # (start_s, end_s)


@dataclass(frozen=True, slots=True)
class Bout:
    label: str
    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


def union(spans: Iterable[TimeSpan], *, join_touching: bool = True) -> list[TimeSpan]:
    """The spans in order, with those that overlap joined."""
    joined: list[TimeSpan] = []
    for start_s, end_s in sorted(spans):
        if joined and (start_s < joined[-1][1] or (join_touching and start_s == joined[-1][1])):
            joined[-1] = (joined[-1][0], max(joined[-1][1], end_s))
        else:
            joined.append((start_s, end_s))
    return joined


def without(spans: Iterable[TimeSpan], holes: Iterable[TimeSpan]) -> list[TimeSpan]:
    """What is left of `spans`, in order."""
    left, ordered_holes = [], union(holes)
    for start_s, end_s in union(spans):
        for hole_start_s, hole_end_s in ordered_holes:
            if hole_start_s < end_s and hole_end_s > start_s:
                left.append((start_s, hole_start_s))
                start_s = hole_end_s
        left.append((start_s, end_s))
    return [(start_s, end_s) for start_s, end_s in left if start_s < end_s]
