"""Choosing a batch to label: each pick is the one that tells most about the rest, given the picks before it."""

from dataclasses import dataclass

import numpy as np

from msf.decoders.labelling.linear import Ridge
from msf.decoders.scores.metrics import Floats, Positions

CANDIDATES = 1500
TEST_SHARE, MOST_TESTS = 0.2, 1000  # of all labels, the share that is asked for at random


@dataclass(frozen=True)
class Pick:
    row: int
    reason: str  # "varied", "uncertain", "rare" or "unfamiliar"


def choose(model: Ridge, vectors: Floats, scores: Floats, groups: Positions, number: int) -> list[Pick]:
    """`scores` (rows, classes) are the model's; with under two classes, the picks only cover the rows."""
    rows = _candidates(_doubt(scores), max(CANDIDATES, number))
    covariance, doubt = model.covariance(vectors[rows]), _doubt(scores[rows])
    is_free, picks = np.ones(len(rows), bool), []
    for _ in range(min(number, len(rows))):
        gains = np.square(covariance) @ doubt / (covariance.diagonal() + model.penalty)
        best = int(np.where(is_free, gains * doubt, -1).argmax())
        column = covariance[best] / np.sqrt(covariance[best, best] + model.penalty)
        covariance -= np.outer(column, column)
        is_free[best] = False
        picks.append(Pick(int(rows[best]), "uncertain" if scores.shape[1] > 1 else "varied"))
    return picks


def tests_among(number: int, *, tests: int, others: int) -> int:
    """How many of the next `number` labels to ask for at random, given how many of each kind there are."""
    wanted = min(MOST_TESTS, round(TEST_SHARE * (tests + others + number)))
    return int(np.clip(wanted - tests, 0, (number + 1) // 2))


def _doubt(scores: Floats) -> Floats:
    if scores.shape[1] < 2:
        return np.ones(len(scores), np.float32)
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return np.asarray(np.exp(-5 * (first - second)), np.float32)


def _candidates(doubt: Floats, limit: int) -> Positions:
    keys = np.random.default_rng(0).standard_exponential(len(doubt)) / doubt.clip(min=1e-9)
    return np.sort(np.argsort(keys)[:limit])
