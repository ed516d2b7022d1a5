"""Test clips of a given split that have a near-duplicate, or their group, in training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.data.examples import Examples
from msf.decoders.scaling import unit
from msf.decoders.splits.clustering import blocks, sketch
from msf.decoders.splits.folds import Split
from msf.decoders.splits.groups import Grouping
from msf.decoders.splits.similarity import Similarity
from msf.decoders.splits.summaries import compared_stream, summarise_stored

NEAR_DUPLICATE = 0.9, 0.75  # the least cosine of standardised features, and of their residuals


@dataclass(frozen=True)
class Leak:
    split: str
    test: str
    train: str
    similarity: float


def find_leaks(examples: Examples, grouping: Grouping, splits: Sequence[Split]) -> list[Leak]:
    """Test clips with a near-duplicate, or a clip of their group, among those trained on; the most alike first."""
    ids, everything = [clip.id for clip in examples.clips], np.arange(len(examples.clips))
    similarity = Similarity(summarise_stored(examples.store, compared_stream(examples.store), examples.clips))
    is_trained, is_tested = np.zeros((2, len(splits), len(ids)), bool)
    for number, split in enumerate(splits):
        is_trained[number, split.train] = is_trained[number, split.val] = is_tested[number, split.test] = True
    found: dict[int, Leak] = {}
    for rows in blocks(sketch(similarity, everything, seed=0), np.ones_like(everything), seed=0):
        features, residuals = unit(similarity.standardised(rows)), unit(similarity.residuals(rows))
        cosines = features @ features.T
        related = (cosines > NEAR_DUPLICATE[0]) & (residuals @ residuals.T > NEAR_DUPLICATE[1])
        related |= np.equal.outer(grouping.known[rows], grouping.known[rows])
        for split, trained, tested in zip(splits, is_trained[:, rows], is_tested[:, rows], strict=True):
            crossing = related & np.outer(tested, trained)
            for test in np.flatnonzero(crossing.any(1)):
                train = np.where(crossing[test], cosines[test], -2).argmax()
                leak = Leak(split.name, ids[rows[test]], ids[rows[train]], float(cosines[test, train]))
                found.setdefault(int(rows[test]), leak)
    for split, trained in zip(splits, is_trained, strict=True):  # a group may also lie in several blocks
        of_group = dict(zip(grouping.known[trained].tolist(), everything[trained].tolist(), strict=True))
        for position in split.test.tolist():
            if position not in found and (other := of_group.get(grouping.known[position])) is not None:
                pair = unit(similarity.standardised(np.array([position, other])))
                found[position] = Leak(split.name, ids[position], ids[other], float(pair[0] @ pair[1]))
    return sorted(found.values(), key=lambda leak: -leak.similarity)
