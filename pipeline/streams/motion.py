"""The `flow_x` and `flow_y` streams: one axis of optical flow, drawn as a picture with grey for no motion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.flow import SHARED_DIS, TORCH_METHODS
from msf.pipeline.flow.opencv import opencv_flow
from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.recipes import Flow, Recipe
from msf.pipeline.streams.base import Part, Stream

LONGEST_ASPECT = 4
CONTEXT_SLACK = 0.5  # the share by which a context may be nearer or further, to use a field that is made anyway


@dataclass(frozen=True)
class FieldMaker:
    flow: Flow

    @property
    def is_deferred(self) -> bool:
        """Whether `make` only stacks the frames, and leaves the flow to the process that has the device."""
        return self.flow.method in TORCH_METHODS

    def prepare(self, picture: Picture) -> Pixels:
        short = min(picture.size)
        width, height = (round(self.flow.short_side_px * min(side / short, LONGEST_ASPECT)) for side in picture.size)
        return np.asarray(cv2.cvtColor(picture.rgb(width, height), cv2.COLOR_RGB2GRAY))

    def make(self, frames: Sequence[Pixels], times_s: NDArray[np.float64]) -> Pixels:
        before, after = frames
        if self.is_deferred:
            return np.stack([before, after])
        return self.code(opencv_flow(self.flow.method, before, after), times_s)

    def code(self, field: NDArray[np.float32], times_s: NDArray[np.float64]) -> Pixels:
        """Scale to the motion over exactly the gap, so the frame rate does not matter, then map ±limit to 0..255."""
        gain = self.flow.gap_s / float(times_s[1] - times_s[0]) if self.flow.gap_s else 1
        return np.asarray((field * (gain * 127.5 / self.flow.limit_px) + 128).clip(0, 255), np.uint8)


@dataclass(frozen=True)
class FlowAxis(Stream):
    axis: int

    def maker(self, recipe: Recipe) -> FieldMaker:
        flow = recipe.flow
        assert flow
        if flow.method == SHARED_DIS:
            flow = replace(flow, short_side_px=flow.short_side_px // 2, limit_px=flow.limit_px / 2)
        return FieldMaker(flow)

    def parts(self, recipe: Recipe, span: FrameSpan, frames: NDArray[np.int64]) -> list[tuple[Part, ...]]:
        assert recipe.flow
        if span.first == span.last:
            return []
        context_s, gap_s = recipe.flow.context_s, recipe.flow.gap_s or 0
        latest = min(span.last - 1, int(span.nearest(span.times_s[[span.last]] - gap_s)[0]))
        starts = [frames]
        if context_s:
            slack_s = CONTEXT_SLACK * context_s if recipe.flow.method == SHARED_DIS else 0
            later = _shifted(span, frames, context_s, frames, slack_s)
            starts = [_shifted(span, frames, -context_s, np.union1d(frames, later), slack_s), frames, later]
        channels = []
        for before in (start.clip(max=latest) for start in starts):
            after = np.maximum(span.nearest(span.times_s[before] + gap_s), before + 1) if gap_s else before + 1
            channels.append(list(zip(before.tolist(), after.tolist(), strict=True)))
        return list(zip(*channels, strict=True))

    def picture(self, recipe: Recipe, parts: Sequence[Pixels]) -> Pixels:
        channels = [cv2.extractChannel(field, self.axis) for field in parts]
        picture = np.atleast_3d(np.asarray(cv2.merge(channels), np.uint8))
        if recipe.view == "mirror":
            return 255 - picture[:, ::-1] if self.axis == 0 else picture[:, ::-1]  # rightward becomes leftward
        return picture


def _shifted(
    span: FrameSpan, frames: NDArray[np.int64], shift_s: float, preferred: NDArray[np.int64], slack_s: float
) -> NDArray[np.int64]:
    """The frame `shift_s` after each, or the nearest of the ascending `preferred` if that lies within `slack_s`."""
    wanted_s, preferred_s = span.times_s[frames] + shift_s, span.times_s[preferred]
    nearest = np.searchsorted((preferred_s[1:] + preferred_s[:-1]) / 2, wanted_s)
    return np.where(np.abs(preferred_s[nearest] - wanted_s) < slack_s, preferred[nearest], span.nearest(wanted_s))
