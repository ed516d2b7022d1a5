"""Bootstrap intervals that resample whole groups, since clips of one recording are not independent evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.data.examples import Labels
from msf.decoders.learning.fold_result import Scored
from msf.decoders.scores.metrics import Floats, headline
from msf.decoders.splits.folds import Positions

RESAMPLES = 1000
WEIGHTS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Interval:
    """A value with its 95 % interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, resampled: Floats) -> "Interval":
        low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
        return cls(value, min(low, value), max(high, value))

    def signed(self) -> str:
        """A difference of shares, in points."""
        return f"{100 * self.value:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"

    @property
    def spans_zero(self) -> bool:
        return self.low <= 0 <= self.high


def group_weights(groups: Positions) -> Iterator[Floats]:
    """Chunks of (resamples, clips). Exponential weights (the Bayesian bootstrap) never leave a small fold empty."""
    random = np.random.default_rng(0)
    rows = max(1, WEIGHTS_AT_ONCE // len(groups))
    for start in range(0, RESAMPLES, rows):
        yield random.standard_exponential((min(rows, RESAMPLES - start), groups.max() + 1), np.float32)[:, groups]


def resample_scores(
    variants: Sequence[Sequence[Scored]], labels: Labels, groups: Positions, *, multi_label: bool
) -> Floats:
    """(variants, resamples): each variant's mean over its cells. Resamples are shared, so differences are paired."""
    cells = [[(cell, labels.targets(cell.test)) for cell in variant] for variant in variants]
    chunks = [
        [
            np.mean(
                [
                    headline(cell.probabilities, targets, weights[:, cell.test], multi_label=multi_label)
                    for cell, targets in own
                ],
                0,
            )
            for own in cells
        ]
        for weights in group_weights(groups)
    ]
    # Jeffreys' prior: half a clip right and half a clip wrong. Without it a flawless score would have no interval,
    # and a difference of one clip could never change its sign.
    clips = np.array([[len(np.unique(np.concatenate([cell.test for cell in variant])))] for variant in variants])
    right, wrong = np.random.default_rng(1).standard_gamma(0.5, (2, len(variants), RESAMPLES))
    return np.asarray((clips * np.concatenate(chunks, axis=1) + right) / (clips + right + wrong))
