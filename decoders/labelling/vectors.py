"""One short vector for each clip: the principal components of its features' statistics over time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from msf.decoders.data.batch import Batch
from msf.decoders.models.ridge import MORE_STATISTICS, SHORT_DIM, STATISTICS
from msf.decoders.models.statistics import statistics_over_time
from msf.decoders.scaling import floored_scale
from msf.decoders.scores.metrics import Floats
from msf.decoders.splits.similarity import rows_by_value
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.system.log import progress

COMPONENTS, SAMPLED_CLIPS = 512, 2048
VALUES_AT_ONCE = 1 << 21


def clip_statistics(index: StreamIndex, keys: Sequence[str], names: Sequence[str]) -> Floats:
    """(clips, statistics, dim). NaN for a clip that lacks the stream."""
    found = np.full((len(keys), len(names), index.dim), np.nan, np.float32)
    lengths = np.array([index.steps(key) for key in keys])
    for alike in rows_by_value(lengths):
        steps = int(lengths[alike[0]])
        size = max(1, VALUES_AT_ONCE // max(1, steps * index.dim))
        for rows in (alike[start : start + size] for start in range(0, len(alike) if steps else 0, size)):
            x = torch.from_numpy(np.stack([index.read(keys[row]).values for row in rows], axis=1)).float()[None]
            batch = Batch([x], torch.full((1, len(rows)), steps), torch.ones(1, len(rows), 1, dtype=torch.bool))
            found[rows] = torch.stack(statistics_over_time(x, batch, names), dim=2)[0].numpy()
    return found


def clip_vectors(indexes: Sequence[StreamIndex], keys: Sequence[str]) -> Floats:
    """(clips, at most COMPONENTS), of about unit length. Streams and statistics are weighted as by `ridge`."""
    weights = STATISTICS | (MORE_STATISTICS if sum(index.dim for index in indexes) <= SHORT_DIM else {})

    def statistics(some: Sequence[str]) -> Floats:
        return np.concatenate(
            [clip_statistics(index, some, list(weights)).reshape(len(some), -1) for index in indexes], 1
        )

    sample = statistics(keys[:: -(-len(keys) // SAMPLED_CLIPS)])
    known = np.ma.masked_invalid(sample)
    mean, deviation = known.mean(0).filled(0).astype(np.float32), known.std(0).filled(0).astype(np.float32)
    blocks = np.split(deviation, np.cumsum([index.dim for index in indexes for _ in weights])[:-1])
    shares = np.tile(list(weights.values()), len(indexes)) * [block.mean() > 1e-5 for block in blocks]
    shares /= max(shares.sum(), 1e-9)
    scale = np.concatenate(
        [floored_scale(b) * float(share / len(b)) ** 0.5 for b, share in zip(blocks, shares, strict=True)]
    )

    def standard(values: Floats) -> Tensor:
        return torch.from_numpy((values - mean) * scale).nan_to_num_()

    axes = principal_axes(standard(sample), COMPONENTS)
    if len(sample) == len(keys):
        return (standard(sample) @ axes).numpy()
    vectors = np.empty((len(keys), axes.shape[1]), np.float32)
    with progress("Reading", len(keys), "clips") as advance:
        for start in range(0, len(keys), SAMPLED_CLIPS):
            some = keys[start : start + SAMPLED_CLIPS]
            vectors[start : start + len(some)] = standard(statistics(some)) @ axes
            advance(len(some))
    return vectors


def principal_axes(rows: Tensor, limit: int) -> Tensor:
    """(dim, at most `limit`) of centred rows, from the smaller of their two Gram matrices."""
    is_wide = rows.shape[1] > len(rows)
    variances, directions = torch.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = max(1, min(limit, int((variances > 1e-6 * variances[-1]).sum())))
    directions = directions[:, -kept:].flip(1)
    return torch.nn.functional.normalize(rows.T @ directions, dim=0) if is_wide else directions
