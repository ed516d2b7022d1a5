"""One vector for each clip, by which clips are compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from msf.decoders.data.examples import Examples
from msf.decoders.scaling import floored_scale
from msf.decoders.scores.metrics import Floats, Positions

SAMPLED_CLIPS = 2000
SILENT_DB = -95


def summaries_by_class(examples: Examples) -> Iterator[tuple[Positions, Floats, Floats]]:
    """For each set of labels: its clips, their standardised mean features, and a sample of the other clips'."""
    indices = examples.labels.indices
    sampled = np.sort(np.random.default_rng(0).permutation(len(indices))[:SAMPLED_CLIPS]).tolist()
    sample = clip_summaries(examples, sampled)
    mean, scale = sample.mean(0), floored_scale(sample.std(0))
    sample = (sample - mean) * scale
    by_labels = defaultdict(list)
    for position, labels in enumerate(indices):
        by_labels[labels].append(position)
    for labels, positions in by_labels.items():
        if len(positions) > 1:
            features = clip_summaries(examples, positions)
            features -= mean
            features *= scale
            yield np.array(positions), features, sample[[indices[at] != labels for at in sampled]]


def clip_summaries(examples: Examples, positions: Sequence[int]) -> Floats:
    """Means over time in the store's first stream: rgb, if it has that. A clip without it resembles nothing.

    Sound gives the slopes of its spectrum: loudness and tilt would make all of a class look like one recording.
    """
    index = next(index for index in map(examples.store.index, examples.store.streams) if index.dim)
    summaries = np.empty((len(positions), index.dim), np.float32)
    for row, position in enumerate(positions):
        key = examples.labels.keys[position]
        if index.steps(key) and index.recipe.is_audio:
            values = index.read(key).values.astype(np.float32)
            audible = values[values.mean(1) >= min(SILENT_DB, values.mean(1).max())].mean(0)
            summaries[row] = np.diff(audible, prepend=audible[0])
        elif index.steps(key):
            summaries[row] = index.read(key).values.mean(0, dtype=np.float32)
        else:
            summaries[row] = np.random.default_rng(position).standard_normal(index.dim)
    return summaries
