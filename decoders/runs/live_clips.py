"""Live labels from a run on clips: that of the latest window."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from msf.decoders.runs.live import Label
from msf.pipeline.features import Features, why_empty
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.frames import USUAL_FPS, HeldFootage
from msf.pipeline.media.sampling import ROUNDING_S
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.decode import plan_clip

NEAR_S = 0.25  # a frame this near to one that a window needs at the usual frame rate may be needed at the real one
WORK_AHEAD_EVERY_S = 0.15


class WindowLabeller:
    """Window i starts at i strides, so windows share their steps where the stride is a whole number of steps."""

    def __init__(
        self, feed: Feed, length_s: float, stride_s: float, label: Callable[[Mapping[str, Features]], Label]
    ) -> None:
        self.feed, self.length_s, self.stride_s, self.label = feed, length_s, stride_s, label
        self.next, self.skipped_s, self.worked_at_s = 0, 0.0, 0.0
        times_s = np.arange(math.ceil(length_s * USUAL_FPS) + 1, dtype=np.float64) / USUAL_FPS
        visual = tuple(recipe for recipe in feed.recipes if not recipe.is_audio)
        plan = plan_clip(HeldFootage([], times_s, length_s), Segment(), visual, 0)
        frames = [frame for steps in plan.steps.values() for step in steps for part in step for frame in part]
        self.needed_s = np.unique(np.append(times_s[frames], [0, length_s]) % stride_s)  # into each stride

    def needs(self, time_s: float, length_s: float) -> bool:
        """Of a long window, few frames are kept. At a low frame rate, flow reads a whole frame to either side."""
        near_s = NEAR_S + 2 * max(length_s, time_s - self.feed.frames.latest_s)
        return bool(((self.needed_s - time_s + near_s) % self.stride_s).min() <= 2 * near_s)

    def labels(self) -> Iterator[tuple[float, Label]]:
        """Between labels it works on the next window, which then waits only for its last steps."""
        start_s, now_s = self.next * self.stride_s, self.feed.end_s
        if (latest := self._latest_complete) >= self.next:
            self.skipped_s += (latest - self.next) * self.stride_s
            self.next = latest + 1
            yield from self._of(latest * self.stride_s, latest * self.stride_s + self.length_s)
        elif max(start_s, self.worked_at_s + WORK_AHEAD_EVERY_S) < now_s < start_s + self.length_s - WORK_AHEAD_EVERY_S:
            self.worked_at_s = now_s
            self.feed.work_ahead(start_s, start_s + self.length_s)

    def last_labels(self) -> Iterator[tuple[float, Label]]:
        """A source that is shorter than a window is one clip."""
        return self.labels() if self._latest_complete >= 0 else self._of(0, self.feed.end_s)

    def forget(self) -> None:
        self.feed.forget_before(max(self._latest_complete, self.next) * self.stride_s - NEAR_S)

    @property
    def _latest_complete(self) -> int:
        return math.floor((self.feed.end_s + ROUNDING_S - self.length_s) / self.stride_s)

    def _of(self, start_s: float, end_s: float) -> Iterator[tuple[float, Label]]:
        if not why_empty(streams := self.feed.clip(Segment(start_s, end_s))):
            yield end_s, self.label(streams)
