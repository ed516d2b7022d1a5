"""A decoded frame as a player shows it: orientation, pixel shape, colour, fields and dynamic range."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from msf.pipeline.media.container import orientation, shown_size
from msf.pipeline.media.depth import ValueRange, Values, is_deep, is_yuv, stored_values
from msf.pipeline.media.footage import PREPROCESSING_VERSION, Pixels, check_pixels
from msf.pipeline.media.scaling import scaled_to
from msf.pipeline.media.tonemap import HLG, PQ, tone_map
from msf.pipeline.system.errors import UnreadableError

UNTAGGED, UNCONVERTIBLE = 2, {8: "YCgCo", 10: "constant-luminance BT.2020", 14: "ICtCp"}  # ITU-T H.273
# Without these flags FFmpeg halves the colour across the scaled picture and rounds coarsely, which CLIP notices.
ACCURATE = Interpolation.AREA | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND


class Display:
    """The orientation and size of a video, which are read from its first frame."""

    def __init__(
        self,
        first: VideoFrame,
        pixel_aspect: float,
        version: int = PREPROCESSING_VERSION,
        value_range: ValueRange | None = None,
    ) -> None:
        """`value_range` replaces the range that the frames' format and tags give."""
        self.scaling = ACCURATE if version > 1 else Interpolation.AREA
        self.version, self.value_range = version, value_range
        self.transposed, across, down = orientation(first.side_data.get("DISPLAYMATRIX"))
        self.flips = (slice(None, None, -1 if down < 0 else 1), slice(None, None, -1 if across < 0 else 1))
        self.size = shown_size((first.width, first.height), pixel_aspect, transposed=self.transposed)
        if name := UNCONVERTIBLE.get(first.colorspace):
            raise UnreadableError(f"FFmpeg cannot convert its colours, which are coded as {name}")
        self.scalers: dict[tuple[int, int], VideoReformatter] = {}  # setting one up costs more than running it

    def scaler(self, size: tuple[int, int]) -> VideoReformatter:
        return self.scalers.get(size) or self.scalers.setdefault(size, VideoReformatter())


class VideoPicture:
    def __init__(self, frame: VideoFrame, display: Display) -> None:
        check_pixels(frame.width, frame.height)
        self.frame = frame
        self.display = display
        self.size = display.size

    def rgb(self, width: int, height: int) -> Pixels:
        frame, display = self.frame, self.display
        if display.transposed:
            width, height = height, width
        is_special = display.value_range or frame.interlaced_frame or frame.color_trc in (PQ, HLG) or is_deep(frame)
        as_exported = display.version > 1 and not is_special and (width, height) != (frame.width, frame.height)
        pixels = scaled_to(self._exported, width, height) if as_exported else self._scaled_by_ffmpeg(width, height)
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if display.transposed else pixels)[display.flips])

    @cached_property
    def _exported(self) -> Any:
        """The pixels that OpenCV, PyAV and the ffmpeg command give a program."""
        frame, size = self.frame, (self.frame.width, self.frame.height)
        return _convert(frame, self.display.scaler(size), size, "rgb24", frame.color_range, self.display.scaling)

    def _scaled_by_ffmpeg(self, width: int, height: int) -> Any:
        frame, display = self.frame, self.display
        scaled = (width, frame.height if frame.interlaced_frame else height)
        scaler = display.scaler(scaled)
        is_hdr = frame.color_trc in (PQ, HLG)
        pixels: Any
        if display.value_range is None:
            pixels = _convert(
                frame, scaler, scaled, "rgb48le" if is_hdr else "rgb24", frame.color_range, display.scaling
            )
        elif is_yuv(frame):
            pixels = display.value_range.to_bytes(unclipped_rgb(frame, scaler, scaled))
        else:
            pixels = cv2.resize(
                display.value_range.to_bytes(stored_values(frame)[0]), scaled, interpolation=cv2.INTER_AREA
            )
        if frame.interlaced_frame:  # the two fields are two moments: keep one
            pixels = cv2.resize(pixels[::2], (width, height), interpolation=cv2.INTER_AREA)
        return tone_map(pixels, frame.color_trc) if is_hdr else pixels


def unclipped_rgb(frame: VideoFrame, scaler: VideoReformatter, size: tuple[int, int]) -> Values:
    """A YUV frame in 16 bits, read as full range so that what lies below its nominal black is kept."""
    return _convert(frame, scaler, size, "rgb48le", ColorRange.JPEG, ACCURATE)


def _convert(
    frame: VideoFrame, scaler: VideoReformatter, size: tuple[int, int], form: str, color_range: int, scaling: int
) -> Values:
    """A frame that keeps its size takes FFmpeg's plain conversion, as when frames are exported: ten times as fast."""
    is_hd = frame.width >= 1280 or frame.height > 576
    if form == "rgb48le" and scaling == ACCURATE and is_yuv(frame):
        # In one step, FFmpeg 8 garbles the colours of 4:2:0 whenever the width changes and the height does not.
        frame = scaler.reformat(frame, *size, "yuv444p16le", interpolation=ACCURATE, threads=1)
        scaler = VideoReformatter()
    return scaler.reformat(
        frame,
        *size,
        form,
        src_colorspace=Colorspace.ITU709 if frame.colorspace == UNTAGGED and is_hd else None,
        src_color_range=color_range,
        interpolation=Interpolation.AREA if size == (frame.width, frame.height) else scaling,
        threads=1,
    ).to_ndarray()
