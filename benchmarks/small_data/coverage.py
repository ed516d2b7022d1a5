"""How often intervals cover the truth, and how often equal decoders are called different, in simulation."""

import argparse
from collections.abc import Callable

import numpy as np
from common import show

from msf.decoders.scores.intervals import GroupBootstrap

GROUPS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100)
Random = np.random.Generator
# Each kind of population draws the accuracies of its groups, and has a true mean.
POPULATIONS: dict[str, tuple[Callable[[Random, int], np.ndarray], float]] = {
    "alike": (lambda random, n: np.full(n, 0.85), 0.85),
    "varied": (lambda random, n: random.beta(4, 1, n), 0.8),
    "all or nothing": (lambda random, n: 1.0 * (random.random(n) < 0.7), 0.7),
    "rare failures": (lambda random, n: np.where(random.random(n) < 0.08, 0.1, 0.98), 0.08 * 0.1 + 0.92 * 0.98),
}
SIZES: dict[str, Callable[[Random, int], np.ndarray]] = {
    "one clip": lambda random, n: np.ones(n, int),
    "uneven": lambda random, n: np.ceil(random.lognormal(2, 1, n)).astype(int),
}


def measure(options: argparse.Namespace) -> None:
    """Each cell is the worst over the kinds of population and of group size."""
    show("Groups", "Interval given, %", "Covers the score, %", "Covers a difference, %", "Equals differ, %", "Width")
    random = np.random.default_rng(0)
    for groups in GROUPS:
        kinds = [
            np.array([_trial(random, sizes(random, groups), *population) for _ in range(options.simulations)])
            for population in POPULATIONS.values()
            for sizes in SIZES.values()
        ]
        given = [trials[trials[:, 0] > 0].mean(0) for trials in kinds if trials[:, 0].any()]
        worst = [pick(means[at] for means in given) for at, pick in enumerate((min, min, max, max), 1) if given]
        cells = [f"{100 * share:.1f}" for share in (min(trials[:, 0].mean() for trials in kinds), *worst)]
        show(groups, *cells, *[""] * (5 - len(cells)))


def _trial(random: Random, sizes: np.ndarray, draw: Callable[[Random, int], np.ndarray], truth: float) -> list[float]:
    bootstrap = GroupBootstrap(sizes)
    if bootstrap.why_no_interval:
        return [0] * 5
    weights = np.concatenate(list(bootstrap.weights()))
    right, twin = (random.binomial(sizes, draw(random, len(sizes))) for _ in range(2))
    worse = right * (random.random(len(sizes)) > 0.1)  # a decoder that also fails on every tenth group

    def bounds(counts: np.ndarray, lowest: float) -> tuple[float, float]:
        return bootstrap.interval(counts.sum() / sizes.sum(), weights @ counts / (weights @ sizes), (lowest, 1)).bounds

    (low, high), lead, noise = bounds(right, 0), bounds(right - worse, -1), bounds(right - twin, -1)
    return [1, low <= truth <= high, lead[0] <= 0.1 * truth <= lead[1], not noise[0] <= 0 <= noise[1], high - low]
