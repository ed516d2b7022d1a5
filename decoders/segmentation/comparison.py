"""The rows of an ablation on recordings, and the choice of its winner on validation excerpts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from msf.decoders.ablation.grid import Variant
from msf.decoders.segmentation.catalogue import DEFAULT
from msf.decoders.segmentation.plan import RecordingPlan
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.trials import RecordingTrial, TrialResult
from msf.decoders.segmentation.validation import Validation, clear_best
from msf.pipeline.system.errors import MsfError


@dataclass(frozen=True)
class RecordingComparison:
    plans: Sequence[RecordingPlan]  # for each store; they differ only in where the features are
    results: Mapping[RecordingTrial, TrialResult | None]  # None where the loss turned NaN
    varied: Sequence[str]  # the settings with several values
    stores: Sequence[str]

    @cached_property
    def finished(self) -> dict[Variant, dict[RecordingTrial, TrialResult]]:
        """The variants of which every trial succeeded."""
        failed = {trial.variant for trial, result in self.results.items() if result is None}
        finished: dict[Variant, dict[RecordingTrial, TrialResult]] = {}
        for trial, result in self.results.items():
            if result and trial.variant not in failed:
                finished.setdefault(trial.variant, {})[trial] = result
        if not finished:
            raise MsfError("the loss of every configuration turned NaN; try a lower learning_rate.")
        return finished

    @cached_property
    def pooled(self) -> dict[Variant, RecordingResults]:
        """Each variant's test results, over all folds and seeds."""
        return {variant: self.pool(trials) for variant, trials in self.finished.items()}

    @cached_property
    def winner(self) -> Variant:
        """Chosen on all folds or, of given splits, on the first."""
        folds = self.plans[0].folds
        return self._choose(None if self.plans[0].tests_everything else folds.splits[0].name)

    @cached_property
    def fold_winners(self) -> dict[str, Variant]:
        """Each chosen without that fold's test excerpts, which validate in the other folds."""
        return {split.name: self._choose(split.name) for split in self.plans[0].folds.splits}

    @cached_property
    def chosen(self) -> RecordingResults:
        """The test results of choosing and training within each fold."""
        return self.results_of(self.fold_winners)

    def results_of(self, variants: Mapping[str, Variant]) -> RecordingResults:
        """For a variant in each of some folds, with the first seed."""
        seed = next(iter(self.results)).seed
        return self.pool(
            {
                trial: result
                for fold, variant in variants.items()
                for trial, result in self.finished[variant].items()
                if (trial.split.name, trial.seed) == (fold, seed)
            }
        )

    def validation(self, variant: Variant, fold: str | None = None) -> Validation:
        """The validation counts of one fold or of all, summed over the folds and seeds."""
        total: Validation = {}
        for trial, result in self.finished[variant].items():
            for name, (hits, bouts) in result.training.validation.items() if fold in (None, trial.split.name) else ():
                before = total.get(name, (0, 0))
                total[name] = (before[0] + hits, before[1] + bouts)
        return total

    def _choose(self, fold: str | None) -> Variant:
        """The default decoder on all streams stays, unless another is clearly better. Without it, the best wins."""
        variants = sorted(self.finished, key=lambda v: (v.config.decoder != DEFAULT, -len(v.config.streams)))
        plan = self.plans[0]
        groups = {excerpt.name: group for excerpt, group in zip(plan.excerpts, plan.groups.tolist(), strict=True)}
        validations = [self.validation(variant, fold) for variant in variants]
        return variants[clear_best(validations, groups, favour_first=variants[0].config.decoder == DEFAULT)]

    def pool(self, results: Mapping[RecordingTrial, TrialResult]) -> RecordingResults:
        excerpts = [self.plans[trial.variant.store].excerpts[at] for trial in results for at in trial.split.test]
        groups = self.plans[0].groups[np.concatenate([trial.split.test for trial in results])]
        labellings = [labelling for result in results.values() for labelling in result.labellings]
        return RecordingResults(excerpts, groups, labellings, self.plans[0].classes)

    def identity(self, variant: Variant) -> dict[str, Any]:
        config = variant.config
        named = {"store": self.stores[variant.store], "decoder": config.decoder, "streams": ",".join(config.streams)}
        return named | {setting: getattr(config, setting) for setting in self.varied}

    def label(self, variant: Variant) -> str:
        """What tells it from the others."""
        config = variant.config
        store = [self.stores[variant.store]] * (len(self.stores) > 1)
        has_fewer = len(config.streams) < max(len(other.config.streams) for other in self.finished)
        settings = [f"{setting}={getattr(config, setting)}" for setting in self.varied]
        return ", ".join([*store, config.decoder, *["+".join(config.streams)] * has_fewer, *settings])

    def result_rows(self) -> list[dict[str, Any]]:
        """The rows of results.csv: one for each trial."""
        rows = []
        for trial, result in self.results.items():
            row = self.identity(trial.variant) | {"seed": trial.seed, "fold": trial.split.name}
            if result is None:
                rows.append(row | {"status": "failed: the loss turned NaN"})
                continue
            scores = {key: value for key, value in self.pool({trial: result}).summary.items() if key != "classes"}
            facts = {key: value for key, value in result.training.facts().items() if key != "losses"}
            rows.append(row | {"status": "ok"} | scores | facts)
        return rows
