"""The camera's motion over a sequence, kept only for the frames in which it moves."""

from dataclasses import dataclass, field

import numpy as np

from msf.pipeline.media.boxes import Floats, Integers


@dataclass(frozen=True)
class CameraPath:
    """A motion (a, b, x, y) takes the point z = x + iy of the frame before to (1 + a + ib) z + x + iy, in pixels."""

    frames: Integers = field(default_factory=lambda: np.empty(0, np.int64))  # ascending
    motions: Floats = field(default_factory=lambda: np.empty((0, 4)))

    @classmethod
    def of(cls, motions: Floats) -> CameraPath:
        """From a row for every frame."""
        moving = np.flatnonzero(motions.any(1))
        return cls(moving + 1, motions[moving])

    def over(self, first: int, last: int) -> Floats:
        """(frames, 4): the motion into each frame from `first` to `last`."""
        motions, rows = np.zeros((last - first + 1, 4)), self._rows(first, last)
        motions[self.frames[rows] - first] = self.motions[rows]
        return motions

    def between(self, earlier: int, later: int) -> Floats:
        """(4,): all the motion from one frame to a later one."""
        turn, shift = 0j, 0j
        for a, b, across, down in self.motions[self._rows(earlier + 1, later)].tolist():
            step = complex(a, b)
            turn, shift = turn + step + turn * step, (1 + step) * shift + complex(across, down)
        return np.array([turn.real, turn.imag, shift.real, shift.imag])

    def _rows(self, first: int, last: int) -> slice:
        return slice(*np.searchsorted(self.frames, [first, last + 1]))
