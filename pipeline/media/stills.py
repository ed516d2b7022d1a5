"""A folder of numbered frames, or a single image, as footage."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from msf.pipeline.media.footage import Pixels, check_pixels
from msf.pipeline.media.kinds import files_of
from msf.pipeline.system.errors import UnreadableError, first_line

Image.MAX_IMAGE_PIXELS = None  # `check_pixels` is the limit


class Still:
    def __init__(self, path: Path, size: tuple[int, int] | None) -> None:
        """`size` is that of the clip's earlier frames, which this one is stretched to."""
        with Image.open(path) as image:
            check_pixels(*image.size)
            upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # Pillow clips 16-bit grey where it should scale it
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        if upright.has_transparency_data:
            upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
        self.size = size or upright.size
        self.pixels = np.asarray(upright.convert("RGB"))

    def rgb(self, width: int, height: int) -> Pixels:
        return np.asarray(cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_AREA))


class Stills:
    def __init__(self, path: Path, *, frames_per_s: float, pulse: Callable[[], None]) -> None:
        self.files = files_of(path)
        if not self.files:
            raise UnreadableError("the folder holds no numbered frames")
        self.times_s = np.arange(len(self.files), dtype=np.float64) / frames_per_s
        self.end_s = len(self.files) / frames_per_s
        self.damage: str | None = None
        self.frames_decoded = 0
        self.pulse = pulse

    def pictures(self, indices: Sequence[int]) -> Iterator[Still]:
        shown: Still | None = None
        for index in indices:
            for file in self.files[index : index + 1] if shown else self.files[index:] + self.files[:index]:
                self.pulse()
                try:
                    shown = Still(file, shown.size if shown else None)
                    self.frames_decoded += 1
                    break
                except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three for broken files
                    self.damage = self.damage or f"{file.name}: {first_line(error).replace(str(file), file.name)}"
            if shown is None:
                raise UnreadableError(self.damage)
            yield shown
