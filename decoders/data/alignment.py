"""Putting a clip's streams, which differ in their times, on one row of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.pipeline.features import Features

Times = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Aligned:
    values: list[Tensor | None]  # (steps, dim) for each stream that the clip has
    times_s: Times


def align(streams: Sequence[Features | None], *, max_steps: int, is_audio: Sequence[bool] = ()) -> Aligned:
    """`is_audio` tells which streams are sound."""
    steps = steps_for(streams, max_steps=max_steps, is_audio=is_audio)
    values = [resample(torch.from_numpy(s.values), s.times_s, *steps) if s and len(s.values) else None for s in streams]
    return Aligned(values, steps[0])


def steps_for(
    streams: Sequence[Features | None], *, max_steps: int, is_audio: Sequence[bool] = ()
) -> tuple[Times, Times]:
    """The steps' times, and their edges. The densest stream sets them, merged down to `max_steps`.

    Sound follows the frames, if there are any: sound well before the first or after the last is left out.
    """
    visual = [
        stream for stream, is_sound in zip_longest(streams, is_audio) if stream and len(stream.values) and not is_sound
    ]
    dense = max((stream.times_s for stream in visual or streams if stream), key=len)
    steps = min(len(dense), max_steps)
    starts = np.arange(steps) * len(dense) // steps
    times_s = np.add.reduceat(dense, starts) / np.diff(starts, append=len(dense))
    reach_s = np.diff(times_s).mean() if visual and any(is_audio) and steps > 1 else np.inf
    inner_s = (dense[starts[1:] - 1] + dense[starts[1:]]) / 2
    return times_s, np.concatenate([[dense[0] - reach_s], inner_s, [dense[-1] + reach_s]])


def resample(values: Tensor, values_s: Times, times_s: Times, edges_s: Times) -> Tensor:
    """A step takes the mean of the values within it or, if none falls there, the nearest."""
    if np.array_equal(values_s, times_s):
        return values
    bounds = np.searchsorted(values_s, edges_s)
    nearest = np.searchsorted((values_s[1:] + values_s[:-1]) / 2, times_s)
    counts = np.diff(bounds)
    firsts, counts = np.where(counts, bounds[:-1], nearest), counts.clip(min=1)
    if counts.max(initial=1) == 1:
        return values.index_select(0, torch.from_numpy(firsts))
    offsets = np.cumsum(counts) - counts
    rows = np.repeat(firsts - offsets, counts) + np.arange(counts.sum())
    return torch.nn.functional.embedding_bag(
        torch.from_numpy(rows), values.float(), torch.from_numpy(offsets), mode="mean"
    ).to(values.dtype)
