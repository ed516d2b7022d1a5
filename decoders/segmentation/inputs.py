"""From a recording's streams to a network's input: one row of steps, standardised and reduced."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.decoders.data.alignment import resample
from msf.decoders.data.standardise import Moments
from msf.decoders.scaling import principal_axes
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.readable import Readable, Steps
from msf.pipeline.media.chunks import steps_before
from msf.pipeline.recipes import Recipe
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.reach import late_steps

BLOCK_STEPS = 2048
SAMPLED_ROWS, SAMPLED_SPANS = 4096, 128


def step_rate_hz(recipes: Sequence[Recipe]) -> float:
    """The densest stream sets the steps. Sound follows the frames, if there are any."""
    return max(map(rate_of, [recipe for recipe in recipes if not recipe.is_audio] or recipes))


def steps_of(excerpt: Readable, rate_hz: float) -> range:
    """The steps that overlap it."""
    first = math.floor(round(excerpt.truth.start_s * rate_hz, 6))
    return range(first, max(first + 1, steps_before(excerpt.truth.end_s, rate_hz)))


def blocks(steps: range, size: int = BLOCK_STEPS) -> Iterator[range]:
    return (steps[start : start + size] for start in range(0, len(steps), size))


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


class Reduction(nn.Module):
    """Standardises a stream and, if it has more than `components` values, keeps that many principal components."""

    mean: Tensor
    scale: Tensor
    axes: Tensor

    def __init__(self, dim: int, components: int) -> None:
        super().__init__()
        self.width = min(dim, components or dim)
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("scale", torch.ones(dim))
        self.register_buffer("axes", torch.zeros(dim, self.width if self.width < dim else 0))

    def fit(self, rows: Tensor) -> None:
        moments = Moments()
        moments.add(rows)
        self.mean[:], self.scale[:] = moments.mean_and_scale()
        if self.axes.numel() and len(rows):
            rows = (rows - self.mean) * self.scale
            axes = torch.from_numpy(principal_axes(rows.numpy(), min(self.width, len(rows))))
            deviation = ((rows @ axes).square().sum() / len(rows) / self.width).sqrt()
            self.axes[:, : axes.shape[1]] = axes / deviation.clamp(min=1e-6)

    def forward(self, rows: Tensor) -> Tensor:
        rows = (rows - self.mean).mul_(self.scale)
        return rows @ self.axes if self.axes.numel() else rows


class Inputs(nn.Module):
    """A row has the streams side by side, then a 1 that tells it from the padding around an excerpt."""

    reach: Tensor  # in steps, of the running mean that is subtracted; 0 for none

    def __init__(self, config: StepConfig, recipes: Sequence[Recipe], dims: Sequence[int]) -> None:
        super().__init__()
        self.config, self.recipes, self.dims, self.rate_hz = config, list(recipes), list(dims), step_rate_hz(recipes)
        self.reductions = nn.ModuleList(
            Reduction(dim, 0 if recipe.kind == "spectrogram" else config.components)
            for recipe, dim in zip(recipes, dims, strict=True)
        )
        self.register_buffer("reach", torch.zeros((), dtype=torch.int64))
        self.widths = [reduction.width for reduction in self._reductions]

    @property
    def _reductions(self) -> list[Reduction]:
        return [reduction for reduction in self.reductions if isinstance(reduction, Reduction)]

    def fit(self, excerpts: Sequence[Excerpt]) -> None:
        """Fits the reductions on short spans that are spread evenly over the excerpts."""
        ends_s = np.cumsum([excerpt.truth.duration_s for excerpt in excerpts])
        places_s = (np.arange(SAMPLED_SPANS) + 0.5) / SAMPLED_SPANS * ends_s[-1]
        for name, dim, reduction in zip(self.config.streams, self.dims, self._reductions, strict=True):
            rows = [np.empty((0, dim), np.float16)]
            for place_s, at in zip(places_s, np.searchsorted(ends_s, places_s), strict=True):
                truth, stream = excerpts[at].truth, excerpts[at].recording.stream(name)
                middle_s = truth.end_s - (ends_s[at] - place_s)
                reach_s = min(SAMPLED_ROWS / stream.rate_hz, ends_s[-1]) / SAMPLED_SPANS / 2
                span = stream.read(max(truth.start_s, middle_s - reach_s), min(truth.end_s, middle_s + reach_s))
                rows.append(span.values.reshape(-1, dim))
            reduction.fit(torch.from_numpy(np.concatenate(rows)).float())

    def read(self, excerpt: Readable, steps: range, *, reach: int | None = None) -> Tensor:
        """(steps, width + 1) in float32. A stream that the recording lacks is 0, as is all outside the excerpt."""
        reach = int(self.reach) if reach is None else reach
        ahead, inside = 0 if self.config.causal else reach, steps_of(excerpt, self.rate_hz)
        rows, wanted = torch.zeros(len(steps), sum(self.widths) + 1), overlap(steps, inside)
        if not wanted:
            return rows
        context = overlap(range(wanted.start - reach, wanted.stop + ahead), inside)
        values = torch.cat([self._streams(excerpt, block) for block in blocks(context)])
        at = torch.arange(wanted.start, wanted.stop) - context.start
        filled = rows[wanted.start - steps.start : wanted.stop - steps.start]
        filled[:, :-1], filled[:, -1] = values[at], 1
        if reach:
            sums = F.pad(values.cumsum(0), (0, 0, 1, 0))
            firsts, stops = (at - reach).clamp(min=0), (at + ahead + 1).clamp(max=len(context))
            filled[:, :-1] -= (sums[stops] - sums[firsts]) / (stops - firsts)[:, None]
        return rows

    def _streams(self, excerpt: Readable, steps: range) -> Tensor:
        streams = map(excerpt.recording.stream, self.config.streams)
        parts = [
            self._on_steps(stream, late_steps(recipe) * self.config.causal, reduction, steps)
            if stream.steps
            else torch.zeros(len(steps), reduction.width)
            for stream, recipe, reduction in zip(streams, self.recipes, self._reductions, strict=True)
        ]
        return torch.cat(parts, dim=1)

    def _on_steps(self, stream: Steps, lag: int, reduction: Reduction, steps: range) -> Tensor:
        """A denser stream is averaged. A sparser one is interpolated or, for a causal model, held.

        It is read `lag` of its own steps late, so that a causal model sees no flow from frames yet to come.
        """
        edges_s = np.arange(steps.start, steps.stop + 1) / self.rate_hz - lag / stream.rate_hz
        times_s = (edges_s[1:] + edges_s[:-1]) / 2
        first = min(math.floor(edges_s[0] * stream.rate_hz) - 1, stream.steps - 1)
        features = stream.read_steps(first, max(0, math.ceil(edges_s[-1] * stream.rate_hz)) + 1)
        values: Tensor = reduction(torch.from_numpy(features.values).float())
        if stream.rate_hz > self.rate_hz:
            return resample(values, features.times_s, times_s, edges_s)
        places = torch.from_numpy(np.interp(times_s, features.times_s, np.arange(len(values))).round(6))
        if not self.config.causal:
            return interpolate(values, places)
        return values[places.long()] * torch.from_numpy(edges_s[1:] > features.times_s[0])[:, None]


def interpolate(rows: Tensor, places: Tensor) -> Tensor:
    """The rows at fractional `places`."""
    before = places.long()
    after = (before + 1).clamp(max=len(rows) - 1)
    return torch.lerp(rows[before], rows[after], (places - before).to(rows.dtype)[..., None])
