"""Choosing a batch to label: each pick is the one that tells most about the rest, given the picks before it."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from msf.decoders.labelling.linear import Ridge
from msf.decoders.scores.metrics import Floats, Positions

CANDIDATES = 1500

Item = TypeVar("Item")


def choose(model: Ridge, vectors: Floats, doubts: Floats, number: int) -> Positions:
    """Rows of `vectors`, the best first. Where all `doubts` are equal, the picks only cover the rows."""
    keys = np.random.default_rng(0).standard_exponential(len(doubts)) / doubts.clip(min=1e-9)
    rows = np.sort(np.argsort(keys)[: max(CANDIDATES, number)])
    covariance, doubts = model.covariance(vectors[rows]), doubts[rows]
    is_free, picks = np.ones(len(rows), bool), []
    for _ in range(min(number, len(rows))):
        gains = np.square(covariance) @ doubts / (covariance.diagonal() + model.penalty)
        best = int(np.where(is_free, gains * doubts, -1).argmax())
        column = covariance[best] / np.sqrt(covariance[best, best] + model.penalty)
        covariance -= np.outer(column, column)
        is_free[best] = False
        picks.append(best)
    return rows[picks]


def mixed(chosen: Sequence[Item], tests: Sequence[Item]) -> list[Item]:
    """Each in its order, with the tests spread evenly: any start of the list has its share of them."""
    places = [*(n / len(chosen) for n in range(len(chosen))), *((n + 0.5) / len(tests) for n in range(len(tests)))]
    items = [*chosen, *tests]
    return [items[at] for at in np.argsort(places, kind="stable")]
