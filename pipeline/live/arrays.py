"""A program's RGB arrays as pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from msf.pipeline.media.footage import Picture, Pixels, check_pixels
from msf.pipeline.media.stills import Still
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.argument_types import describe_value
from msf.pipeline.system.errors import UsageError, first_line

DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L")  # which Pillow would clip to 255


def as_array(name: str, given: object) -> NDArray[Any]:
    try:
        return np.asarray(given)
    except (RuntimeError, TypeError, ValueError) as error:  # such as a tensor on a GPU, or a ragged list
        raise UsageError(f"{name} cannot be made an array: {first_line(error)}") from error


def as_pixels(frame: object) -> Pixels:
    """Of an array, a tensor on the CPU or a PIL image."""
    frame = frame.convert("RGB") if isinstance(frame, Image) and frame.mode not in DEEP_MODES else frame
    pixels = as_array("a frame", frame) if hasattr(frame, "__array__") or isinstance(frame, Image) else None
    if pixels is None or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        found = describe_value(frame if pixels is None else pixels)
        advice = "" if pixels is None else _reshaping(pixels.shape)
        raise UsageError(f"a frame must be an RGB array of shape (height, width, 3), not {found}.{advice}")
    if pixels.dtype != np.uint8:
        advice = ' From 0 to 1, pass (255 * frame).astype("uint8").' * (pixels.dtype.kind == "f")
        raise UsageError(f"a frame must be uint8, from 0 to 255, not {pixels.dtype}.{advice}")
    check_pixels(pixels.shape[1], pixels.shape[0])
    return pixels


def _reshaping(shape: tuple[int, ...]) -> str:
    if len(shape) == 2 or shape[2:] == (1,):
        return " For a grey one, pass np.dstack([frame] * 3)."
    if shape[2:] == (4,):
        return " Without its alpha, it is frame[..., :3]."
    return " With the channels last, it is np.moveaxis(frame, 0, -1)." * (len(shape) == 3 and shape[0] == 3)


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
