"""A decoded frame as a player shows it: orientation, pixel shape, colour, fields and dynamic range."""

from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace, VideoReformatter

from msf.pipeline.media.footage import Pixels, check_pixels
from msf.pipeline.media.tonemap import HLG, PQ, tone_map
from msf.pipeline.system.errors import UnreadableError

UNTAGGED, UNCONVERTIBLE = 2, {8: "YCgCo", 10: "constant-luminance BT.2020", 14: "ICtCp"}  # ITU-T H.273


class Display:
    """The orientation and size of a video, which are read from its first frame."""

    def __init__(self, first: VideoFrame, pixel_aspect: float) -> None:
        tag = first.side_data.get("DISPLAYMATRIX")
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(tag), np.int32)[:5].tolist() if tag else (1, 0, 0, 0, 1)
        self.transposed = abs(b) > abs(a)
        across, down = (c, b) if self.transposed else (a, d)
        self.flips = (slice(None, None, -1 if down < 0 else 1), slice(None, None, -1 if across < 0 else 1))
        width, height = max(1, round(first.width * pixel_aspect)), first.height
        self.size = (height, width) if self.transposed else (width, height)
        if name := UNCONVERTIBLE.get(first.colorspace):
            raise UnreadableError(f"FFmpeg cannot convert its colours, which are coded as {name}")
        self.scalers: dict[tuple[int, int], VideoReformatter] = {}  # setting one up costs more than running it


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
        is_hdr = frame.color_trc in (PQ, HLG)
        is_hd = frame.width >= 1280 or frame.height > 576
        scaler = display.scalers.get((width, height)) or display.scalers.setdefault((width, height), VideoReformatter())
        pixels: Any = scaler.reformat(
            frame,
            width,
            frame.height if frame.interlaced_frame else height,
            "rgb48le" if is_hdr else "rgb24",
            src_colorspace=Colorspace.ITU709 if frame.colorspace == UNTAGGED and is_hd else None,
            src_color_range=frame.color_range,
            interpolation="AREA",
            threads=1,
        ).to_ndarray()
        if frame.interlaced_frame:  # the two fields are two moments: keep one
            pixels = cv2.resize(pixels[::2], (width, height), interpolation=cv2.INTER_AREA)
        if is_hdr:
            pixels = tone_map(pixels, frame.color_trc)
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if display.transposed else pixels)[display.flips])
