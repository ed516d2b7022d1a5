"""One image file, which may hold several frames: through Pillow, tifffile, or FFmpeg for what Pillow cuts to 8 bits."""

import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av
import numpy as np
from PIL import ExifTags, Image, ImageOps

from msf.pipeline.media.container import main_video_stream, open_container
from msf.pipeline.media.depth import Values, is_deep, is_yuv, stored_values
from msf.pipeline.media.footage import Pixels, check_pixels
from msf.pipeline.system.errors import UnreadableError

if TYPE_CHECKING:
    from msf.pipeline.media.tiff import Tiff

Image.MAX_IMAGE_PIXELS = None  # `check_pixels` is the limit

# What the three libraries raise for a broken file.
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError, struct.error, av.FFmpegError)
TIFF_SUFFIXES, FFMPEG_SUFFIXES = (".tif", ".tiff", ".btf"), (".exr", ".dpx", ".pam", ".pfm")
ANIMATED_FORMATS = ("PNG", "WEBP", "AVIF")  # a JPEG's further pictures are previews
UPRIGHT: dict[int, Callable[[Values], Values]] = {  # by the orientation tag of EXIF and TIFF
    2: np.fliplr,
    3: lambda values: np.rot90(values, 2),
    4: np.flipud,
    5: lambda values: values.swapaxes(0, 1),
    6: lambda values: np.rot90(values, -1),
    7: lambda values: np.rot90(values, 2).swapaxes(0, 1),
    8: np.rot90,
}


class ImageFile:
    def __init__(self, path: Path, version: int) -> None:
        self.path, self.version = path, version
        self.frames, self.damage = 1, ""
        self.tiff = _deep_or_stacked_tiff(path) if version > 1 else None
        self.image = None if self.tiff or path.suffix.lower() in FFMPEG_SUFFIXES else Image.open(path)
        if self.tiff:
            self.frames, self.damage = len(self.tiff.frames), self.tiff.damage
        elif self.image and version > 1 and self.image.format in ANIMATED_FORMATS:
            self.frames = getattr(self.image, "n_frames", 1)

    def close(self) -> None:
        if opened := self.tiff or self.image:
            opened.close()

    def values(self, frame: int) -> Values:
        """Upright, and in bytes unless the file has more bits."""
        if self.tiff:
            return _upright(self.tiff.values(frame), self.tiff.orientation)
        if not self.image:
            return _decode(self.path)
        check_pixels(*self.image.size)
        if self.version > 1 and self.frames == 1 and _has_more_than_bytes(self.image):
            return _upright(_decode(self.path), self.image.getexif().get(ExifTags.Base.Orientation, 1))
        if self.frames > 1:
            self.image.seek(frame)
        return _shown(self.image)


def _deep_or_stacked_tiff(path: Path) -> Tiff | None:
    """Pillow reads the others, and knows more kinds of colour."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return None
    from tifffile import TiffFileError  # here, since most jobs meet no TIFF

    from msf.pipeline.media.tiff import Tiff

    with suppress(TiffFileError):  # another format under this suffix, or a file that Pillow will call broken
        tiff = Tiff(path)
        if tiff.is_deep or tiff.damage or sum(planes.size for _, planes in tiff.frames) > 1:
            return tiff
        tiff.close()
    return None


def _has_more_than_bytes(image: Any) -> bool:
    """Pillow's mode tells it for grey only; for colour, the arguments of its decoder do."""
    if image.mode[0] in "IF":
        return image.format in ("PNG", "PPM", "JPEG2000", "TIFF")
    arguments = image.tile[0].args if image.tile else ""
    if image.format == "PPM":
        return isinstance(arguments, tuple) and isinstance(arguments[-1], int) and arguments[-1] > 255
    return image.format == "PNG" and ";16" in arguments


def _decode(path: Path) -> Values:
    with open_container(path) as container:
        if (frame := next(container.decode(main_video_stream(container)), None)) is None:
            raise UnreadableError("the file has no picture")
        check_pixels(frame.width, frame.height)
        if is_deep(frame) and not is_yuv(frame):
            return stored_values(frame)[0]
        return frame.to_ndarray(format="rgb24")


def _upright(values: Values, orientation: int) -> Values:
    return UPRIGHT[orientation](values) if orientation in UPRIGHT else values


def _shown(image: Image.Image) -> Pixels:
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # Pillow clips 16-bit grey where it should scale it
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return np.asarray(upright.convert("RGB"))
