"""The `video` stream, and any other whose network sees stacks of frames. Each frame of a stack is a step."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams.base import Part
from msf.pipeline.streams.exposure import exposed
from msf.pipeline.streams.rgb import Rgb


def stacks_of(steps: int, frames: int) -> list[NDArray[np.int64]]:
    """Consecutive steps in the fewest stacks of `frames` that hold them all. A stack with room repeats its steps."""
    return [run[evenly(frames, len(run))] for run in np.array_split(np.arange(steps), -(-steps // frames))]


def evenly(count: int, among: int) -> NDArray[np.int64]:
    return (2 * np.arange(count) + 1) * among // (2 * count)


class Stacks(Rgb):
    def parts(self, recipe: Recipe, span: FrameSpan, frames: NDArray[np.int64]) -> list[tuple[Part, ...]]:
        """The steps of one stack have the same parts, so it is computed once."""
        assert recipe.encoding and recipe.encoding.frames
        stacks = stacks_of(len(frames), recipe.encoding.frames)
        return [tuple((frame,) for frame in frames[stack].tolist()) for stack in stacks for _ in np.unique(stack)]

    def picture(self, recipe: Recipe, parts: Sequence[Pixels]) -> Pixels:
        """(frames, height, width, 3)"""
        stack = exposed(np.stack(parts))
        return stack[:, :, ::-1] if recipe.view == "mirror" else stack

    def by_step(
        self, steps: Sequence[tuple[Part, ...]], outputs: Mapping[tuple[Part, ...], NDArray[Any]]
    ) -> list[NDArray[Any]]:
        return [row for stack, run in groupby(steps) for row in outputs[stack][evenly(len(list(run)), len(stack))]]
