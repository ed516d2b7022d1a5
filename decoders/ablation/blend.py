"""Choosing the model to hand over: a weighted mean of some of an ablation's configurations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch

from msf.decoders.ablation.grid import Variant
from msf.decoders.data.examples import Labels
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.selection.calibration import Calibration, calibrate
from msf.decoders.selection.evidence import improve

# The default is an even blend of the first of these that the grid has, and `ridge`.
DEFAULT_DECODERS = ("anchored", "shaped-cnn")
ADDED_SHARE = 1 / 3

HeldOutLogits = tuple[Positions, Floats]  # clips, and their logits by models that were not trained on them


@dataclass(frozen=True)
class Blend:
    """Configurations that read the same streams of one store at the same steps, with their weights."""

    parts: tuple[tuple[Variant, float], ...]

    @classmethod
    def even(cls, *variants: Variant) -> Blend:
        return cls(tuple((variant, 1 / len(variants)) for variant in variants))

    @property
    def lead(self) -> Variant:
        return self.parts[0][0]

    def with_more_of(self, variant: Variant) -> Blend:
        weights = {part: (1 - ADDED_SHARE) * weight for part, weight in self.parts}
        return Blend(tuple((weights | {variant: weights.get(variant, 0) + ADDED_SHARE}).items()))

    def logits(self, logits: Mapping[Variant, Floats]) -> Floats:
        return np.asarray(sum(weight * logits[variant] for variant, weight in self.parts), np.float32)


def default_blends(variants: Sequence[Variant]) -> list[Blend]:
    """One for each store and subset of streams that has a default decoder or `ridge`; those of most streams first."""
    firsts: dict[tuple[object, ...], dict[bool, Variant]] = {}
    for variant in variants:
        if variant.config.decoder in (*DEFAULT_DECODERS, "ridge"):
            firsts.setdefault(variant.inputs, {}).setdefault(variant.config.decoder == "ridge", variant)
    blends = [Blend.even(*(found[is_ridge] for is_ridge in sorted(found))) for found in firsts.values()]
    return sorted(blends, key=lambda blend: (-len(blend.lead.config.streams), -len(blend.parts)))


def choose_blend(
    held_out: Mapping[Variant, HeldOutLogits], labels: Labels, groups: Positions
) -> tuple[Blend, Calibration]:
    """The default blend, changed only where the held-out groups clearly favour a change.

    A grid without a default decoder starts from its lowest loss or, between equals, from its last configuration.
    """
    clips = np.unique(reduce(np.intersect1d, (positions for positions, _ in held_out.values())))
    logits = {
        variant: values[np.intersect1d(positions, clips, return_indices=True)[1]]
        for variant, (positions, values) in held_out.items()
    }
    targets = torch.from_numpy(labels.targets(clips)).float()

    def calibration_of(blend: Blend) -> Calibration:
        return calibrate(torch.from_numpy(blend.logits(logits)), targets, labels.task, groups[clips])

    defaults, alone = default_blends(list(held_out)), [Blend.even(variant) for variant in held_out]

    def changes(blend: Blend) -> Iterator[Blend]:
        yield from (*defaults, *alone)
        yield from (blend.with_more_of(variant) for variant in held_out if variant.inputs == blend.lead.inputs)

    start = defaults[0] if defaults else min(reversed(alone), key=lambda blend: calibration_of(blend).loss)
    chosen = improve(start, changes, lambda blend: calibration_of(blend).group_losses)
    return chosen, calibration_of(chosen)
