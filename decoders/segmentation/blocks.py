"""Cutting recordings into blocks of time, where there is no second group to test on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from msf.decoders.scores.metrics import Positions
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.excerpts import Excerpt
from msf.pipeline.recordings.bouts import union

BLOCKS = 20
LEAST_MARGIN_S, MARGIN_BOUTS, MOST_MARGIN_SHARE = 2.0, 2, 0.1  # in seconds, in median bouts, and of a block
CUT_MOVES_BY = 0.25  # at most, as a share of a block


def cut_into_blocks(excerpts: Sequence[Excerpt]) -> tuple[list[Excerpt], Positions, float]:
    """The pieces, each one's block, and the margin in seconds that is left out between two blocks.

    A file is cut at the same times for all its individuals, so no moment is both trained on and tested.
    """
    by_file: defaultdict[str, list[Excerpt]] = defaultdict(list)
    for excerpt in excerpts:
        by_file[excerpt.recording.fingerprint].append(excerpt)
    stretches = [
        (span, of_file)
        for of_file in by_file.values()
        for span in union(((each.truth.start_s, each.truth.end_s) for each in of_file), join_touching=False)
    ]
    block_s = sum(end_s - start_s for (start_s, end_s), _ in stretches) / BLOCKS
    bout_s = float(np.median(np.concatenate([excerpt.truth.lengths_s for excerpt in excerpts])))
    margin_s = min(max(LEAST_MARGIN_S, MARGIN_BOUTS * bout_s), MOST_MARGIN_SHARE * block_s)
    blocks = []
    for (start_s, end_s), of_file in stretches:
        truths = [excerpt.truth for excerpt in of_file]
        even_s = np.linspace(start_s, end_s, max(1, round((end_s - start_s) / block_s)) + 1)
        cuts_s = [_quiet_cut_s(truths, cut_s, CUT_MOVES_BY * block_s, margin_s) for cut_s in even_s[1:-1].tolist()]
        starts_s = [start_s, *(cut_s + margin_s / 2 for cut_s in cuts_s)]
        ends_s = [*(cut_s - margin_s / 2 for cut_s in cuts_s), end_s]
        blocks += [list(_pieces(of_file, *span)) for span in zip(starts_s, ends_s, strict=True)]
    numbers = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return [piece for block in blocks for piece in block], numbers, margin_s


def _pieces(excerpts: Sequence[Excerpt], start_s: float, end_s: float) -> Iterator[Excerpt]:
    for excerpt in excerpts:
        if (from_s := max(start_s, excerpt.truth.start_s)) < (to_s := min(end_s, excerpt.truth.end_s)):
            yield excerpt.within(from_s, to_s)


def _quiet_cut_s(truths: Sequence[Segmentation], near_s: float, reach_s: float, margin_s: float) -> float:
    """The nearest of the places whose margin touches the fewest bouts, so that hardly one lies in two blocks."""
    offsets_s = np.linspace(-reach_s, reach_s, 201)
    places_s = near_s + offsets_s[np.argsort(np.abs(offsets_s), kind="stable")]
    started = np.searchsorted(np.sort(np.concatenate([truth.starts_s for truth in truths])), places_s + margin_s / 2)
    ended = np.searchsorted(np.sort(np.concatenate([truth.ends_s for truth in truths])), places_s - margin_s / 2)
    return float(places_s[(started - ended).argmin()])
