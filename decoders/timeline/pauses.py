"""A recording's time without the middle of its long pauses, where every window would show the same one frame."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray


class ShortenedTime:
    def __init__(self, pauses_s: Iterable[tuple[float, float]], margin_s: float) -> None:
        """`margin_s` is kept at both ends of a pause, so a window that long is inside it if it touches the cut."""
        cuts_s = np.array([(start + margin_s, end - margin_s) for start, end in pauses_s if end - start > 3 * margin_s])
        starts_s, self.ends_s = cuts_s.reshape(-1, 2).T
        self.removed_s = np.append(0, np.cumsum(self.ends_s - starts_s))  # before each cut, and in all
        self.joins_s = starts_s - self.removed_s[:-1]  # where the cuts are in the shortened time

    def to_file(self, times_s: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.add(times_s, self.removed_s[np.searchsorted(self.joins_s, np.asarray(times_s))]))

    def from_file(self, times_s: ArrayLike) -> NDArray[np.float64]:
        """A time inside a cut keeps its distance from the cut's start."""
        return np.asarray(np.subtract(times_s, self.removed_s[np.searchsorted(self.ends_s, np.asarray(times_s))]))
