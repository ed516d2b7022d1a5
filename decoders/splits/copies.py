"""Clips that are re-encoded, rescaled or slightly shifted copies of others.

Under a fixed camera all clips are alike, so being near is not enough. A copy is far nearer to its original than to
the next nearest (Lowe's ratio test), in its mean features, their course over time, or its file's first frame.
Re-encoding moves features far, and pixels hardly at all. Distances are squared, and about 2 for unrelated clips.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.clustering import PASSES, blocks, sketch
from msf.decoders.splits.similarity import Similarity, squared_distances

SAME_DURATION_S = 0.15
LEAST_CONTRAST = 1.0  # grey levels; a flatter frame, such as the black of a fade, shows nothing

Flags = NDArray[np.bool_]


def find_originals(
    similarity: Similarity, files: Positions, originals: Positions, suspects: Positions, *, by_means: bool = True
) -> Positions:
    """For each of the `suspects`, the row among `originals` that it is a copy of, or -1. That is of another file.

    Long recordings should not be compared `by_means`: all of one camera have the same.
    """
    found, rows = np.full(len(files), -1), np.union1d(originals, suspects)
    is_original, is_suspect = (np.isin(np.arange(len(files)), side) for side in (originals, suspects))
    tests: list[Callable[[_Block], tuple[Positions, Positions]]] = [_by_course, _by_first_frame]
    for block_rows in _blocks_of_all_passes(similarity, rows):
        block = _Block(similarity, block_rows, files[block_rows], is_original[block_rows], is_suspect[block_rows])
        for test in [_by_means] * by_means + tests:
            copies, their_originals = test(block)
            found[block_rows[copies]] = block_rows[their_originals]
    return found[suspects]


class _Block:
    def __init__(
        self, similarity: Similarity, rows: Positions, files: Positions, is_original: Flags, is_suspect: Flags
    ) -> None:
        self.clips, self.features = similarity.summaries[rows], similarity.standardised(rows)
        self.files, self.is_original, self.is_suspect = files, is_original, is_suspect

    def two_nearest(self, vectors: Floats, is_known: Flags) -> tuple[Positions, Positions, Floats, Floats]:
        """The suspects, the nearest original of each, its distance, and the next one's (NaN if there is none)."""
        suspects, originals = np.flatnonzero(is_known & self.is_suspect), np.flatnonzero(is_known & self.is_original)
        if not len(originals):
            return originals, originals, np.empty(0), np.empty(0)
        distances = squared_distances(vectors[suspects], vectors[originals])
        distances[np.equal.outer(self.files[suspects], self.files[originals])] = np.inf
        nearest, least = distances.argmin(1), distances.min(1)
        distances[np.arange(len(suspects)), nearest] = np.inf
        next_least = distances.min(1)
        return suspects, originals[nearest], least, np.where(np.isinf(next_least), np.nan, next_least)


def _by_means(block: _Block) -> tuple[Positions, Positions]:
    vectors = block.features / block.features.shape[1] ** 0.5
    suspects, nearest, least, next_least = block.two_nearest(vectors, block.clips.has_features)
    is_copy = (least < 0.005) | ((least < 0.5) & (least < 0.25 * next_least))
    return suspects[is_copy], nearest[is_copy]


def _by_course(block: _Block) -> tuple[Positions, Positions]:
    courses = block.clips.courses.astype(np.float32)
    suspects, nearest, least, next_least = block.two_nearest(courses, np.asarray(courses.any(1)))
    is_copy = (least < 0.1) | ((least < 0.7) & (least < 0.4 * next_least))
    return suspects[is_copy], nearest[is_copy]


def _by_first_frame(block: _Block) -> tuple[Positions, Positions]:
    frames = block.clips.first_frames.reshape(len(block.files), -1).astype(np.float32)
    contrasts = frames.std(1, keepdims=True)
    frames = (frames - frames.mean(1, keepdims=True)) / contrasts.clip(min=LEAST_CONTRAST) / frames.shape[1] ** 0.5
    is_first_of_file = np.isin(np.arange(len(frames)), np.unique(block.files, return_index=True)[1])
    is_known = (contrasts[:, 0] >= LEAST_CONTRAST) & (is_first_of_file | block.is_suspect)
    suspects, nearest, least, next_least = block.two_nearest(frames, is_known)
    durations_s = np.nan_to_num(block.clips.durations_s)  # photographs have none
    is_as_long = np.abs(durations_s[suspects] - durations_s[nearest]) <= SAME_DURATION_S
    is_near, is_exact = least < 0.02, least < 0.002
    is_copy = is_as_long & ((is_near & (least < 0.2 * next_least)) | (is_exact & np.isnan(next_least)))
    is_copy |= is_exact & (least < 0.05 * next_least)  # its end was cut off
    return suspects[is_copy], nearest[is_copy]


def _blocks_of_all_passes(similarity: Similarity, rows: Positions) -> Iterator[Positions]:
    for seed in range(PASSES):
        parts = list(blocks(sketch(similarity, rows, seed=seed), np.ones_like(rows), seed=seed))
        yield from (rows[part] for part in parts)
        if len(parts) == 1:
            return
