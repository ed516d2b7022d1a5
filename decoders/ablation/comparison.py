"""An ablation's finished trials, compared with each other and with the blend that is chosen in each fold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from msf.decoders.ablation.blend import Blend, choose_blend
from msf.decoders.ablation.grid import Variant
from msf.decoders.ablation.trials import Trial
from msf.decoders.config import SETTINGS
from msf.decoders.learning.fold_result import FoldResult
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.scores.intervals import Interval
from msf.decoders.scores.metrics import Floats
from msf.decoders.splits.folds import Split
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import count, log


@dataclass(frozen=True)
class Row:
    """One configuration. Its scores pool the folds' test clips, and are means over the seeds."""

    variant: Variant
    label: str
    results: list[FoldResult]
    score: Interval
    resampled: Floats
    spread: float  # the standard deviation over the folds and seeds
    difference: Interval  # to the chosen blends
    metrics: dict[str, float]

    @property
    def verdict(self) -> str:
        return self.difference.verdict


@dataclass(frozen=True)
class Choice:
    """The blend that one fold's training groups chose, and how it did on the fold's test clips."""

    blend: Blend
    temperature: float
    result: FoldResult


class Comparison:
    def __init__(
        self,
        plan: EvaluationPlan,
        results: Mapping[Trial, FoldResult | None],
        varied: Sequence[str],
        stores: Sequence[str],
    ) -> None:
        self.plan, self.results, self.stores = plan, results, stores
        self.varied = [name for name in SETTINGS if name in varied]
        self.seeds = list(dict.fromkeys(trial.seed for trial in results))
        self.all_streams = {name for trial in results for name in trial.variant.config.streams}
        by_variant: defaultdict[Variant, dict[Trial, FoldResult | None]] = defaultdict(dict)
        for trial, result in results.items():
            by_variant[trial.variant][trial] = result
        # A configuration with a failed trial is left out: its score on the other folds would not be comparable.
        self.finished: dict[Variant, dict[Trial, FoldResult]] = {}
        for variant, trials in by_variant.items():
            if failed := sum(result is None for result in trials.values()):
                log.warning(f"{self.label(variant)} is not compared: the loss turned NaN in {count(failed, 'trial')}.")
            else:
                self.finished[variant] = {trial: result for trial, result in trials.items() if result}
        if not self.finished:
            raise MsfError("the loss turned NaN in every configuration; try a lower learning_rate.")
        self.choices = [self._choose(split) for split in plan.splits]
        self.chosen = PooledResults.of(plan, self.choices[0].blend.lead.config, [c.result for c in self.choices])
        self.rows = [self._row(variant) for variant in self.finished]

    def label(self, variant: Variant) -> str:
        """It names the streams only if they are not all."""
        config = variant.config
        store = [self.stores[variant.store]] if len(self.stores) > 1 else []
        streams = [f"({'+'.join(config.streams)})"] if set(config.streams) != self.all_streams else []
        return " ".join(
            [*store, config.decoder, *streams, *(f"{name}={getattr(config, name)}" for name in self.varied)]
        )

    def describe(self, blend: Blend) -> str:
        if len(blend.parts) == 1:
            return self.label(blend.lead)
        return " + ".join(f"{weight:.2f} {self.label(variant)}" for variant, weight in blend.parts)

    def trials_of(self, variant: Variant, seed: int | None = None) -> dict[Trial, FoldResult]:
        """One for each split, with this seed or the first."""
        wanted = self.seeds[0] if seed is None else seed
        return {trial: result for trial, result in self.finished[variant].items() if trial.seed == wanted}

    def pooled(self, variant: Variant, seed: int | None = None) -> PooledResults:
        return PooledResults.of(self.plan, variant.config, list(self.trials_of(variant, seed).values()))

    def blend_for_every_clip(self) -> tuple[Blend, float]:
        """The blend and the temperature that all folds' test clips choose. No score may be taken from those."""
        pooled = {variant: self.pooled(variant) for variant in self.finished}
        held_out = {v: (p.test, np.concatenate([fold.logits for fold in p.folds])) for v, p in pooled.items()}
        blend, calibration = choose_blend(held_out, self.plan.examples.labels, self.plan.grouping.groups)
        return blend, calibration.temperature

    def store_differences(self) -> list[tuple[Row, Row, Interval]]:
        """Each row of a later store, its twin in the first store, and their difference."""
        keys = [self.label(replace(row.variant, store=0)) for row in self.rows]
        first = {key: row for key, row in zip(keys, self.rows, strict=True) if not row.variant.store}
        return [
            (row, twin, self._difference(row.score.value - twin.score.value, row.resampled - twin.resampled))
            for key, row in zip(keys, self.rows, strict=True)
            if row.variant.store and (twin := first.get(key))
        ]

    def result_rows(self) -> list[dict[str, Any]]:
        """A row for each trial."""
        facts = ("parameters", "parameters_without_projections", "val_score", "best_epoch", "train_clips", "test_clips")
        labels = self.plan.examples.labels
        return [
            {
                "store": self.stores[trial.variant.store],
                "decoder": trial.variant.config.decoder,
                "streams": ",".join(trial.variant.config.streams),
                **{name: getattr(trial.variant.config, name) for name in self.varied},
                "seed": trial.seed,
                "fold": trial.split.name,
                **(labels.task.metrics(result.probabilities, labels.targets(result.test)) if result else {}),
                **{name: result.training[name] if result else None for name in facts},
                "status": "ok" if result else "failed: the loss turned NaN",
            }
            for trial, result in self.results.items()
        ]

    def _choose(self, split: Split) -> Choice:
        labels = self.plan.examples.labels
        results = {v: r for v in self.finished for trial, r in self.trials_of(v).items() if trial.split is split}
        held_out = {variant: (result.val, result.val_logits) for variant, result in results.items()}
        blend, calibration = choose_blend(held_out, labels, self.plan.grouping.groups)
        logits = blend.logits({variant: result.logits for variant, result in results.items()})
        probabilities = labels.task.probabilities(torch.from_numpy(logits) / calibration.temperature).numpy()
        score = labels.task.score(probabilities, labels.targets(split.test))
        result = FoldResult(split.test, logits, probabilities, np.ones(len(logits)), score)
        return Choice(blend, calibration.temperature, result)

    def _row(self, variant: Variant) -> Row:
        by_seed, results = [self.pooled(variant, seed) for seed in self.seeds], list(self.finished[variant].values())
        score, resampled = float(np.mean([p.score for p in by_seed])), np.mean([p.resampled for p in by_seed], 0)
        metrics = [pooled.task.metrics(pooled.probabilities, pooled.targets) for pooled in by_seed]
        return Row(
            variant,
            self.label(variant),
            results,
            self.chosen.bootstrap.interval(score, resampled),
            resampled,
            float(np.std([result.score for result in results], ddof=min(1, len(results) - 1))),
            self._difference(score - self.chosen.score, resampled - self.chosen.resampled),
            {name: float(np.mean([of_seed[name] for of_seed in metrics])) for name in metrics[0]},
        )

    def _difference(self, value: float, resampled: Floats) -> Interval:
        return self.chosen.bootstrap.interval(value, resampled, (-1, 1))
