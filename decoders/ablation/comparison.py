"""An ablation's finished trials, compared: means, spreads, paired intervals, and the winner."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msf.decoders.ablation.grid import Variant
from msf.decoders.ablation.trials import Trial
from msf.decoders.config import SETTINGS
from msf.decoders.learning.fold_result import FoldResult, resample_scores
from msf.decoders.scores.intervals import Interval
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.system.errors import MsfError


@dataclass(frozen=True)
class Row:
    """One configuration, over its folds and seeds."""

    variant: Variant
    label: str
    trials: list[FoldResult]
    score: Interval
    spread: float  # the standard deviation over the trials
    difference: Interval  # to the winner
    metrics: dict[str, float]

    @property
    def verdict(self) -> str:
        return "within noise" if self.difference.spans_zero else "worse" if self.difference.value < 0 else "better"


class Comparison:
    def __init__(
        self, study: EvaluationPlan, results: Mapping[Trial, FoldResult], varied: Sequence[str], stores: Sequence[str]
    ) -> None:
        self.study, self.results, self.stores = study, results, stores
        self.varied = [name for name in SETTINGS if name in varied]
        labels = study.examples.labels
        self.trials: defaultdict[Variant, list[Trial]] = defaultdict(list)
        for trial in results:
            self.trials[trial.variant].append(trial)
        trained = {
            v: [results[c] for c in trials if "failure" not in results[c].training] for v, trials in self.trials.items()
        }
        self.whole = [variant for variant, own in trained.items() if len(own) == len(self.trials[variant])]
        self.failures = {
            self.label(v): len(self.trials[v]) - len(own) for v, own in trained.items() if v not in self.whole
        }
        if not self.whole:
            raise MsfError("the loss turned NaN in every configuration; try a lower learning_rate.")
        self.winner = self._best_by_validation(self.trials)

        # A configuration with failed trials is listed apart: its mean over the rest would not be comparable.
        own = [trained[variant] for variant in self.whole]
        bootstrap, resampled = resample_scores(own, labels, study.grouping.groups, labels.task)
        means = [float(np.mean([trial.score for trial in trials])) for trials in own]
        best = self.whole.index(self.winner)
        self.rows = []
        for variant, trials, mean, samples in zip(self.whole, own, means, resampled, strict=True):
            summaries = [self._summary(trial) for trial in trials]
            self.rows.append(
                Row(
                    variant,
                    self.label(variant),
                    trials,
                    bootstrap.interval(mean, samples),
                    float(np.std([trial.score for trial in trials], ddof=min(1, len(trials) - 1))),
                    bootstrap.interval(mean - means[best], samples - resampled[best], (-1, 1)),
                    {name: float(np.mean([summary[name] for summary in summaries])) for name in summaries[0]},
                )
            )

    def label(self, variant: Variant) -> str:
        store = [self.stores[variant.store]] if len(self.stores) > 1 else []
        settings = [f"{name}={getattr(variant.config, name)}" for name in self.varied]
        return " ".join([*store, variant.config.decoder, f"({'+'.join(variant.config.streams)})", *settings])

    def first_seed_trials(self, variant: Variant) -> list[Trial]:
        return [trial for trial in self.trials[variant] if trial.seed == self.trials[variant][0].seed]

    @property
    def gated_rows(self) -> list[Row]:
        """Those whose gate chooses among streams."""
        return [row for row in self.rows if len(row.trials[0].training.get("stream_use", ())) > 1]

    def best_gated(self) -> Variant:
        """The best of the gated rows, or the winner if there is none."""
        gated = [row.variant for row in self.gated_rows]
        return self._best_by_validation({variant: self.trials[variant] for variant in gated}) if gated else self.winner

    def fold_winners(self) -> list[Trial]:
        """For each fold, the trial that its own validation groups prefer. No test clip has a say."""
        winners = []
        for split in self.study.plan.splits:
            variant = self._best_by_validation(
                {v: [c for c in trials if c.split is split] for v, trials in self.trials.items()}
            )
            winners += [trial for trial in self.first_seed_trials(variant) if trial.split is split]
        return winners

    def result_rows(self) -> list[dict[str, Any]]:
        """A row for each trained model."""
        facts = ("parameters", "parameters_without_projections", "val_score", "best_epoch", "train_clips", "test_clips")
        return [
            {
                "store": self.stores[trial.variant.store],
                "decoder": trial.variant.config.decoder,
                "streams": ",".join(trial.variant.config.streams),
                **{name: getattr(trial.variant.config, name) for name in self.varied},
                "seed": trial.seed,
                "fold": trial.split.name,
                **({} if "failure" in scored.training else self._summary(scored)),
                **{name: scored.training.get(name) for name in facts},
                "status": f"failed: {scored.training['failure']}" if "failure" in scored.training else "ok",
            }
            for trial, scored in self.results.items()
        ]

    def _summary(self, scored: FoldResult) -> dict[str, float]:
        labels = self.study.examples.labels
        return labels.task.metrics(scored.probabilities, labels.targets(scored.test))

    def _best_by_validation(self, trials: Mapping[Variant, Sequence[Trial]]) -> Variant:
        """The best mean validation score; between equals, the lower validation loss."""

        def merit(variant: Variant) -> tuple[float, float]:
            trainings = [self.results[trial].training for trial in trials[variant]]
            mean_score = float(np.mean([training["val_score"] or 0 for training in trainings]))
            return round(mean_score, 9), -float(np.mean([training["val_loss"] for training in trainings]))

        # With no validation clips at all, the last: in the default grid that is the default decoder.
        return max((variant for variant in reversed(self.whole) if variant in trials), key=merit)
