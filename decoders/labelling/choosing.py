"""Choosing a batch to label: each pick is the one that tells most about the rest, given the picks before it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from msf.decoders.labelling.linear import PENALTY, posterior_covariance
from msf.decoders.scores.metrics import Floats, Positions

CANDIDATES, PICKS_AT_ONCE = 1500, 300
MOST_KNOWN = 4000
REPEAT = 0.5  # each pick from a group leaves its other clips this share of their worth


def choose(
    vectors_of: Callable[[Positions], Floats],
    known: Positions,
    free: Positions,
    doubts: Floats,
    groups: Positions,
    number: int,
) -> list[int]:
    """Some of the `free` positions, the best first. With equal `doubts`, the picks are simply spread over the pool."""
    random, picks = np.random.default_rng(len(known)), list[int]()
    while len(picks) < number and len(free):
        rows = np.sort(np.argsort(random.standard_exponential(len(free)) / doubts.clip(min=1e-9))[:CANDIDATES])
        taken = np.concatenate([known, np.array(picks, np.int64)])[-MOST_KNOWN:]
        covariance = posterior_covariance(vectors_of(taken), vectors_of(free[rows]))
        order = _greedy(covariance, doubts[rows].astype(np.float32), groups[free[rows]])
        best = rows[list(islice(order, min(PICKS_AT_ONCE, number - len(picks))))]
        picks += free[best].tolist()
        free, doubts = np.delete(free, best), np.delete(doubts, best)
    return picks


def _greedy(covariance: Floats, doubts: Floats, groups: Positions) -> Iterator[int]:
    """A label lowers the variance of row j by covariance[i, j]^2 / (variance[i] + noise), which counts by j's doubt."""
    variances, reaches = covariance.diagonal().copy(), np.square(covariance) @ doubts
    worths = doubts.astype(np.float64) + 1e-12
    lowered = np.empty((0, len(doubts)), np.float32)  # the covariance is by now `covariance - lowered.T @ lowered`
    for _ in doubts:
        best = int((worths * np.sqrt(reaches.clip(min=1e-12) / (variances.clip(min=0) + PENALTY))).argmax())
        yield best
        column = (covariance[best] - lowered[:, best] @ lowered) / np.sqrt(max(0, variances[best]) + PENALTY)
        weighted = column * doubts
        reaches += column * (column * (column @ weighted) - 2 * (covariance @ weighted - lowered @ weighted @ lowered))
        variances -= np.square(column)
        lowered = np.vstack([lowered, column], dtype=np.float32)
        worths[groups == groups[best]] *= REPEAT
        worths[best] = -np.inf


def mixed[Item](chosen: Sequence[Item], tests: Sequence[Item]) -> list[Item]:
    """Both lists interleaved evenly, so that a person who stops early has still labelled some test items."""
    places = [*(n / len(chosen) for n in range(len(chosen))), *((n + 0.5) / len(tests) for n in range(len(tests)))]
    items = [*chosen, *tests]
    return [items[at] for at in np.argsort(places, kind="stable")]
