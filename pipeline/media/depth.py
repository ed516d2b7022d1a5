"""Frames of more than 8 bits, or of floats, as bytes that keep their contrast.

Cameras put 10 or 12 bits into 16, and a thermal image fills a sliver of its range, so the type of the values does not
tell which are black and white. The frames of a file do, once for all of it: a change of brightness stays a change.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from numpy.typing import NDArray

from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.sampling import spread_over

PROBED_FRAMES = 32
FILLED_SHARE = 1 / 2  # values that span this much of a bit depth are taken to be exposed for it

Values = NDArray[Any]  # (height, width, channels) of any type: grey, RGB or RGBA


@dataclass(frozen=True)
class ValueRange:
    black: float
    white: float

    def to_bytes(self, values: Values) -> Pixels:
        """(height, width, 3). What is no number is black, and what is transparent is white."""
        levels = np.subtract(values[..., :3], self.black, dtype=np.float32)
        levels = np.nan_to_num(levels * np.float32(255 / (self.white - self.black)), copy=False).clip(0, 255)
        if values.shape[2] == 4:
            opacity = values[..., 3:] / np.float32(max(1, values[..., 3].max()))
            levels = 255 + opacity * (levels - 255)
        pixels = (levels + 0.5).astype(np.uint8)
        return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def probed(frames: int) -> list[int]:
    """The frames that decide a file's range, so that it is the same whichever part of the file is read."""
    return spread_over(range(frames), PROBED_FRAMES)


def value_range(frames: Iterable[Values], *, full_scale: float = np.inf, share: float = FILLED_SHARE) -> ValueRange:
    """The bit depth that the values fill (0 to 1 for floats), or else their darkest to their brightest.

    Reading stops as soon as they span `share` of `full_scale`, the most that their format holds.
    """
    low, high, is_float = np.inf, -np.inf, False
    for values in frames:
        darkest, brightest = _extremes(values[..., :3])
        low, high, is_float = min(low, darkest), max(high, brightest), values.dtype.kind == "f"
        if high - low >= share * full_scale:
            return ValueRange(0, full_scale)
    if low > high:  # not one number
        return ValueRange(0, 1)
    depth_white = 1 if is_float and high <= 1 else 2 ** max(8, int(high).bit_length()) - 1
    if low == high:
        return ValueRange(0, full_scale if np.isfinite(full_scale) else depth_white)
    return (
        ValueRange(0, depth_white) if low >= 0 and high - low >= FILLED_SHARE * depth_white else ValueRange(low, high)
    )


def _extremes(values: Values) -> tuple[float, float]:
    """The range of the values after a 3x3 median, which removes hot and dead pixels but not a small subject."""
    if values.dtype != np.uint16:
        values = values.astype(np.float32)
        if not (is_finite := np.isfinite(values)).any():
            return np.inf, -np.inf
        if not is_finite.all():
            values[~is_finite] = np.median(values[is_finite])
    smooth = cv2.medianBlur(np.ascontiguousarray(values), 3)
    kept = smooth if smooth.min() < smooth.max() else values
    return float(kept.min()), float(kept.max())


def is_deep(frame: VideoFrame) -> bool:
    return (frame.format.bits_per_pixel if frame.format.is_bayer else frame.format.components[0].bits) > 8


def is_yuv(frame: VideoFrame) -> bool:
    return len(frame.format.components) > 2 and not frame.format.is_rgb


def stored_values(frame: VideoFrame) -> tuple[Values, float]:
    """A grey or RGB frame's values, and its format's maximum. FFmpeg's scaler would clip floats and dark greys."""
    name, bits = frame.format.name, frame.format.components[0].bits
    if name.startswith(("grayf16", "gbrpf16", "gbrapf16")):  # PyAV has no array for these
        planes = [np.frombuffer(bytes(plane), np.float16).reshape(plane.height, -1) for plane in frame.planes]
        return np.dstack([planes[at] for at in ((2, 0, 1) if len(planes) > 1 else (0,))])[:, : frame.width], np.inf
    if name.startswith(("gray", "gbr")):
        values = np.atleast_3d(frame.to_ndarray())
        return values, np.inf if values.dtype.kind == "f" else 2**bits - 1
    return frame.to_ndarray(format="rgba64le" if name.startswith(("ya", "rgba", "bgra")) else "rgb48le"), 65535
