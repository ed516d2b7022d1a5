"""The interface of a stream of pictures.

Frames become parts, and parts become the picture that the backbone sees at a step. A part, such as a flow field, is
made once, however many streams, views and overlapping clips use it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.recipes import Recipe

Part = tuple[int, ...]  # the indices of the frames that it is made from


class Maker(Protocol):
    """Makes parts, in a decoding process. Equal makers make equal parts."""

    def __hash__(self) -> int: ...

    def prepare(self, picture: Picture) -> Pixels:
        """What to keep of a frame."""

    def make(self, frames: Sequence[Pixels], times_s: NDArray[np.float64]) -> Pixels: ...


class Stream(Protocol):
    def maker(self, recipe: Recipe) -> Maker: ...

    def parts(self, recipe: Recipe, span: FrameSpan, frames: NDArray[np.int64]) -> list[tuple[Part, ...]]:
        """The parts of the step at each sampled frame; none if the clip lacks this stream."""

    def picture(self, recipe: Recipe, parts: Sequence[Pixels]) -> Pixels:
        """(height, width, 1 or 3), or a stack of those."""

    def by_step(
        self, steps: Sequence[tuple[Part, ...]], outputs: Mapping[tuple[Part, ...], NDArray[Any]]
    ) -> list[NDArray[Any]]:
        """Each step's features, from what the backbone gave for each picture."""
        return [outputs[step] for step in steps]
