"""Boxes over the frames of a sequence: detections, ground truth or tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.system.hashing import digest_bytes

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
COLUMNS = ("frame", "id", "x", "y", "w", "h", "score", "class", "visibility")


@dataclass(frozen=True, eq=False)
class Boxes:
    """`rows` has the columns of MOTChallenge text, in the order of the frames, which count from 1."""

    rows: Floats

    @classmethod
    def of(cls, rows: Floats | Sequence[Sequence[float]]) -> Boxes:
        """From the first six or more columns, in any order of rows: the order never changes a result."""
        given = np.asarray(rows, np.float64)
        full = np.ones((len(given), len(COLUMNS)))
        full[:, : given.shape[-1]] = given.reshape(len(given), given.shape[-1])
        return cls(full[np.lexsort(full.T[::-1])])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Boxes:
        return Boxes(self.rows[chosen])

    @cached_property
    def frames(self) -> Integers:
        return self.rows[:, 0].astype(np.int64)

    @property
    def ids(self) -> Integers:
        return self.rows[:, 1].astype(np.int64)

    @property
    def xywh(self) -> Floats:
        """Left, top, width and height, in pixels."""
        return self.rows[:, 2:6]

    @property
    def scores(self) -> Floats:
        """In ground truth, 0 marks a box that does not count."""
        return self.rows[:, 6]

    @property
    def classes(self) -> Integers:
        return self.rows[:, 7].astype(np.int64)

    @property
    def visibility(self) -> Floats:
        return self.rows[:, 8]

    @property
    def counts(self) -> NDArray[np.bool_]:
        """Which boxes of ground truth are to be tracked. MOT17 marks all but its pedestrians with 0."""
        return np.asarray(self.scores != 0)

    def by_frame(self) -> Iterator[tuple[int, slice]]:
        """Each frame that has boxes, and their rows."""
        numbers = np.unique(self.frames)
        return zip(numbers.tolist(), self.spans(np.append(numbers, numbers[-1:] + 1)), strict=True)

    def spans(self, frames: Sequence[int] | Integers) -> Iterator[slice]:
        """The rows from each of the ascending frame numbers up to the next one."""
        bounds = np.searchsorted(self.frames, frames).tolist()
        return map(slice, bounds[:-1], bounds[1:], strict=True)

    def digest(self) -> str:
        return digest_bytes(self.rows.tobytes())


def overlaps(a: Floats, b: Floats) -> Floats:
    """Intersection over union of each box (x, y, w, h) of `a` with each of `b`."""
    (x, y, w, h), (other_x, other_y, other_w, other_h) = a.T[..., None], b.T
    across = np.minimum(x + w, other_x + other_w) - np.maximum(x, other_x)
    down = np.minimum(y + h, other_y + other_h) - np.maximum(y, other_y)
    shared = across.clip(min=0) * down.clip(min=0)
    return np.asarray(shared / (w * h + other_w * other_h - shared))


def centred(xywh: Floats) -> Floats:
    """To (centre x, centre y, w, h)."""
    return np.concatenate([xywh[..., :2] + xywh[..., 2:] / 2, xywh[..., 2:]], axis=-1)
