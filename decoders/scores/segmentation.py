"""The bouts of some stretch of time, as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scores.metrics import Positions, Targets

Seconds = NDArray[np.float64]
Row = tuple[int, float, float, float]  # class, start_s, end_s, confidence
TOUCHING_S = 1e-6


@dataclass(frozen=True)
class Segmentation:
    """Bouts in the order of their starts. Two of one class never touch. Time without a bout is background."""

    start_s: float
    end_s: float
    labels: Positions
    starts_s: Seconds
    ends_s: Seconds
    confidences: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Iterable[Row], start_s: float, end_s: float) -> Segmentation:
        """Rows are cut to the stretch. Those of one class that touch or overlap become one bout."""
        table: Seconds = np.fromiter(rows, np.dtype((np.float64, 4)))
        table[:, 1:3] = table[:, 1:3].clip(start_s, end_s)
        table = table[table[:, 2] > table[:, 1]]
        joined = [_joined(table[table[:, 0] == label]) for label in np.unique(table[:, 0])]
        table = np.concatenate([table[:0], *joined])
        labels, starts_s, ends_s, confidences = table[np.argsort(table[:, 1], kind="stable")].T
        return cls(start_s, end_s, labels.astype(np.int64), starts_s, ends_s, confidences)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def lengths_s(self) -> Seconds:
        return self.ends_s - self.starts_s

    def rows(self) -> Iterable[Row]:
        starts_s, ends_s, confidences = map(float, self.starts_s), map(float, self.ends_s), map(float, self.confidences)
        return zip(map(int, self.labels), starts_s, ends_s, confidences, strict=True)

    def within(self, start_s: float, end_s: float) -> Segmentation:
        return Segmentation.of(self.only((self.ends_s > start_s) & (self.starts_s < end_s)).rows(), start_s, end_s)

    def only(self, kept: Targets) -> Segmentation:
        columns = self.labels[kept], self.starts_s[kept], self.ends_s[kept], self.confidences[kept]
        return Segmentation(self.start_s, self.end_s, *columns)

    def seconds_by_class(self, classes: int) -> Seconds:
        return np.bincount(self.labels, self.lengths_s, minlength=classes).astype(np.float64)

    def edges_s(self, *others: Segmentation) -> Seconds:
        """The times at which anything changes, here or in the others, from the start to the end."""
        times = [times_s for each in (self, *others) for times_s in (each.starts_s, each.ends_s)]
        return np.unique(np.concatenate([[self.start_s, self.end_s], *times]))

    def active(self, edges_s: Seconds, classes: int) -> Targets:
        """(pieces, classes): which classes are on between one edge and the next."""
        changes = np.zeros((len(edges_s), classes), np.int8)
        np.add.at(changes, (np.searchsorted(edges_s, self.starts_s), self.labels), 1)
        np.add.at(changes, (np.searchsorted(edges_s, self.ends_s), self.labels), -1)
        return changes.cumsum(0, dtype=np.int8)[:-1] > 0


def _joined(table: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rows of one class, joined where they touch. A joined bout's confidence is the mean over its time."""
    labels, starts_s, ends_s, confidences = table[np.argsort(table[:, 1])].T
    firsts = np.flatnonzero(np.append(True, starts_s[1:] > np.maximum.accumulate(ends_s)[:-1] + TOUCHING_S))
    lengths_s = ends_s - starts_s
    means = np.add.reduceat(confidences * lengths_s, firsts) / np.add.reduceat(lengths_s, firsts)
    return np.column_stack([labels[firsts], starts_s[firsts], np.maximum.reduceat(ends_s, firsts), means])
