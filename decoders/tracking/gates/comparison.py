"""The results of a tracking ablation, pooled over sequences, with intervals that resample identities and seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msf.decoders.scores.intervals import GroupBootstrap, Interval
from msf.decoders.tracking.gates.model import GateConfig
from msf.decoders.tracking.metrics import TrackScores
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Floats


@dataclass(frozen=True)
class Variant:
    family: str  # "appearance" is scored on the sequences with footage, and "motion" on all
    gate: GateConfig | None  # a control has none
    tracker: TrackerSettings

    @property
    def name(self) -> str:
        if not self.gate:
            return "least squares" if self.tracker.appearance else "motion alone"
        return f"{'joint, ' * (self.gate.cue == 'joint')}{self.gate.cell}"


@dataclass(frozen=True)
class Outcome:
    variant: Variant
    seed: int
    sequence: str
    scores: TrackScores
    fold: int
    accuracy: float | None  # on episodes from the fold's sequences
    parameters: int | None


class GateComparison:
    """The first variant of a family is the one that its tables vary."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes: defaultdict[Variant, list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            self.outcomes[outcome.variant].append(outcome)
        self.pooled = {
            variant: [
                TrackScores.joined(o.scores for o in own if o.seed == seed)
                for seed in dict.fromkeys(o.seed for o in own)
            ]
            for variant, own in self.outcomes.items()
        }

    def family(self, name: str) -> list[Variant]:
        return [variant for variant in self.outcomes if variant.family == name]

    def mean(self, variant: Variant, measure: str) -> float:
        """Over seeds."""
        return float(np.mean([scores.summary()[measure] for scores in self.pooled[variant]]))

    def interval(self, variant: Variant, measure: str, minus: Variant | None = None) -> Interval:
        """The resampled identities are shared, so a difference is paired."""
        value = self.mean(variant, measure) - (self.mean(minus, measure) if minus else 0)
        resampled = self._resampled(variant, measure) - (self._resampled(minus, measure) if minus else 0)
        return self._bootstrap(variant).interval(value, resampled, (-1 if minus else 0, 1))

    def _bootstrap(self, variant: Variant) -> GroupBootstrap:
        return GroupBootstrap(np.ones(len(self.pooled[variant][0].matched)))

    def _resampled(self, variant: Variant, measure: str) -> Floats:
        seeds = self.pooled[variant]
        weights = np.concatenate(list(self._bootstrap(variant).weights()))
        shares = np.random.default_rng(list(self.pooled).index(variant)).dirichlet(np.ones(len(seeds)), len(weights))
        return np.asarray((np.column_stack([scores.weighted(weights)[measure] for scores in seeds]) * shares).sum(1))

    def result_rows(self) -> list[dict[str, Any]]:
        return [
            {"table": variant.family, "model": variant.name}
            | {name: getattr(variant.gate, name, None) for name in ("cue", "cell", "state", "n_max")}
            | {"seed": o.seed, "fold": o.fold, "sequence": o.sequence, **o.scores.summary()}
            | {"episode_accuracy": o.accuracy, "parameters": o.parameters}
            for variant, own in self.outcomes.items()
            for o in own
        ]
