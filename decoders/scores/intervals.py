"""Bootstrap intervals that resample whole groups, since clips of one recording are not independent evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions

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
