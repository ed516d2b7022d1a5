"""From a score for each step of some recordings to their best stretches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.scores.metrics import Floats

PARTS = 8  # an example is compared in this many parts, so that their order counts
REACH_S = 15  # a hit extends at most this far from its peak
KEPT_HEIGHT = 0.5  # and as long as the score keeps this share of the peak's
BLOCK = 1024


@dataclass(frozen=True)
class Hit:
    recording: int
    start_s: float
    end_s: float
    score: float


def running_mean(values: Floats, reach: int) -> Floats:
    """The mean along the first axis, over `reach` steps to either side."""
    return np.asarray(uniform_filter1d(values, 2 * reach + 1, axis=0, mode="nearest"))


def match_in_time(rows: Tensor, lengths: Tensor, example: Tensor) -> Floats:
    """For each step, the mean cosine of the stretch that starts there with the example. `lengths` are the rows'."""
    edges = np.linspace(0, len(example), min(PARTS, len(example)) + 1).round().astype(int).tolist()
    templates = F.normalize(torch.stack([part.mean(0) for part in example.tensor_split(edges[1:-1])]))
    cosines = templates @ rows.T / lengths.clamp(min=1e-6)  # (parts, steps)
    starts = max(1, len(rows) - len(example) + 1)
    total = torch.zeros(starts)
    for part, first, stop in zip(cosines, edges, edges[1:], strict=False):
        sums = F.pad(F.pad(part, (0, max(0, len(example) - len(rows)))).cumsum(0, dtype=torch.float64), (1, 0))
        total += sums[stop : stop + starts] - sums[first : first + starts]
    return (total / len(example)).numpy()


def best_stretches(scores: Sequence[Floats], rate_hz: float, number: int, *, steps: int = 1) -> list[Hit]:
    """Best first, without overlap. A stretch has these `steps` from its peak on; one step grows to the peak's width."""
    offsets = np.cumsum([0, *map(len, scores)])
    left = np.concatenate([*scores, np.full(-offsets[-1] % BLOCK, -np.inf, np.float32)])
    by_block = left.reshape(-1, BLOCK)
    tops, reach, hits = by_block.max(1), round(REACH_S * rate_hz), list[Hit]()
    while len(hits) < number and np.isfinite(tops[block := int(tops.argmax())]):
        peak = block * BLOCK + int(by_block[block].argmax())
        recording = int(np.searchsorted(offsets, peak, side="right")) - 1
        low, high, score = int(offsets[recording]), int(offsets[recording + 1]), float(left[peak])
        if steps > 1:
            first, stop, taken = peak, peak + steps, slice(max(low, peak - steps + 1), min(high, peak + steps))
        else:
            floor = score - (1 - KEPT_HEIGHT) * abs(score)
            first = peak + 1 - _leading(left[max(low, peak - reach) : peak + 1][::-1] >= floor)
            stop = peak + _leading(left[peak : min(high, peak + reach + 1)] >= floor)
            # The slopes of a peak are no further hits.
            before, after = left[max(low, first - reach) : first + 1][::-1], left[stop - 1 : min(high, stop + reach)]
            taken = slice(first - _leading(before[1:] < before[:-1]), stop + _leading(after[1:] < after[:-1]))
        hits.append(Hit(recording, (first - low) / rate_hz, (stop - low) / rate_hz, score))
        left[taken] = -np.inf
        touched = slice(taken.start // BLOCK, taken.stop // BLOCK + 1)
        tops[touched] = by_block[touched].max(1)
    return hits


def _leading(flags: np.ndarray) -> int:
    """How many are true before the first that is not."""
    return int(np.append(flags, False).argmin())
