"""An ablation's `best/`: the winner refitted, with a score that its choice has not flattered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.ablation.comparison import Comparison
from msf.decoders.config import config_digest
from msf.decoders.data.cache import open_cache
from msf.decoders.data.examples import Examples
from msf.decoders.runs.finishing import finish_run, refit_on
from msf.decoders.runs.folder import is_finished, unfinished
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run, load_run
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log


def best_run(
    folder: Path,
    comparison: Comparison,
    stores: Sequence[Examples],
    *,
    refit: bool,
    source: PathLike | None,
    device: str,
    write_report: Callable[[Path, PooledResults, Mapping[str, Any]], None],
) -> Run:
    winner, fold_winners = comparison.winner, comparison.fold_winners()
    examples, trials = stores[winner.store], comparison.trials[winner]
    positions = _refit_positions(comparison.study, everything=refit)
    key = config_digest(winner.config, refit, [trial.path.name for trial in (*trials, *fold_winners)])
    if is_finished(folder, key):
        return load_run(folder)
    with unfinished(folder, overwrite=True) as scratch:
        log.info(f"Refitting {comparison.label(winner)} on {count(len(positions), 'clip')}.")
        cache, chosen_device = (
            open_cache(examples.store, examples.labels.keys, winner.config),
            worker_resources(device).device,
        )
        cache.load(chosen_device, training_dtype(chosen_device))
        trainings = [comparison.results[trial].training for trial in trials]
        classifier = refit_on(
            positions, cache, examples.labels, winner.config, trials[0].seed, trainings, scratch / key
        )
        run = Run.of(folder, classifier, examples, key=key, seed=trials[0].seed)
        facts = {
            "train_clips": len(positions),
            "train_clips_per_second": float(np.mean([training["train_clips_per_second"] for training in trainings])),
            "parameters": trainings[0]["parameters"],
            "refit_clips": len(positions),
            "fold_winners": {trial.split.name: comparison.label(trial.variant) for trial in fold_winners},
        }
        # The folds' winners differ in their gates and streams, so only their predictions are pooled.
        pooled = [
            replace(comparison.results[trial], gates=[], scores_without=[], training={}) for trial in fold_winners
        ]
        findings = PooledResults.of(replace(comparison.study, examples=examples), winner.config, pooled, source)
        finish_run(run, findings, facts, positions)
        write_report(folder, findings, run.metrics)
    return run


def _refit_positions(study: EvaluationPlan, *, everything: bool) -> Positions:
    """All clips outside every test split that the user gave; folds are not such a split."""
    labels, splits = study.examples.labels, study.plan.splits
    positions = np.arange(len(labels.keys))
    if everything or study.plan.origin in ("groups", "fold"):
        return positions
    positions = np.setdiff1d(positions, np.concatenate([split.test for split in splits]))
    if not labels.targets(positions).any(0).all():
        log.info(
            f"The test lists together leave some class no clip, so best/ keeps out only the clips of {splits[0].name}."
        )
        return np.union1d(splits[0].train, splits[0].val)
    if len(splits) > 1:
        log.info(f"best/ is trained outside all {len(splits)} test lists; --refit trains it on every clip.")
    return positions
