"""A recording's steady steps, and the chunks in which they are computed and stored."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.segment import Individual, Segment

CHUNK_S = 20  # part of the store's format
CHUNKS_PER_TASK = 6


def steps_before(time_s: float, rate_hz: float) -> int:
    """How many steps start before `time_s`. Step i lasts from i / rate_hz to (i + 1) / rate_hz."""
    return math.ceil(round(time_s * rate_hz, 6))


def step_times_s(steps: range, rate_hz: float) -> NDArray[np.float64]:
    """The middle of each step."""
    return (np.arange(steps.start, steps.stop, dtype=np.float64) + 0.5) / rate_hz


def count_chunks(duration_s: float) -> int:
    return max(1, math.ceil(duration_s / CHUNK_S))


def chunk_numbers(recording: Segment, duration_s: float) -> list[int]:
    """The chunks that a recording has. A track has only those in which it is seen."""
    spans = (range(int(start_s // CHUNK_S), count_chunks(end_s)) for start_s, end_s in recording.seen(duration_s))
    return sorted({number for numbers in spans for number in numbers})


def chunk_key(recording_key: str, number: int) -> str:
    """What a chunk's features are found by. No clip has such a key."""
    return f"{recording_key}#{number}"


@dataclass(frozen=True)
class Chunk(Segment):
    """The steps that start in one stretch of a recording. Unlike a clip's, they see what lies beyond its ends."""

    number: int = 0
    recording_s: float = 0  # the length of the whole recording

    @classmethod
    def of(cls, number: int, recording_s: float, individual: Individual | None = None) -> Chunk:
        end_s = min((number + 1) * CHUNK_S, recording_s)
        return cls(number * CHUNK_S, end_s, number, recording_s, individual=individual)

    def steps(self, rate_hz: float) -> range:
        return range(steps_before(self.start_s or 0, rate_hz), steps_before(self.end_s or 0, rate_hz))
