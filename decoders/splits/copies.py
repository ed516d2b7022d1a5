"""Clips that are re-encoded, rescaled or slightly shifted copies of others.

Under a fixed camera all clips are alike, so being near is not enough. A copy is far nearer to its original than to
the next nearest file (Lowe's ratio test), in its mean features, their course over time, or its file's first frame.
Re-encoding moves features far, and pixels hardly at all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.clustering import PASSES, blocks, sketch
from msf.decoders.splits.similarity import Similarity, squared_distances

SAME_DURATION_S = 0.15
LEAST_CONTRAST = 1.0  # grey levels; a flatter frame, such as the black of a fade, shows nothing

Flags = NDArray[np.bool_]


class Limits(NamedTuple):
    """On squared distances, which are about 2 for unrelated clips."""

    sure: float
    possible: float
    ratio: float  # to the next nearest file's
    ratio_if_as_long: float  # where the two files also have the same duration


LIMITS = {
    "features": Limits(0.005, 0.5, 0.25, 0.25),
    "course": Limits(0.1, 1.0, 0.4, 0.4),
    "first frame": Limits(0, 0.03, 0.1, 0.3),
}


def find_originals(similarity: Similarity, files: Positions, originals: Positions, suspects: Positions) -> Positions:
    """For each of the `suspects`, the row among `originals` that it is a copy of, or -1. That is of another file."""
    found, rows = np.full(len(files), -1), np.union1d(originals, suspects)
    is_original, is_suspect = (np.isin(np.arange(len(files)), side) for side in (originals, suspects))
    durations_s = similarity.summaries.durations_s
    for seed in range(PASSES):
        parts = list(blocks(sketch(similarity, rows, seed=seed), np.ones_like(rows), seed=seed))
        for block in (rows[part] for part in parts):
            for name, (vectors, is_known) in _views(similarity, block).items():
                asked, offered = is_known & is_suspect[block], is_known & is_original[block]
                if not (asked.any() and offered.any()):
                    continue
                distances = squared_distances(vectors[asked], vectors[offered])
                distances[np.equal.outer(files[block[asked]], files[block[offered]])] = np.inf
                nearest, least = block[offered][distances.argmin(1)], distances.min(1)
                next_least = np.where(np.equal.outer(files[nearest], files[block[offered]]), np.inf, distances).min(1)
                is_as_long = np.abs(durations_s[block[asked]] - durations_s[nearest]) <= SAME_DURATION_S
                is_copy = _is_copy(least, next_least, is_as_long, LIMITS[name])
                found[block[asked][is_copy]] = nearest[is_copy]
        if len(parts) == 1:
            break
    return found[suspects]


def _is_copy(least: Floats, next_least: Floats, is_as_long: Flags, limits: Limits) -> Flags:
    stands_out = least < np.where(is_as_long, limits.ratio_if_as_long, limits.ratio) * next_least
    # With a single file to compare with, there is no next nearest, and the duration must speak instead.
    is_likely = (least < limits.possible) & stands_out & (np.isfinite(next_least) | is_as_long)
    return np.asarray((least < limits.sure) | is_likely)


def _views(similarity: Similarity, rows: Positions) -> dict[str, tuple[Floats, Flags]]:
    """For each entry of `LIMITS`: a vector for each clip, and which clips have one."""
    clips, features = similarity.summaries[rows], similarity.standardised(rows)
    frames = clips.first_frames.reshape(len(rows), -1).astype(np.float32)
    contrasts = frames.std(1, keepdims=True)
    frames = (frames - frames.mean(1, keepdims=True)) / contrasts.clip(min=LEAST_CONTRAST)
    return {
        "features": (features / features.shape[1] ** 0.5, clips.has_features),
        "course": (clips.courses.astype(np.float32), np.asarray(clips.courses.any(1))),
        "first frame": (frames / frames.shape[1] ** 0.5, contrasts[:, 0] >= LEAST_CONTRAST),
    }
