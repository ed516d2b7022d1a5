"""Which clips must stay on one side of every split, and which test clips of a given split do not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.data.examples import Examples
from msf.decoders.scores.metrics import Floats
from msf.decoders.splits.clustering import NEAR_DUPLICATE, blocks, find_recordings, unit, without_class_mean
from msf.decoders.splits.folds import Positions, Split
from msf.pipeline.system.log import count

SAMPLED_CLIPS = 2000
SILENT_DB = -95
LOOKS_THE_SAME = 0.9  # the cosine of standardised features, before the class's mean is taken out


@dataclass(frozen=True)
class Grouping:
    groups: Positions
    known: Positions  # the groups that follow from names and files alone
    is_inferred: bool

    def describe(self) -> str:
        return count(int(self.groups.max()) + 1, "group") + (" found from the features" if self.is_inferred else "")


@dataclass(frozen=True)
class Leak:
    split: str
    test: str
    train: str
    similarity: float


def find_groups(examples: Examples) -> Grouping:
    """Clips share a group by name. Without one, those of one file do, and those whose features show one recording."""
    # A file that is cut into segments is a recording already. Links between such files would chain all their classes.
    files = [clip.fingerprint if clip.clip.segment.suffix else None for clip in examples.clips]
    segments = Counter(files)
    names = [
        clip.clip.named_group or (file if segments[file] > 1 else None)
        for clip, file in zip(examples.clips, files, strict=True)
    ]
    firsts: dict[tuple[str, str | None], int] = {}
    links = []
    for position, (clip, name) in enumerate(zip(examples.clips, names, strict=True)):
        ties = (("copy", clip.key), ("file", clip.fingerprint) if name is None else ("name", name))
        links += [(position, first) for tie in ties if (first := firsts.setdefault(tie, position)) != position]
    known = _components(len(names), links)
    if None not in names:
        return Grouping(known, known, is_inferred=False)
    for positions, features, others in _classes(examples):
        for rows in find_recordings(features, others):
            members = positions[rows].tolist()
            anchor = next((position for position in members if names[position] is not None), members[0])
            links += [(position, anchor) for position in members if names[position] is None and position != anchor]
    return Grouping(_components(len(names), links), known, is_inferred=True)


def find_leaks(examples: Examples, grouping: Grouping, splits: Sequence[Split]) -> list[Leak]:
    """Test clips with a near-duplicate, or a clip of their group, among those trained on; the most alike first."""
    ids = [clip.id for clip in examples.clips]
    sides = np.zeros((len(splits), len(ids)), np.int8)
    for side, split in zip(sides, splits, strict=True):
        side[split.train], side[split.val], side[split.test] = 1, 1, 2
    found: dict[int, Leak] = {}
    for positions, features, _ in _classes(examples):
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
                pair = unit(_summaries(examples, [test, other]))
                found[test] = Leak(split.name, ids[test], ids[other], float(pair[0] @ pair[1]))
    return sorted(found.values(), key=lambda leak: -leak.similarity)


def _classes(examples: Examples) -> Iterator[tuple[Positions, Floats, Floats]]:
    """For each set of labels: its clips, their standardised mean features, and a sample of the other clips'."""
    indices = examples.labels.indices
    sampled = np.sort(np.random.default_rng(0).permutation(len(indices))[:SAMPLED_CLIPS]).tolist()
    sample = _summaries(examples, sampled)
    mean, deviation = sample.mean(0), sample.std(0) + 0.1 * sample.std(0).mean() + 1e-9
    sample = (sample - mean) / deviation
    by_labels = defaultdict(list)
    for position, labels in enumerate(indices):
        by_labels[labels].append(position)
    for labels, positions in by_labels.items():
        if len(positions) > 1:
            features = _summaries(examples, positions)
            features -= mean
            features /= deviation
            yield np.array(positions), features, sample[[indices[at] != labels for at in sampled]]


def _summaries(examples: Examples, positions: Sequence[int]) -> Floats:
    """Means over time in the store's first stream: rgb, if it has that. A clip without it resembles nothing.

    Sound gives the slopes of its spectrum: loudness and tilt would make all of a class look like one recording.
    """
    index = next(index for index in map(examples.store.index, examples.store.streams) if index.dim)
    summaries = np.empty((len(positions), index.dim), np.float32)
    for row, position in enumerate(positions):
        key = examples.labels.keys[position]
        if index.steps(key) and index.recipe.sound:
            values = index.read(key).values.astype(np.float32)
            audible = values[values.mean(1) >= min(SILENT_DB, values.mean(1).max())].mean(0)
            summaries[row] = np.diff(audible, prepend=audible[0])
        elif index.steps(key):
            summaries[row] = index.read(key).values.mean(0, dtype=np.float32)
        else:
            summaries[row] = np.random.default_rng(position).standard_normal(index.dim)
    return summaries


def _components(size: int, links: Sequence[tuple[int, int]]) -> Positions:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
