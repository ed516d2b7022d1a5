"""An ablation's `best/`: the winner refitted, with a score that its choice has not flattered."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from msf.decoders.ablation.comparison import Comparison
from msf.decoders.commands.train import finish_run, refit_on
from msf.decoders.data.examples import Examples
from msf.decoders.runs.pooled import Findings
from msf.decoders.runs.run import Run, is_finished, load_run, unfinished
from msf.decoders.splits.folds import Positions
from msf.decoders.splits.plan import Study, config_digest, open_cache
from msf.pipeline.cluster.resources import current_seat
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
) -> Run:
    winner, fold_winners = comparison.winner, comparison.fold_winners()
    examples, cells = stores[winner.store], comparison.cells[winner]
    positions = _refit_positions(comparison.study, everything=refit)
    key = config_digest(winner.config, refit, [cell.path(folder).name for cell in (*cells, *fold_winners)])
    if is_finished(folder, key):
        return load_run(folder)
    with unfinished(folder, overwrite=True) as scratch:
        log.info(f"Refitting {comparison.label(winner)} on {count(len(positions), 'clip')}.")
        cache, chosen_device = (
            open_cache(examples.store, examples.labels.keys, winner.config),
            current_seat(device).device,
        )
        cache.load(chosen_device, training_dtype(chosen_device))
        trainings = [comparison.results[cell].training for cell in cells]
        classifier = refit_on(positions, cache, examples.labels, winner.config, cells[0].seed, trainings, scratch / key)
        run = Run.of(folder, classifier, examples, key=key, seed=cells[0].seed)
        facts = {
            "train_clips": len(positions),
            "train_clips_per_second": float(np.mean([training["train_clips_per_second"] for training in trainings])),
            "parameters": trainings[0]["parameters"],
            "refit_clips": len(positions),
            "fold_winners": {cell.split.name: comparison.label(cell.variant) for cell in fold_winners},
        }
        # The folds' winners differ in their gates and streams, so only their predictions are pooled.
        pooled = [replace(comparison.results[cell], gates=[], scores_without=[], training={}) for cell in fold_winners]
        finish_run(
            run,
            Findings.of(replace(comparison.study, examples=examples), winner.config, pooled, source),
            facts,
            positions,
        )
    return run


def _refit_positions(study: Study, *, everything: bool) -> Positions:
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
