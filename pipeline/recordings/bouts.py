"""A labelled stretch of a recording, and arithmetic on stretches of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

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


def overlapping(spans: Sequence[TimeSpan], start_s: float, end_s: float) -> Sequence[TimeSpan]:
    """The `spans` that overlap this time. They must be in order, and must not overlap each other."""
    return spans[bisect_right(spans, start_s, key=itemgetter(1)) : bisect_left(spans, end_s, key=itemgetter(0))]


def without(spans: Iterable[TimeSpan], holes: Iterable[TimeSpan]) -> list[TimeSpan]:
    """What is left of `spans`, in order."""
    left, ordered_holes = [], union(holes)
    for start_s, end_s in union(spans):
        for hole_start_s, hole_end_s in overlapping(ordered_holes, start_s, end_s):
            left.append((start_s, hole_start_s))
            start_s = hole_end_s
        left.append((start_s, end_s))
    return [(start_s, end_s) for start_s, end_s in left if start_s < end_s]
