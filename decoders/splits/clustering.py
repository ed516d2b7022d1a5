"""Telling from their features which clips were cut from one recording.

Clips of one class resemble each other anyway, so similarity is measured after the class's mean is taken out: what
is left is the scene and the people. Average linkage, unlike linking every close pair, does not chain.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats

SAME_RECORDING = 0.35  # the mean cosine at which two clusters of one class join
NEAR_DUPLICATE = 0.75  # the cosine of two clips, or of two clusters' centres, that leaves no doubt
PRIOR_CLIPS = 3  # a class's mean is shrunk as if it had this many more clips at zero; two clips would cancel out
LARGE_SHARE, LARGE_CLIPS = 1 / 3, 6  # a cluster beyond both may be a camera position, not a recording
BLOCK = 1500  # clips compared all against all, which keeps time and memory linear
PASSES = 3

Rows = NDArray[np.int64]


def without_class_mean(features: Floats) -> Floats:
    return np.asarray(features - features.sum(0) / (len(features) + PRIOR_CLIPS))


def find_recordings(features: Floats, others: Floats) -> list[Rows]:
    """Cluster one class's standardised features (clips, dim). `others` is a sample of the other classes' clips."""
    large = max(LARGE_CLIPS, LARGE_SHARE * len(features))
    recordings, waiting = [], _cluster(without_class_mean(features))
    while waiting:
        rows = waiting.pop()
        if len(rows) < large or (len(rows) < len(features) and _stands_apart(features[rows], others)):
            recordings.append(rows)
        else:  # take out what they all share, and look again; centred clips cannot all join
            waiting += [rows[part] for part in _cluster(features[rows] - features[rows].mean(0))]
    return recordings


def blocks(features: Floats, *, seed: int = 0) -> Iterator[Rows]:
    """Cut the rows into blocks, along directions of large variance, which seldom part near neighbours."""
    random, waiting = np.random.default_rng(seed), [np.arange(len(features))]
    while waiting:
        rows = waiting.pop()
        if len(rows) <= BLOCK:
            yield rows
            continue
        sample = features[random.choice(rows, 256)]
        sample = sample - sample.mean(0)
        direction = sample.T @ (sample @ (sample.T @ random.standard_normal(len(sample), np.float32)))
        waiting += np.array_split(rows[np.argsort(features[rows] @ direction, kind="stable")], 2)


def _stands_apart(cluster: Floats, others: Floats) -> bool:
    """A recording is tight, and unlike every clip of another class; a fixed camera shows the other classes too."""
    centre = unit(cluster).mean(0)
    tightness = float(centre @ centre)
    return tightness > NEAR_DUPLICATE and not (unit(others) @ centre > tightness - 0.15).any()


def _cluster(features: Floats) -> list[Rows]:
    chance = min(0.95, 4 / features.shape[1] ** 0.5)  # short vectors reach high cosines by accident
    clusters = _link(unit(features), max(SAME_RECORDING, chance), seed=0)
    for seed in range(1, PASSES if len(features) > BLOCK else 0):  # rejoin what the blocks have cut
        centres = unit(np.array([features[rows].mean(0) for rows in clusters]))
        clusters = [
            np.concatenate([clusters[at] for at in joined])
            for joined in _link(centres, max(NEAR_DUPLICATE, chance), seed=seed)
        ]
    return clusters


def _link(vectors: Floats, threshold: float, *, seed: int) -> list[Rows]:
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    clusters = []
    for rows in blocks(vectors, seed=seed):
        close = vectors[rows] @ vectors[rows].T
        np.fill_diagonal(close, -1)
        linked = close.max(1) >= threshold
        clusters += list(rows[~linked, None])
        if linked.any():
            distances = squareform((1 - close[linked][:, linked]).clip(min=0), checks=False)
            numbers = fcluster(linkage(distances, "average"), 1 - threshold, "distance")
            clusters += [rows[linked][numbers == number] for number in np.unique(numbers)]
    return clusters
