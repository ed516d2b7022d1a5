"""One individual's boxes over the frames of a video."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from msf.pipeline.media.boxes import Floats


@dataclass(frozen=True)
class Track:
    """Two tracks are equal if their ids and their boxes are."""

    id: str  # as in its file
    digest: str  # of its boxes
    file: str = field(compare=False)  # the absolute path of the file of tracks
    file_digest: str = field(compare=False)
    spans_s: tuple[tuple[float, float], ...] = field(compare=False)  # when it is in the picture, in order
    size: tuple[int, int] | None = field(compare=False)  # of the picture that the boxes refer to; None is the video's
    source: Floats | Path = field(compare=False, repr=False)  # `rows`, or the .npy file in which a store keeps them

    @cached_property
    def rows(self) -> Floats:
        """(boxes, 5): frame, left, top, width and height. The frames ascend, and count from 0."""
        return np.load(self.source) if isinstance(self.source, Path) else self.source

    @property
    def key(self) -> str:
        return f"track:{self.digest}"

    def seen_in(self, start_s: float | None, end_s: float | None) -> list[tuple[float, float]]:
        """The parts of this time in which it is in the picture."""
        start_s, end_s = start_s or 0, math.inf if end_s is None else end_s
        return [(max(a, start_s), min(b, end_s)) for a, b in self.spans_s if a < end_s and b > start_s]

    def columns(self) -> dict[str, object]:
        return {"track": self.id, "tracks": self.file}

    def __str__(self) -> str:
        return self.id

    def describe(self) -> str:
        return f"track {self.id}"
