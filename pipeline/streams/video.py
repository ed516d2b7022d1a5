"""The `video` stream, and any other whose network sees stacks of frames. Each frame of a stack is a step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams.base import Part, Stream
from msf.pipeline.streams.exposure import exposed
from msf.pipeline.streams.rgb import FrameMaker
from msf.pipeline.streams.subject import SMALLEST_SHARE, around_subject


def stacks_of(steps: int, frames: int) -> list[NDArray[np.int64]]:
    """Consecutive steps in the fewest stacks of `frames` that hold them all. A stack with room repeats its steps."""
    return [run[evenly(frames, len(run))] for run in np.array_split(np.arange(steps), -(-steps // frames))]


def evenly(count: int, among: int) -> NDArray[np.int64]:
    return (2 * np.arange(count) + 1) * among // (2 * count)


@dataclass(frozen=True)
class DetailedFrameMaker(FrameMaker):
    def prepare(self, picture: Picture) -> Pixels:
        """Enough pixels that the smallest crop still fills the network's input."""
        width, height = map(min, picture.size, (round(side / SMALLEST_SHARE) for side in self.size), strict=True)
        return picture.rgb(width, height)


class Stacks(Stream):
    def maker(self, recipe: Recipe) -> FrameMaker:
        assert recipe.encoding
        return DetailedFrameMaker((recipe.encoding.width_px, recipe.encoding.height_px))

    def parts(self, recipe: Recipe, span: FrameSpan, frames: NDArray[np.int64]) -> list[tuple[Part, ...]]:
        """The steps of one stack have the same parts, so it is computed once."""
        assert recipe.encoding and recipe.encoding.frames
        stacks = stacks_of(len(frames), recipe.encoding.frames)
        return [tuple((frame,) for frame in frames[stack].tolist()) for stack in stacks for _ in np.unique(stack)]

    def picture(self, recipe: Recipe, parts: Sequence[Pixels]) -> Pixels:
        """(frames, height, width, 3)"""
        stack = around_subject(np.stack(parts))
        height, width = stack.shape[1:3]
        if (size := self.maker(recipe).reduced((width, height))) != (width, height):
            stack = np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in stack])
        stack = exposed(stack)
        return stack[:, :, ::-1] if recipe.view == "mirror" else stack

    def by_step(
        self, steps: Sequence[tuple[Part, ...]], outputs: Mapping[tuple[Part, ...], NDArray[Any]]
    ) -> list[NDArray[Any]]:
        return [row for stack, run in groupby(steps) for row in outputs[stack][evenly(len(list(run)), len(stack))]]
