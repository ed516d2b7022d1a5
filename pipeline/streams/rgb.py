"""The `rgb` stream, and any other of whole frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams.base import Part, Stream


@dataclass(frozen=True)
class FrameMaker:
    size: tuple[int, int]  # (width, height) that the backbone takes

    def prepare(self, picture: Picture) -> Pixels:
        return picture.rgb(*self.reduced(picture.size))

    def reduced(self, size: tuple[int, int]) -> tuple[int, int]:
        """Bilinear resizing follows, which skips pixels beyond a factor of two; such a side is averaged down first."""
        width, height = (side if side <= 2 * goal else goal for side, goal in zip(size, self.size, strict=True))
        return width, height

    def make(self, frames: Sequence[Pixels], times_s: NDArray[np.float64]) -> Pixels:
        return frames[0]


class Rgb(Stream):
    def maker(self, recipe: Recipe) -> FrameMaker:
        assert recipe.encoding
        return FrameMaker((recipe.encoding.width_px, recipe.encoding.height_px))

    def parts(self, recipe: Recipe, span: FrameSpan, frames: NDArray[np.int64]) -> list[tuple[Part, ...]]:
        return [((frame,),) for frame in frames.tolist()]

    def picture(self, recipe: Recipe, parts: Sequence[Pixels]) -> Pixels:
        return parts[0][:, ::-1] if recipe.view == "mirror" else parts[0]
