"""Merging groups of clips by average linkage, which unlike linking every close pair does not chain.

Afterwards, a very likely pair joins two small clusters of one class, such as the views of a camera that was moved.
Only clips within a block are compared, which keeps time and memory linear.
"""

from collections.abc import Callable, Iterator

import numpy as np

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.similarity import NEVER, Similarity, numbered, rows_by_value

BLOCK = 1000  # clips that are compared all against all
REPRESENTATIVES = 8  # clips that stand for a group
PASSES = 3  # each cuts other blocks, and rejoins what the last has parted
SKETCH_DIM = 32
SURE = 2.0  # log-odds above the threshold, from which two clips of one class are linked
LONGEST_CHAIN = 25  # more than that are linked by chance, as under a fixed camera, and the links do not count

LogOdds = Callable[[Positions], Floats]


def merge_groups(
    similarity: Similarity, rows: Positions, groups: Positions, names: Positions, log_odds: LogOdds, threshold: float
) -> Positions:
    """New `groups` for the clips at `rows`. Clips with different `names` stay apart; -1 is no name."""
    groups = numbered(groups.tolist())
    for number in range(PASSES):
        members = rows_by_value(groups)
        standing = [rows[part[:: -(-len(part) // REPRESENTATIVES)]] for part in members]
        sizes = np.array([len(part) for part in standing])
        group_names = np.array([names[part].max() for part in members])
        sketches = sketch(similarity, np.array([part[0] for part in standing]), seed=number)
        merged = np.arange(len(members))
        for block in blocks(sketches, sizes, seed=number):
            odds = _mean_over_groups(log_odds(np.concatenate([standing[at] for at in block])), sizes[block])
            named = group_names[block] >= 0
            odds[np.outer(named, named) & np.not_equal.outer(group_names[block], group_names[block])] = NEVER * BLOCK**2
            classes = np.where(named, -1, similarity.classes[[standing[at][0] for at in block]])
            merged[block] = block[_chain(_clusters(odds, threshold), odds >= threshold + SURE, classes)]
        groups = numbered(merged[groups].tolist())
        if sizes.sum() <= BLOCK:
            break
    return groups


def sketch(similarity: Similarity, rows: Positions, *, seed: int) -> Floats:
    """A few coordinates along directions of large variance. Odd seeds leave out the class, to bring scenes together."""
    vectors = similarity.residuals if seed % 2 else similarity.standardised
    sample = unit(vectors(similarity.sample[:BLOCK]))
    directions = sample.T @ np.random.default_rng(seed).standard_normal((len(sample), SKETCH_DIM), np.float32)
    return np.concatenate([unit(vectors(rows[at : at + BLOCK])) @ directions for at in range(0, len(rows), BLOCK)])


def blocks(sketches: Floats, sizes: Positions, *, seed: int) -> Iterator[Positions]:
    """Halve the rows along directions of large variance, which seldom part near neighbours, until `sizes` fit."""
    random, waiting = np.random.default_rng(seed), [np.arange(len(sketches))]
    while waiting:
        rows = waiting.pop()
        if len(rows) == 1 or sizes[rows].sum() <= BLOCK:
            yield rows
            continue
        sample = sketches[random.choice(rows, 256)]
        sample = sample - sample.mean(0)
        direction = sample.T @ (sample @ (sample.T @ random.standard_normal(len(sample))))
        waiting += np.array_split(rows[np.argsort(sketches[rows] @ direction, kind="stable")], 2)


def _mean_over_groups(pairs: Floats, sizes: Positions) -> Floats:
    if len(sizes) == len(pairs):
        return pairs
    starts = np.cumsum(sizes) - sizes
    return np.asarray(np.add.reduceat(np.add.reduceat(pairs, starts, 0), starts, 1) / np.outer(sizes, sizes))


def _clusters(odds: Floats, threshold: float) -> Positions:
    """For each row, the first of those that it joins at a mean of `threshold` or more."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    np.fill_diagonal(odds, NEVER)
    firsts, linked = np.arange(len(odds)), np.flatnonzero(odds.max(1) >= threshold)
    if len(linked) > 1:
        top = float(odds.max())
        tree = linkage(squareform(top - odds[np.ix_(linked, linked)], checks=False), "average")
        for part in rows_by_value(fcluster(tree, top - threshold, "distance")):
            firsts[linked[part]] = linked[part[0]]
    return firsts


def _chain(firsts: Positions, is_sure: np.ndarray, classes: Positions) -> Positions:
    """Join clusters that hold one and the same class only, where one pair is sure. A class of -1 joins nothing."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    is_pure = ~np.isin(firsts, firsts[(classes != classes[firsts]) | (classes < 0)])
    links = is_sure & np.equal.outer(classes, classes) & np.outer(is_pure, is_pure)
    chains = connected_components(csr_array(links | np.equal.outer(firsts, firsts)), directed=False)[1]
    return np.where(
        np.bincount(chains)[chains] <= LONGEST_CHAIN, np.unique(chains, return_index=True)[1][chains], firsts
    )
