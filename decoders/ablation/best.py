"""An ablation's `best/`: the model that is handed over, with a score that its choice has not flattered."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.ablation.blend import Blend, default_blends
from msf.decoders.ablation.comparison import Comparison
from msf.decoders.ablation.grid import Variant
from msf.decoders.catalogue import decoder_digest
from msf.decoders.data.cache import open_cache
from msf.decoders.data.examples import Examples
from msf.decoders.learning.classification import TrainingData
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.fold_result import FoldResult, score_classifier
from msf.decoders.models.ensemble import combine
from msf.decoders.runs.finishing import fit_on_every_clip, write_run
from msf.decoders.runs.folder import UNFINISHED
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.log import count, log


class BestRun:
    """With folds, or with `refit`, it is trained on every clip and carries the pooled score of the folds' choices.

    With a given test split or lists it is the first split's own model, with its score on that split.
    """

    def __init__(
        self,
        plan: EvaluationPlan,
        comparison: Comparison | None,
        variants: Sequence[Variant],
        stores: Sequence[Examples],
        *,
        refit: bool,
    ) -> None:
        self.comparison, self.stores = comparison, stores
        self._opened: dict[tuple[object, ...], TrainingData] = {}
        are_folds = plan.folds.origin in ("groups", "fold")
        self.is_refitted = refit or are_folds
        if comparison is None:
            self.blend, self.temperature = next(iter(default_blends(variants)), Blend.even(variants[-1])), 1.0
        elif are_folds:
            self.blend, self.temperature = comparison.blend_for_every_clip()
        else:
            self.blend, self.temperature = comparison.choices[0].blend, comparison.choices[0].temperature
        splits = plan.splits if self.is_refitted else plan.splits[:1]
        folds = replace(plan.folds, splits=splits)
        self.plan = replace(plan, examples=stores[self.blend.lead.store], folds=folds)

    def key(self, seed: int) -> str:
        """A hash of all that it depends on."""
        config, trials = self.blend.lead.config, self.comparison.results if self.comparison else ()
        inputs = self.plan.inputs_digest(self.plan.examples, config, self.plan.splits)
        return decoder_digest(config, seed, self.is_refitted, inputs, [trial.path.name for trial in trials])

    def write(self, folder: Path, *, seed: int, device: str) -> tuple[Run, PooledResults]:
        comparison, config, key = self.comparison, self.blend.lead.config, self.key(seed)
        tested, folds = None, []
        facts: dict[str, Any] = {"train_clips": len(self.plan.examples.clips)}
        if comparison:
            tested, first = self._first_split_model(comparison)
            folds = [first] if len(self.plan.splits) == 1 else self._with_familiarity(comparison)
            trainings = [result.training for result in comparison.trials_of(self.blend.lead).values()]
            facts |= {
                "train_clips_per_second": float(np.mean([t["train_clips_per_second"] for t in trainings])),
                "fold_winners": {
                    split.name: comparison.describe(choice.blend)
                    for split, choice in zip(self.plan.splits, comparison.choices, strict=False)
                },
            } | ({} if self.is_refitted else {"train_clips": trainings[0]["train_clips"]})
        refitted = self._refit(folder / UNFINISHED / key, seed, device) if self.is_refitted else None
        tested_on = self.stores[(comparison.choices[0].blend if comparison else self.blend).lead.store]
        results = PooledResults.of(self.plan, config, folds)
        run = write_run(
            folder, results, facts, tested=tested, tested_on=tested_on, refitted=refitted, key=key, seed=seed
        )
        return run, results

    def _data(self, variant: Variant) -> TrainingData:
        config, examples = variant.config, self.stores[variant.store]
        if (key := (*variant.inputs, config.augment)) not in self._opened:
            cache = open_cache(examples.store, examples.labels.keys, config)
            self._opened[key] = TrainingData(cache, examples.labels, self.plan.grouping.groups)
        return self._opened[key]

    def _first_split_model(self, comparison: Comparison) -> tuple[Classifier, FoldResult]:
        choice, split = comparison.choices[0], self.plan.splits[0]
        data = self._data(choice.blend.lead)
        parts = [next(iter(comparison.trials_of(variant))).classifier(data) for variant, _ in choice.blend.parts]
        classifier = _blended(parts, choice.blend, choice.temperature)
        classifier.familiarity = data.familiarity(split.train_and_val)
        return classifier, score_classifier(classifier, data.cache, data.labels, split.test)

    def _with_familiarity(self, comparison: Comparison) -> list[FoldResult]:
        results = []
        for split, choice in zip(self.plan.splits, comparison.choices, strict=True):
            data = self._data(choice.blend.lead)
            familiarity = data.familiarity(split.train_and_val)
            summaries = [data.summaries.of(position) for position in split.test.tolist()]
            found = familiarity.of_summaries(summaries) if familiarity else choice.result.familiarity
            results.append(replace(choice.result, familiarity=found))
        return results

    def _refit(self, checkpoints: Path, seed: int, device: str) -> Classifier:
        names = " + ".join(variant.config.decoder for variant, _ in self.blend.parts)
        log.info(f"Training best/, {names}, on all {count(len(self.plan.examples.clips), 'clip')}.")
        parts, chosen_device = [], worker_resources(device).device
        for number, (variant, _) in enumerate(self.blend.parts):
            results = self.comparison.finished[variant].values() if self.comparison else ()
            data = replace(self._data(variant), shared_fits=checkpoints)
            data.cache.load(chosen_device, training_dtype(chosen_device))
            trainings = [result.training for result in results]
            parts.append(fit_on_every_clip(data, variant.config, seed, trainings, checkpoints / str(number)))
        return _blended(parts, self.blend, self.temperature)


def _blended(parts: Sequence[Classifier], blend: Blend, temperature: float) -> Classifier:
    decoder = combine([part.decoder for part in parts], [weight for _, weight in blend.parts])
    return replace(parts[0], decoder=decoder, temperature=temperature)
