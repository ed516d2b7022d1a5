"""Putting a clip's streams, which differ in their times, on one row of steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.pipeline.features import Features


@dataclass(frozen=True, slots=True)
class Aligned:
    values: list[Tensor | None]  # (steps, dim) for each stream that the clip has
    times_s: NDArray[np.float64]


def align(streams: Sequence[Features | None], *, max_steps: int) -> Aligned:
    """The densest stream sets the steps, merged down to `max_steps`.

    A step takes the mean of each stream's features within it or, if none falls there, the nearest.
    """
    dense = max((stream.times_s for stream in streams if stream), key=len)
    steps = min(len(dense), max_steps)
    starts = np.arange(steps) * len(dense) // steps
    times_s = np.add.reduceat(dense, starts) / np.diff(starts, append=len(dense))
    edges_s = (dense[starts[1:] - 1] + dense[starts[1:]]) / 2
    return Aligned([_resample(s, times_s, edges_s) if s and len(s.values) else None for s in streams], times_s)


def _resample(stream: Features, times_s: NDArray[np.float64], edges_s: NDArray[np.float64]) -> Tensor:
    values = torch.from_numpy(stream.values)
    if np.array_equal(stream.times_s, times_s):
        return values
    bounds = np.concatenate([[0], np.searchsorted(stream.times_s, edges_s), [len(values)]])
    nearest = np.searchsorted((stream.times_s[1:] + stream.times_s[:-1]) / 2, times_s)
    counts = np.diff(bounds)
    firsts, counts = np.where(counts, bounds[:-1], nearest), counts.clip(min=1)
    offsets = np.cumsum(counts) - counts
    rows = np.repeat(firsts - offsets, counts) + np.arange(counts.sum())
    return torch.nn.functional.embedding_bag(
        torch.from_numpy(rows), values.float(), torch.from_numpy(offsets), mode="mean"
    )
