"""Recordings cut into the stretches that a person is asked to score."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions
from msf.pipeline.recordings.bouts import TimeSpan

STEPS, LIMITS_S = 128, (5, 20)


@dataclass(frozen=True)
class Windows:
    recordings: Positions
    starts_s: Floats
    ends_s: Floats

    @classmethod
    def of(cls, seen: Sequence[Sequence[TimeSpan]], rate_hz: float) -> Windows:
        """`seen` is each recording's time. The denser the steps, the shorter the events, and the windows."""
        length_s = float(np.clip(STEPS / rate_hz, *LIMITS_S))
        rows = [
            (recording, *window)
            for recording, spans in enumerate(seen)
            for start_s, end_s in spans
            for window in pairwise(np.linspace(start_s, end_s, max(1, round((end_s - start_s) / length_s)) + 1))
        ]
        recordings, starts_s, ends_s = np.array(rows).round(3).T
        return cls(recordings.astype(np.int64), starts_s, ends_s)

    def __len__(self) -> int:
        return len(self.recordings)

    def span(self, window: int) -> tuple[int, float, float]:
        return int(self.recordings[window]), float(self.starts_s[window]), float(self.ends_s[window])

    def overlapping(self, recording: int, start_s: float, end_s: float) -> Positions:
        first, stop = np.searchsorted(self.recordings, [recording, recording + 1]).tolist()
        overlaps = (self.starts_s[first:stop] < end_s) & (self.ends_s[first:stop] > start_s)
        return np.arange(first, stop)[overlaps]
