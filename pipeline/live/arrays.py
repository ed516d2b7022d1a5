"""A program's RGB arrays as pictures."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace
from numpy.typing import NDArray

from msf.pipeline.media.display import Display, VideoPicture
from msf.pipeline.media.footage import Picture, Pixels, check_pixels
from msf.pipeline.media.stills import Still
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.argument_types import describe_value
from msf.pipeline.system.errors import UsageError

GREY, GREY_LUMA = 128, 126
LEFT = 1  # where H.264 and HEVC put their colour samples
ROUNDED_DOWN_BY = (1, 1, 1, 0)  # levels of red, green and blue, in FFmpeg's plain conversion
CORRECTED_UP_TO_PIXELS = 480 * 360  # larger frames are scaled down so far that their rounding averages out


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
        self.display: Display | None = None
        self.as_decoded = lru_cache(maxsize=1)(self._as_decoded)  # a frame is asked for in several sizes

    def of(self, frame: object, *, is_photograph: bool = False) -> Picture:
        pixels = as_pixels(frame)
        if self.shape not in (None, pixels.shape):
            raise UsageError(f"a frame has the shape {pixels.shape}, but the first had {self.shape}.")
        self.shape = pixels.shape
        if is_photograph or pixels.shape[0] % 2 or pixels.shape[1] % 2:  # 4:2:0 has even sides
            return Still(pixels, None)
        return _VideoArray(pixels, self)

    def _as_decoded(self, array: "_VideoArray") -> VideoPicture:
        """The YUV frame from which FFmpeg's plain conversion, that of OpenCV and PyAV, would give these pixels.

        A first guess is corrected by what it misses. Where nothing is clipped, it is then nearly always exact.
        """
        (width, height), pixels = array.size, array.pixels
        guess = cv2.cvtColor(cv2.add(pixels, ROUNDED_DOWN_BY), cv2.COLOR_RGB2YUV_I420)
        display = self.display = self.display or Display(_frame(guess), 1, self.version)
        if width * height <= CORRECTED_UP_TO_PIXELS:
            missed = cv2.addWeighted(pixels, 1, VideoPicture(_frame(guess), display).rgb(width, height), -1, GREY)
            correction = cv2.cvtColor(missed, cv2.COLOR_RGB2YUV_I420)
            for rows, neutral in ((slice(height), GREY_LUMA), (slice(height, None), GREY)):
                guess[rows] = cv2.addWeighted(guess[rows], 1, correction[rows], 1, -neutral)
        return VideoPicture(_frame(guess), display)


class _VideoArray:
    """A video file's frames are scaled in YUV. Scaled as RGB, their rounding differs, and the flow shows that."""

    def __init__(self, pixels: Pixels, source: ArrayPictures) -> None:
        self.pixels, self.source, self.size = pixels, source, (pixels.shape[1], pixels.shape[0])

    def rgb(self, width: int, height: int) -> Pixels:
        if (width, height) == self.size:
            return self.pixels.copy()
        return self.source.as_decoded(self).rgb(width, height)


def _frame(planes: NDArray[Any]) -> VideoFrame:
    frame = VideoFrame.from_numpy_buffer(planes, format="yuv420p")
    frame.colorspace = Colorspace.ITU601  # OpenCV's, whatever the size
    frame.chroma_location = LEFT
    return frame
