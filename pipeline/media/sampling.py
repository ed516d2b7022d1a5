"""Which frames of a clip become its steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import UnreadableError, check_choice, check_range

MODES = ("spread", "first", "rate")
MAX_STEPS = 100_000  # a clip: seven hours at four steps a second
ROUNDING_S = 1e-3  # containers round their times, some to whole milliseconds


def spread_over[Item](items: Sequence[Item], most: int) -> list[Item]:
    """A sample from the first to the last, or all if they are few."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


@dataclass(frozen=True)
class FrameSpan:
    """The frames `first` to `last`, inclusive, that a segment of some footage shows."""

    times_s: NDArray[np.float64]  # of all the footage's frames
    start_s: float
    end_s: float
    first: int
    last: int

    @classmethod
    def of(cls, segment: Segment, times_s: NDArray[np.float64], end_s: float) -> FrameSpan:
        segment = segment.trimmed()
        start_s = max(segment.start_s or 0, float(times_s[0]))
        if start_s >= end_s:
            raise UnreadableError(f"the segment starts at {start_s:g} s, but the file ends at {end_s:.2f} s")
        end_s = max(start_s, min(end_s, segment.end_s or math.inf))
        first = max(0, int(np.searchsorted(times_s, start_s + ROUNDING_S)) - 1)
        return cls(times_s, start_s, end_s, first, max(first, int(np.searchsorted(times_s, end_s - ROUNDING_S)) - 1))

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s if len(self.times_s) > 1 else 0

    def shown_at(self, times_s: NDArray[np.float64]) -> NDArray[np.int64]:
        return (np.searchsorted(self.times_s, times_s + ROUNDING_S) - 1).clip(self.first, self.last)

    def nearest(self, times_s: NDArray[np.float64]) -> NDArray[np.int64]:
        before = self.shown_at(times_s)
        after = (before + 1).clip(max=self.last)
        return np.where(self.times_s[after] - times_s < times_s - self.times_s[before], after, before)


@dataclass(frozen=True)
class Sampling:
    """`steps` spread evenly over the clip, its first `steps` frames, or `rate_hz` steps a second."""

    mode: str
    steps: int | None = None
    rate_hz: float | None = None
    folder_fps: float = 25.0  # a folder of frames records no frame rate

    def __post_init__(self) -> None:
        check_choice("sampling", self.mode, MODES)
        check_range("--steps", self.steps, 1, MAX_STEPS)
        check_range("--rate", self.rate_hz, 0.001, 1000)
        check_range("--folder-fps", self.folder_fps, 0.001, 10_000)

    def frames(self, span: FrameSpan) -> NDArray[np.int64]:
        """Ascending and distinct, so a short clip has fewer steps."""
        if self.mode == "first":
            return np.arange(span.first, span.last + 1)[: self.steps]
        length_s = span.end_s - span.start_s
        steps = self.steps or max(1, round(length_s * (self.rate_hz or 0)))
        step_s = min(length_s, 1 / self.rate_hz) if self.rate_hz else length_s / steps
        if steps <= span.last - span.first + 1 or not step_s:
            numbers = np.arange(steps if step_s else 1)
        else:  # frames are fewer than steps, so try only the steps around each frame's start
            starts = (span.times_s[span.first : span.last + 1] - ROUNDING_S - span.start_s) / step_s
            numbers = (starts.round().astype(np.int64)[:, None] + [-1, 0, 1]).clip(0, steps - 1)
        frames = np.unique(span.shown_at(span.start_s + (numbers + 0.5) * step_s))
        if len(frames) > MAX_STEPS:
            raise UnreadableError(
                f"{len(frames):,} steps are past the limit of {MAX_STEPS:,} a clip; lower --rate, or cut segments"
            )
        return frames

    def describe(self) -> str:
        spread = "the middle frame" if self.steps == 1 else f"{self.steps} steps spread"
        return {"spread": spread, "first": f"first {self.steps} frames"}.get(
            self.mode, f"{self.rate_hz} steps a second"
        )
