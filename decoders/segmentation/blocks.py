"""Cutting recordings into blocks of time, where there is no second group to test on."""

from collections.abc import Sequence

import numpy as np

from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.excerpts import Excerpt

BLOCKS = 20
LEAST_MARGIN_S, MARGIN_BOUTS, MOST_MARGIN_SHARE = 2.0, 2, 0.1  # in seconds, in median bouts, and of a block
CUT_MOVES_BY = 0.25  # at most, as a share of a block


def cut_into_blocks(excerpts: Sequence[Excerpt]) -> tuple[list[Excerpt], float]:
    """The blocks, and the margin in seconds that is left out between two of them."""
    block_s = sum(excerpt.truth.duration_s for excerpt in excerpts) / BLOCKS
    bout_s = float(np.median(np.concatenate([excerpt.truth.lengths_s for excerpt in excerpts])))
    margin_s = min(max(LEAST_MARGIN_S, MARGIN_BOUTS * bout_s), MOST_MARGIN_SHARE * block_s)
    blocks = []
    for excerpt in excerpts:
        truth = excerpt.truth
        even_s = np.linspace(truth.start_s, truth.end_s, max(1, round(truth.duration_s / block_s)) + 1)
        cuts_s = [_quiet_cut_s(truth, cut_s, CUT_MOVES_BY * block_s, margin_s) for cut_s in even_s[1:-1].tolist()]
        starts_s = [truth.start_s, *(cut_s + margin_s / 2 for cut_s in cuts_s)]
        ends_s = [*(cut_s - margin_s / 2 for cut_s in cuts_s), truth.end_s]
        blocks += [excerpt.within(*span) for span in zip(starts_s, ends_s, strict=True)]
    return blocks, margin_s


def _quiet_cut_s(truth: Segmentation, near_s: float, reach_s: float, margin_s: float) -> float:
    """The nearest of the places whose margin touches the fewest bouts, so that hardly one lies in two blocks."""
    offsets_s = np.linspace(-reach_s, reach_s, 201)
    places_s = near_s + offsets_s[np.argsort(np.abs(offsets_s), kind="stable")]
    started = np.searchsorted(truth.starts_s, places_s + margin_s / 2)
    ended = np.searchsorted(np.sort(truth.ends_s), places_s - margin_s / 2)
    return float(places_s[(started - ended).argmin()])
