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
class GateVariant:
    family: str  # "appearance" is scored on the sequences with footage, and "motion" on all
    gate: GateConfig | None  # a control has none
    tracker: TrackerSettings

    @property
    def name(self) -> str:
        if not self.gate:
            return "least squares" if self.tracker.appearance else "motion alone"
        return f"{'joint, ' * (self.gate.cue == 'joint')}{self.gate.cell}"


@dataclass(frozen=True)
class SequenceResult:
    variant: GateVariant
    seed: int
    sequence: str
    scores: TrackScores
    fold: int
    accuracy: float | None  # on episodes from the fold's sequences
    parameters: int | None


class GateComparison:
    """The first variant of a family is the one that its tables vary."""

    def __init__(self, results: Sequence[SequenceResult]) -> None:
        self.results: defaultdict[GateVariant, list[SequenceResult]] = defaultdict(list)
        for result in results:
            self.results[result.variant].append(result)
        self.pooled = {
            variant: [
                TrackScores.joined(result.scores for result in results if result.seed == seed)
                for seed in dict.fromkeys(result.seed for result in results)
            ]
            for variant, results in self.results.items()
        }

    def family(self, name: str) -> list[GateVariant]:
        return [variant for variant in self.results if variant.family == name]

    def mean(self, variant: GateVariant, measure: str) -> float:
        """The measure's mean over the seeds."""
        return float(np.mean([scores.summary()[measure] for scores in self.pooled[variant]]))

    def interval(self, variant: GateVariant, measure: str, minus: GateVariant | None = None) -> Interval:
        """The resampled identities are shared, so a difference is paired."""
        value = self.mean(variant, measure) - (self.mean(minus, measure) if minus else 0)
        resampled = self._resampled(variant, measure) - (self._resampled(minus, measure) if minus else 0)
        return self.bootstrap(variant).interval(value, resampled, (-1 if minus else 0, 1))

    def bootstrap(self, variant: GateVariant) -> GroupBootstrap:
        """A group is a true identity, which weighs as much as it has boxes."""
        return GroupBootstrap(self.pooled[variant][0].true_boxes)

    def _resampled(self, variant: GateVariant, measure: str) -> Floats:
        seeds = self.pooled[variant]
        weights = np.concatenate(list(self.bootstrap(variant).weights()))
        shares = np.random.default_rng(list(self.pooled).index(variant)).dirichlet(np.ones(len(seeds)), len(weights))
        return np.asarray((np.column_stack([scores.weighted(weights)[measure] for scores in seeds]) * shares).sum(1))

    def result_rows(self) -> list[dict[str, Any]]:
        return [
            {"table": variant.family, "model": variant.name}
            | {name: getattr(variant.gate, name, None) for name in ("cue", "cell", "state", "n_max")}
            | {"seed": result.seed, "fold": result.fold, "sequence": result.sequence, **result.scores.summary()}
            | {"episode_accuracy": result.accuracy, "parameters": result.parameters}
            for variant, results in self.results.items()
            for result in results
        ]
