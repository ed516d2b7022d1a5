"""Clips that are re-encoded, rescaled or slightly shifted copies of others.

Under a fixed camera all clips are alike, so being near is not enough. A copy is far nearer to its original than to
the next nearest file (Lowe's ratio test), in its mean features, their course over time, or its background.
"""

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.clustering import PASSES, blocks, sketch
from msf.decoders.splits.similarity import Similarity, squared_distances

# For each way to compare: the squared distance that is surely a copy, the largest that may be one, and its largest
# ratio to the next nearest file's.
LIMITS = {"features": (0.005, 0.5, 0.25), "course": (0.2, 1.0, 0.5), "first frame": (0, 0.02, 0.1)}


def find_originals(similarity: Similarity, files: Positions, originals: Positions, suspects: Positions) -> Positions:
    """For each of the `suspects`, the row among `originals` that it is a copy of, or -1. That is of another file."""
    found, rows = np.full(len(files), -1), np.union1d(originals, suspects)
    is_original, is_suspect = (np.isin(np.arange(len(files)), side) for side in (originals, suspects))
    for seed in range(PASSES):
        parts = list(blocks(sketch(similarity, rows, seed=seed), np.ones_like(rows), seed=seed))
        for block in (rows[part] for part in parts):
            for name, (vectors, is_known) in _views(similarity, block).items():
                asked, offered = is_known & is_suspect[block], is_known & is_original[block]
                if asked.any() and offered.any():
                    distances = squared_distances(vectors[asked], vectors[offered])
                    nearest, is_copy = _ratio_test(distances, files[block[asked]], files[block[offered]], LIMITS[name])
                    found[block[asked][is_copy]] = block[offered][nearest[is_copy]]
        if len(parts) == 1:
            break
    return found[suspects]


def _views(similarity: Similarity, rows: Positions) -> dict[str, tuple[Floats, np.ndarray]]:
    """Vectors that are about 2 apart (squared) for unrelated clips, and which clips have them."""
    clips, features = similarity.summaries[rows], similarity.standardised(rows)
    pictures = clips.first_frames.reshape(len(rows), -1).astype(np.float32)
    pictures -= pictures.mean(1, keepdims=True)
    contrasts = np.linalg.norm(pictures, axis=1, keepdims=True)
    return {
        "features": (features / np.sqrt(np.float32(features.shape[1])), clips.has_features),
        "course": (clips.courses.astype(np.float32), clips.courses.any(1)),
        "first frame": (pictures / contrasts.clip(min=1), contrasts[:, 0] > 2 * np.sqrt(pictures.shape[1])),
    }


def _ratio_test(
    distances: Floats, suspects: Positions, originals: Positions, limits: tuple[float, float, float]
) -> tuple[Positions, np.ndarray]:
    """`suspects` and `originals` are the files of the rows and of the columns."""
    sure, possible, ratio = limits
    distances[np.equal.outer(suspects, originals)] = np.inf
    nearest, least = distances.argmin(1), distances.min(1)
    runner_up = np.where(np.equal.outer(originals[nearest], originals), np.inf, distances).min(1)
    return nearest, (least < sure) | ((least < possible) & (least < ratio * runner_up) & np.isfinite(runner_up))
