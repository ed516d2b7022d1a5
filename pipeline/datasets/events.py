"""From marks in time to segments: starts and stops are paired, and point events get a length."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.notes import Notes

POINT_EVENT_S = 1.0


@dataclass(frozen=True)
class Mark:
    place: str
    time_s: float
    status: str  # start, stop, point, or toggle: a start unless its state is on
    clip: Clip  # all but its times
    state: str = ""  # tells apart the states of one clip that can be on together


def pair_marks(marks: Iterable[Mark], problems: list[str]) -> Iterator[tuple[str, Clip]]:
    """A segment for each start and its stop, and one without length for each point."""
    started: dict[tuple[Clip, str], Mark] = {}
    # Where one bout ends as the next begins, the stop goes first.
    for mark in sorted(marks, key=lambda mark: (mark.time_s, mark.status != "stop")):
        key = (mark.clip, mark.state)
        if mark.status == "point":
            yield mark.place, mark.clip.between(mark.time_s, mark.time_s)
        elif key in started and mark.status != "start":
            yield mark.place, mark.clip.between(started.pop(key).time_s, mark.time_s)
        elif mark.status == "stop":
            problems.append(_unpaired(mark, "stops", "start"))
        else:
            problems += [_unpaired(started[key], "starts", "stop")] if key in started else []
            started[key] = mark
    problems += [_unpaired(mark, "starts", "stop") for mark in started.values()]


def widen_points(clips: list[Clip], notes: Notes) -> list[Clip]:
    """A point event becomes the second around it, or less where it would join a neighbour of its class."""
    points = defaultdict(list)
    for position, clip in enumerate(clips):
        if clip.segment.end_s is not None and clip.segment.start_s == clip.segment.end_s:
            points[clip.recording, clip.labels].append((clip.segment.end_s, position))
    widened = list(clips)
    for events in points.values():
        times_s = sorted({time_s for time_s, _ in events})
        gaps_s = [later - earlier for earlier, later in pairwise(times_s)]
        reach_s = [POINT_EVENT_S / 2, *(min(POINT_EVENT_S / 2, gap_s / 3) for gap_s in gaps_s), POINT_EVENT_S / 2]
        spans_s = {
            time_s: (round(max(0, time_s - reach_s[at]), 6), round(time_s + reach_s[at + 1], 6))
            for at, time_s in enumerate(times_s)
        }
        for time_s, position in events:
            widened[position] = clips[position].between(*spans_s[time_s])
            notes.count(f"Gave {{}} a length of up to {POINT_EVENT_S:g} s, around the moment marked", "point event")
    return widened


def _unpaired(mark: Mark, verb: str, lacking: str) -> str:
    return f'{mark.place}: "{";".join(mark.clip.labels)}" {verb} at {mark.time_s:g} s, but has no {lacking}'
