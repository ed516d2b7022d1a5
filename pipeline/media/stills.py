"""A folder of numbered frames, a stack of pages, or a single image, as footage."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from msf.pipeline.media.depth import ValueRange, Values, probed, value_range
from msf.pipeline.media.footage import PREPROCESSING_VERSION, Pixels
from msf.pipeline.media.images import IMAGE_ERRORS, ImageFile
from msf.pipeline.media.scaling import scaled_to
from msf.pipeline.system.errors import UnreadableError, first_line
from msf.pipeline.system.kinds import files_of

BYTES = ValueRange(0, 255)


class Still:
    def __init__(self, pixels: Pixels, size: tuple[int, int] | None, version: int = PREPROCESSING_VERSION) -> None:
        """`size` is that of the clip's earlier frames, which this one is stretched to."""
        self.pixels, self.version = pixels, version
        self.size = size or (pixels.shape[1], pixels.shape[0])

    def rgb(self, width: int, height: int) -> Pixels:
        return scaled_to(self.pixels, width, height, halving=self.version > 1)


class Stills:
    def __init__(
        self, path: Path, *, frames_per_s: float, pulse: Callable[[], None], version: int = PREPROCESSING_VERSION
    ) -> None:
        self.pulse, self.version = pulse, version
        self.damage: str | None = None
        self.frames_decoded = 0
        if not (files := files_of(path)):
            raise UnreadableError("the folder holds no numbered frames")
        counts = [self._count_frames(files[0])]
        # A long recording may be split into numbered stacks. Single frames are too many to open each.
        counts += [self._count_frames(file) if counts[0] > 1 else 1 for file in files[1:]]
        self.frames = [(file, number) for file, count in zip(files, counts, strict=True) for number in range(count)]
        self.times_s = np.arange(len(self.frames), dtype=np.float64) / frames_per_s
        self.end_s = len(self.frames) / frames_per_s

    def pictures(self, indices: Sequence[int]) -> Iterator[Still]:
        shown: Still | None = None
        with closing(self._read(indices)) as frames:
            for index, values in zip(indices, frames, strict=True):
                if values is None and shown is None:  # the next readable frame stands in; later, the previous one
                    with closing(self._read(chain(range(index + 1, len(self.frames)), range(index)))) as others:
                        values = next((other for other in others if other is not None), None)
                if values is not None:
                    shown = Still(self._to_bytes(values), shown.size if shown else None, self.version)
                    self.frames_decoded += 1
                if shown is None:
                    raise UnreadableError(self.damage)
                yield shown

    def _to_bytes(self, values: Values) -> Pixels:
        if values.dtype == np.uint8:
            return values if values.shape[2] == 3 else BYTES.to_bytes(values)
        if len(self.frames) == 1:
            return value_range([values]).to_bytes(values)
        return self._value_range.to_bytes(values)

    @cached_property
    def _value_range(self) -> ValueRange:
        with closing(self._read(probed(len(self.frames)))) as frames:
            return value_range(values for values in frames if values is not None and values.dtype != np.uint8)

    def _count_frames(self, file: Path) -> int:
        self.pulse()
        with suppress(*IMAGE_ERRORS), closing(ImageFile(file, self.version)) as image:  # reading it reports the fault
            self.damage = self.damage or image.damage or None
            return image.frames
        return 1

    def _read(self, indices: Iterable[int]) -> Generator[Values | None]:
        """None for a frame that cannot be read. A stack stays open from one of its frames to the next."""
        image = None
        try:
            for file, number in map(self.frames.__getitem__, indices):
                self.pulse()
                if image and image.path != file:
                    image.close()
                    image = None
                try:
                    image = image or ImageFile(file, self.version)
                    values = image.values(number)
                except IMAGE_ERRORS as error:
                    self.damage = self.damage or f"{file.name}: {first_line(error).replace(str(file), file.name)}"
                    values = None
                yield values
        finally:
            if image:
                image.close()
