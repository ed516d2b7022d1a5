"""Test clips of a given split that have a near-duplicate, or their group, in training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.data.examples import Examples
from msf.decoders.scaling import unit
from msf.decoders.splits.clustering import NEAR_DUPLICATE, blocks, without_class_mean
from msf.decoders.splits.folds import Split
from msf.decoders.splits.groups import Grouping
from msf.decoders.splits.summaries import clip_summaries, summaries_by_class

LOOKS_THE_SAME = 0.9  # the cosine of standardised features, before the class's mean is taken out


@dataclass(frozen=True)
class Leak:
    split: str
    test: str
    train: str
    similarity: float


def find_leaks(examples: Examples, grouping: Grouping, splits: Sequence[Split]) -> list[Leak]:
    """Test clips with a near-duplicate, or a clip of their group, among those trained on; the most alike first."""
    ids = [clip.id for clip in examples.clips]
    sides = np.zeros((len(splits), len(ids)), np.int8)
    for side, split in zip(sides, splits, strict=True):
        side[split.train], side[split.val], side[split.test] = 1, 1, 2
    found: dict[int, Leak] = {}
    for positions, features, _ in summaries_by_class(examples):
        plain, centred = unit(features), unit(without_class_mean(features))
        for rows in blocks(centred):
            here, similarity = positions[rows], plain[rows] @ plain[rows].T
            suspect = (similarity > LOOKS_THE_SAME) & (centred[rows] @ centred[rows].T > NEAR_DUPLICATE)
            suspect |= grouping.known[here, None] == grouping.known[here]
            for side, split in zip(sides[:, here], splits, strict=True):
                crossing = suspect & (side[:, None] == 2) & (side == 1)
                for test in np.flatnonzero(crossing.any(1)):
                    train = np.where(crossing[test], similarity[test], -2).argmax()
                    found.setdefault(
                        here[test], Leak(split.name, ids[here[test]], ids[here[train]], float(similarity[test, train]))
                    )
    for side, split in zip(sides, splits, strict=True):  # a group may also cross under other labels
        trained = {group: position for position, group in enumerate(grouping.known.tolist()) if side[position] == 1}
        for test in split.test.tolist():
            if test not in found and (other := trained.get(grouping.known[test])) is not None:
                pair = unit(clip_summaries(examples, [test, other]))
                found[test] = Leak(split.name, ids[test], ids[other], float(pair[0] @ pair[1]))
    return sorted(found.values(), key=lambda leak: -leak.similarity)
