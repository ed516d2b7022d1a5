"""Choices that are made on validation excerpts: the usual one stays unless another is clearly better."""

from collections.abc import Mapping, Sequence

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.scores.segments import HEADLINE_IOU, Matches
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.online import ONLINE_WEIGHT
from msf.decoders.segmentation.segmenter import Segmenter
from msf.decoders.selection.evidence import improve
from msf.pipeline.recordings.rates import STEPS_PER_EVENT

EVIDENCE_WEIGHTS = (0.5, 0.2, 2.0)  # the usual one first
VALIDATED_STEPS = 10_000  # of the network

# By excerpt: the bouts that were matched, and all bouts, counting both the true and the found ones.
Validation = dict[str, tuple[int, int]]


def validation_f1(validation: Validation) -> float | None:
    matched, bouts = np.reshape(list(validation.values()), (-1, 2)).sum(0)
    return float(matched / bouts) if bouts else None


def clear_best(validations: Sequence[Validation], groups: Mapping[str, int] | None, *, favour_first: bool) -> int:
    """The one with the best segment F1 on the excerpts that all have. If the first is favoured, a rival must be
    clearly better, by group or else by excerpt."""
    names = [name for name in validations[0] if all(name in validation for validation in validations)]
    if not names:
        return 0
    units = np.unique([groups[name] for name in names] if groups else names, return_inverse=True)[1]

    def losses(position: int) -> Floats:
        """Each unit's unmatched bouts, scaled so that their mean is one minus the segment F1."""
        matched, bouts = np.array([validations[position][name] for name in names]).T
        return np.asarray(np.bincount(units, bouts - matched) * (units.max() + 1) / max(bouts.sum(), 1))

    everyone = range(len(validations))
    if favour_first:
        return improve(0, lambda _: everyone, losses, rounds=1)
    return min(everyone, key=lambda position: losses(position).mean())


def evidence_weights(config: StepConfig, excerpts: Sequence[Excerpt], label_s: float) -> list[float]:
    """The weights to choose among. Where a bout has few labels each counts for more, or the priors would erase it."""
    if config.decoding == "argmax":
        return [0.0]
    if config.causal:
        return [ONLINE_WEIGHT, 0.0]
    lengths_s = np.concatenate([excerpt.truth.lengths_s for excerpt in excerpts])
    labels = np.clip(np.median(lengths_s) / label_s, 1, STEPS_PER_EVENT) if len(lengths_s) else STEPS_PER_EVENT
    return [weight * STEPS_PER_EVENT / float(labels) for weight in EVIDENCE_WEIGHTS]


def choose_decoding(
    segmenter: Segmenter, excerpts: Sequence[Excerpt], held_out: Sequence[Positions]
) -> tuple[float, Validation]:
    """The evidence weight, and the result with it. An excerpt is labelled by the members that did not learn from it."""
    config = segmenter.config
    weights = evidence_weights(config, excerpts, segmenter.label_s)
    validations: list[Validation] = [{} for _ in weights]
    members_of: dict[int, list[int]] = {}
    for member, positions in enumerate(held_out):
        for at in positions.tolist():
            members_of.setdefault(at, []).append(member)
    most_s = VALIDATED_STEPS * config.stride / segmenter.inputs.rate_hz
    first_s = sum(excerpts[at].truth.duration_s for at in held_out[0])  # the same for any number of members
    for at, members in members_of.items():
        excerpt = _busiest_part(excerpts[at], most_s / max(first_s, most_s))
        for validation, found in zip(validations, segmenter.label_each_way(excerpt, weights, members), strict=True):
            hits = len(Matches.of(excerpt.truth, found).at_least(HEADLINE_IOU).ious)
            validation[excerpts[at].name] = (2 * hits, len(excerpt.truth) + len(found))
    best = clear_best(validations, None, favour_first=True)
    return weights[best], validations[best]


def _busiest_part(excerpt: Excerpt, share: float) -> Excerpt:
    """The part of the excerpt, this share of its length, in which most bouts start."""
    if share == 1:
        return excerpt
    truth, length_s = excerpt.truth, share * excerpt.truth.duration_s
    starts_s = np.linspace(truth.start_s, truth.end_s - length_s, 64)
    counts = np.searchsorted(truth.starts_s, starts_s + length_s) - np.searchsorted(truth.starts_s, starts_s)
    start_s = float(starts_s[counts.argmax()])
    return excerpt.within(start_s, start_s + length_s)
