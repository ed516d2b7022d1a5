"""The features of one clip in one stream."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.segment import Segment


@dataclass(frozen=True, slots=True)
class Features:
    values: NDArray[np.float16]  # (steps, dim); no steps if the clip lacks the stream, as a photograph lacks flow
    times_s: NDArray[np.float64]  # (steps,) from the start of the file
    duration_s: float  # of the clip; 0 for a single frame
    damage: str = ""  # why the clip is only partly decoded
    precision: str = ""  # the lowest that its network ran in, such as int8

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.times_s.shape != self.values.shape[:1]:
            raise ValueError(
                f"values {self.values.shape} and times_s {self.times_s.shape} must be (steps, dim) and (steps,)"
            )

    def within(self, segment: Segment) -> Features:
        """The segment's part of a whole file's features: at least one step, if it starts before the file ends."""
        segment = segment.trimmed()
        start_s, end_s = segment.start_s or 0, min(segment.end_s or np.inf, self.duration_s)
        first, stop = np.searchsorted(self.times_s, [start_s, segment.end_s or np.inf]).tolist()
        rows = slice(min(first, len(self.values) - 1), max(stop, first + 1)) if start_s < end_s else slice(0)
        return Features(self.values[rows], self.times_s[rows], max(0, end_s - start_s), self.damage)


def why_empty(streams: Mapping[str, Features]) -> str:
    """Why a clip is of no use, if it has a step in none of its streams."""
    if any(len(features.values) for features in streams.values()):
        return ""
    return f"it has no {' or '.join('sound' if name == 'spectrogram' else name for name in streams)}"
