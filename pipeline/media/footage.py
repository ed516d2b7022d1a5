"""What videos, folders of frames and single images have in common."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.system.errors import UnreadableError

# Raise it when the same recipe would give other features, and keep the earlier ways for the streams that record them.
# Version 1 scales coarsely, takes the top 8 bits of deep frames and the first page of a stack, and averages channels.
PREPROCESSING_VERSION = 2
MAX_PIXELS = 128_000_000  # a frame; 8K has 33 million

Pixels = NDArray[np.uint8]


class Picture(Protocol):
    """One frame, upright and with square pixels."""

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) as shown."""

    def rgb(self, width: int, height: int) -> Pixels:
        """(height, width, 3) in standard dynamic range."""


class Footage(Protocol):
    times_s: NDArray[np.float64]  # when each frame appears, ascending
    end_s: float
    damage: str | None  # why some of it could not be decoded, as far as is known yet
    frames_decoded: int

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        """One picture for each of the ascending frame indices; a neighbour stands in for a damaged frame."""


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"frames of {width}x{height} are past the limit of {MAX_PIXELS:,} pixels")
