"""A program's RGB arrays as pictures."""

from collections.abc import Sequence

import numpy as np

from msf.pipeline.media.footage import Picture, Pixels, check_pixels
from msf.pipeline.media.stills import Still
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.argument_types import describe_value
from msf.pipeline.system.errors import UsageError


def as_pixels(frame: object) -> Pixels:
    """Of an array, a tensor on the CPU or a PIL image."""
    pixels = np.asarray(frame) if hasattr(frame, "__array__") or hasattr(frame, "__array_interface__") else None
    if pixels is None or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        found = describe_value(frame if pixels is None else pixels)
        raise UsageError(f"a frame must be an RGB array of shape (height, width, 3), not {found}.")
    if pixels.dtype != np.uint8:
        raise UsageError(f"a frame must be uint8, from 0 to 255, not {pixels.dtype}.")
    check_pixels(pixels.shape[1], pixels.shape[0])
    return pixels


class ArrayPictures:
    """The frames of one source, which all have the size of the first."""

    def __init__(self, recipes: Sequence[Recipe]) -> None:
        self.version = next((recipe.version for recipe in recipes if not recipe.is_audio), 1)
        self.shape: tuple[int, ...] | None = None

    def of(self, frame: object) -> Picture:
        pixels = as_pixels(frame)
        if self.shape not in (None, pixels.shape):
            raise UsageError(f"a frame has the shape {pixels.shape}, but the first had {self.shape}.")
        self.shape = pixels.shape
        return Still(pixels, None, self.version)
