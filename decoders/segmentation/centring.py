"""Whether to subtract a running mean from the features, and how far it reaches.

A recording's mean is mostly its scene, which a network on few recordings learns in place of the action. But a state
that outlasts the mean's reach, such as sleep, vanishes with it. So a linear probe decides, on held-out excerpts.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from msf.decoders.models.least_squares import solve_each
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.inputs import Inputs, steps_of
from msf.decoders.segmentation.task import StepLabels

REACH_BOUTS = 3  # the mean reaches this many long bouts to either side
LONG_BOUT_QUANTILE = 0.9
LONGEST_REACH = 1024  # steps of the network
SPANS, SPAN_STEPS, FOLDS = 32, 128, 4  # where excerpts are shorter than a span, more spans make up for it
RIDGE = 1.0  # for each row, with features of unit variance


def choose_reach(inputs: Inputs, excerpts: Sequence[Excerpt], task: StepLabels) -> int:
    """The running mean's reach in steps; 0 leaves the features as they are."""
    config = inputs.config
    labels = np.concatenate([excerpt.truth.labels for excerpt in excerpts])
    lengths_s = np.concatenate([excerpt.truth.lengths_s for excerpt in excerpts])
    long_s = max((np.quantile(lengths_s[labels == c], LONG_BOUT_QUANTILE) for c in np.unique(labels)), default=0)
    reach = min(
        LONGEST_REACH * config.stride, max(config.crop_steps // 2, round(REACH_BOUTS * long_s * inputs.rate_hz))
    )
    if config.centring != "auto":
        return reach if config.centring == "on" else 0
    spans = _spans_about_bouts(excerpts, inputs.rate_hz, SPAN_STEPS * config.stride)
    if len(spans) < FOLDS:
        return 0
    targets = [_targets(excerpt, steps, inputs.rate_hz, task)[:: config.stride] for excerpt, steps in spans]
    plain, centred = (
        _held_out_gain([inputs.read(*span, reach=each)[:: config.stride] for span in spans], targets)
        for each in (0, reach)
    )
    return reach if centred > plain else 0


def _spans_about_bouts(excerpts: Sequence[Excerpt], rate_hz: float, length: int) -> list[tuple[Excerpt, range]]:
    """Spans around a sample of the bouts, ordered by group so that consecutive spans make a fold."""
    ordered = sorted(excerpts, key=lambda excerpt: excerpt.recording.group or "")
    ends = np.cumsum([len(excerpt.truth) for excerpt in ordered])
    if not ends[-1]:
        return []
    usual = np.average([min(length, len(steps_of(e, rate_hz))) for e in ordered], weights=np.diff(ends, prepend=0))
    spans = {}
    for bout in np.unique(np.linspace(0, ends[-1] - 1, round(SPANS * length / usual)).astype(int)):
        at = int(np.searchsorted(ends, bout, side="right"))
        excerpt, steps = ordered[at], steps_of(ordered[at], rate_hz)
        start = round(excerpt.truth.starts_s[bout - ends[at]] * rate_hz) - steps.start - length // 2
        span = steps[max(0, min(start, len(steps) - length)) :][:length]
        spans[at, span] = excerpt, span  # once, though several bouts share it
    return list(spans.values())


def _targets(excerpt: Excerpt, steps: range, rate_hz: float, task: StepLabels) -> Tensor:
    middles_s = (np.arange(steps.start, steps.stop + 1) + 0.5) / rate_hz
    truth = excerpt.truth.within(steps.start / rate_hz, middles_s[-1])
    return torch.from_numpy(truth.active(middles_s, task.classes)).float()


def _held_out_gain(rows: Sequence[Tensor], targets: Sequence[Tensor]) -> float:
    """The squared error that ridge regression saves over the classes' shares, in cross-validation.

    Its predictions count at their best scale. Otherwise features that say nothing would beat those that tell the
    classes apart but make the probe too sure. The rows' last column serves as the bias.
    """
    folds = [
        (torch.cat([rows[at] for at in fold]), torch.cat([targets[at] for at in fold]))
        for fold in (part.tolist() for part in np.array_split(np.arange(len(rows)), FOLDS))
    ]
    grams, moments = torch.stack([x.T @ x for x, _ in folds]), torch.stack([x.T @ y for x, y in folds])
    grams, moments = grams.sum(0) - grams, moments.sum(0) - moments
    grams.diagonal(dim1=1, dim2=2)[:, :-1] += RIDGE * grams[:, -1, -1:]
    weights = solve_each(grams, moments)
    shares = moments[:, -1] / grams[:, -1, -1:]
    said = torch.cat([x @ fitted - share for (x, _), fitted, share in zip(folds, weights, shares, strict=True)])
    true = torch.cat([y - share for (_, y), share in zip(folds, shares, strict=True)])
    return float((said * true).sum().clamp(min=0).square() / said.square().sum().clamp(min=1e-9))
