"""Bootstrap intervals that resample whole groups, since clips of one recording are not independent evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from msf.decoders.scores.metrics import Floats, Positions

RESAMPLES = 1000
WEIGHTS_AT_ONCE = 4_000_000
# An interval is given from this many groups, or from fewer if they weigh as much as two of equal size.
ENOUGH_GROUPS, ENOUGH_EFFECTIVE_GROUPS = 10, 1.9


@dataclass(frozen=True)
class Interval:
    """A value with its 95 % interval. `bounds` is None where the groups are too few for one."""

    value: float
    bounds: tuple[float, float] | None

    def span(self, sign: str = "") -> str:
        """The bounds of a share, in percent."""
        return "{1:{0}.1f} to {2:{0}.1f}".format(sign, *(100 * bound for bound in self.bounds)) if self.bounds else ""

    def signed(self) -> str:
        """A difference of shares, in points."""
        return f"{100 * self.value:+.1f}" + (f" ({self.span('+')})" if self.bounds else "")

    @property
    def spans_zero(self) -> bool:
        """Whether the data leave the sign of a difference open."""
        return self.bounds is None or self.bounds[0] <= 0 <= self.bounds[1]

    @property
    def verdict(self) -> str:
        """In words, whether a difference with this interval is clear."""
        if self.bounds is None:
            return "too few groups"
        return "within noise" if self.spans_zero else "behind" if self.value < 0 else "ahead"


class GroupBootstrap:
    """The Bayesian bootstrap over groups, with one more group that is as bad, or as good, as a group can be.

    A plain bootstrap knows only the kinds of group that it was shown, so with few groups it is far too narrow. The
    added group stands for those that were not drawn (Gaffke's bound). With one clip in each group this is the
    Clopper-Pearson interval.
    """

    def __init__(self, sizes: ArrayLike) -> None:
        """`sizes` is each group's weight in the score, such as its clips or its seconds; 0 if it is not tested."""
        self.sizes = np.asarray(sizes, np.float32)
        self.groups = np.count_nonzero(self.sizes)
        self.typical_size = float(self.sizes @ self.sizes / self.sizes.sum())  # of the group that a random clip is in

    def weights(self, groups: Positions | None = None) -> Iterator[Floats]:
        """Chunks of (resamples, groups), or of (resamples, clips) given each clip's group. All calls draw alike."""
        random = np.random.default_rng(0)
        columns = np.arange(len(self.sizes)) if groups is None else groups
        rows = max(1, WEIGHTS_AT_ONCE // max(len(columns), len(self.sizes)))
        for start in range(0, RESAMPLES, rows):
            yield random.standard_exponential((min(rows, RESAMPLES - start), len(self.sizes)), np.float32)[:, columns]

    @property
    def why_no_interval(self) -> str:
        """A warning, or nothing if the groups are enough."""
        if self.groups >= ENOUGH_GROUPS or self.sizes.sum() / self.typical_size >= ENOUGH_EFFECTIVE_GROUPS:
            return ""
        share = "all" if self.groups == 1 else f"{self.sizes.max() / self.sizes.sum():.0%}"
        return f"the score has no interval, and may not hold elsewhere: {share} of the test data is from one group."

    def interval(self, value: float, resampled: Floats, limits: tuple[float, float] = (0, 1)) -> Interval:
        """`resampled` is the value under each row of `weights`. A difference of shares has the `limits` (-1, 1)."""
        if self.why_no_interval:
            return Interval(value, None)
        low, high = (
            float(np.percentile(resampled + self._added_share * (limit - resampled), percentile))
            for limit, percentile in zip(limits, (2.5, 97.5), strict=True)
        )
        return Interval(value, (min(low, value), max(high, value)))

    @cached_property
    def _added_share(self) -> Floats:
        """(resamples,): the added group's part of all the weight."""
        added = self.typical_size * np.random.default_rng(1).standard_exponential(RESAMPLES)
        return np.asarray(added / (added + np.concatenate([chunk @ self.sizes for chunk in self.weights()])))
