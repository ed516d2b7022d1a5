"""The `flow_x` and `flow_y` streams: one axis of optical flow, drawn as a picture with grey for no motion."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.flow import TORCH_METHODS
from msf.pipeline.flow.opencv import opencv_flow
from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.recipes import Flow, Recipe
from msf.pipeline.streams.base import Part, Stream

LONGEST_ASPECT = 4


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
        assert recipe.flow
        return FieldMaker(recipe.flow)

    def parts(self, recipe: Recipe, span: FrameSpan, frames: NDArray[np.int64]) -> list[tuple[Part, ...]]:
        assert recipe.flow
        if span.first == span.last:
            return []
        context_s, gap_s = recipe.flow.context_s, recipe.flow.gap_s or 0
        latest = min(span.last - 1, int(span.nearest(span.times_s[[span.last]] - gap_s)[0]))
        channels = []
        for shift_s in (-context_s, 0, context_s) if context_s else (0,):
            before = (span.nearest(span.times_s[frames] + shift_s) if shift_s else frames).clip(max=latest)
            after = np.maximum(span.nearest(span.times_s[before] + gap_s), before + 1) if gap_s else before + 1
            channels.append(list(zip(before.tolist(), after.tolist(), strict=True)))
        return list(zip(*channels, strict=True))

    def picture(self, recipe: Recipe, parts: Sequence[Pixels]) -> Pixels:
        picture = np.stack([field[..., self.axis] for field in parts], axis=-1)
        if recipe.view == "mirror":
            return 255 - picture[:, ::-1] if self.axis == 0 else picture[:, ::-1]  # rightward becomes leftward
        return picture
