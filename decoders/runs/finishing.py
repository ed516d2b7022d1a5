"""Training the weights that a run keeps, and writing the run's files."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.config import Config
from msf.decoders.data.examples import Examples
from msf.decoders.learning.classification import Assignment, TrainingData, train_models
from msf.decoders.learning.classifier import Classifier
from msf.decoders.models.ensemble import parts_of
from msf.decoders.runs.folder import CONFIG_FILE
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import HELD_OUT, Run
from msf.decoders.runs.seen import write_seen
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.store.store import StoredClip
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import write_json
from msf.pipeline.system.log import progress


def fit_on_every_clip(
    data: TrainingData, config: Config, seed: int, trainings: Sequence[Mapping[str, Any]], checkpoints: Path
) -> Classifier:
    """A classifier trained on every clip, with the median epoch, mix and temperature of any earlier `trainings`."""

    def median(name: str, default: float) -> float:
        return float(np.median([training[name] for training in trainings])) if trainings else default

    everything, epoch = np.arange(len(data.groups)), round(median("best_epoch", config.epochs))
    config = replace(config, skip=median("skip", config.skip))
    with progress("Training", epoch, "epochs") as advance:
        assignment = Assignment(seed, everything, everything[:0], epoch)
        (model,) = train_models(data, config, [assignment], checkpoints=checkpoints, on_epoch=advance)
    if model.diverged:
        raise diverged(config)
    classifier = Classifier.restore(config, data.cache.dims, len(data.labels.classes), model.state, data.labels.task)
    classifier.temperature = median("temperature", 1)
    classifier.familiarity = data.familiarity(everything)
    return classifier


def diverged(config: Config) -> MsfError:
    return MsfError(f"the loss of {config.decoder} turned NaN; try a lower learning_rate.")


def write_run(
    folder: Path,
    results: PooledResults,
    facts: Mapping[str, Any],
    *,
    tested: Classifier | None,
    tested_on: Examples | None = None,
    refitted: Classifier | None,
    key: str,
    seed: int,
    unlabelled: Sequence[StoredClip] = (),
) -> Run:
    """All of a run but its report. `tested` is the first split's model, and `refitted` one trained on every clip.

    `tested_on` are the same clips in another store, if the first split's model reads that. `unlabelled` clips,
    if it has learned from any, only tell how long a clip is.
    """
    assert results.plan
    plan, classifier = results.plan, refitted or tested
    assert classifier
    everything = np.arange(len(plan.examples.clips))
    (folder / CONFIG_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder / HELD_OUT, ignore_errors=True)
    keys = [*plan.examples.labels.keys, *(clip.key or "" for clip in unlabelled)]
    run = Run.of(
        folder, classifier, replace(plan.examples, labels=replace(plan.examples.labels, keys=keys)), key=key, seed=seed
    )
    parts = parts_of(classifier.decoder)
    about = {
        "decoder": run.config.decoder,
        "streams": run.config.streams,
        "ensemble": [{"decoder": part.config.decoder, "weight": weight} for part, weight in parts],
        "parameters": sum(part.count_parameters() for part, _ in parts),
        "refit_clips": len(everything) if refitted else None,
    }
    results.write(folder, {**facts, **about})
    if refitted and tested:
        held_out_plan = replace(plan, examples=tested_on or plan.examples)
        held_out = Run.of(folder / HELD_OUT, tested, held_out_plan.examples, key=key, seed=seed)
        _save(held_out, held_out_plan, plan.splits[0].train_and_val)
    _save(run, plan, everything if refitted else plan.splits[0].train_and_val)
    return run


def _save(run: Run, plan: EvaluationPlan, trained_on: Positions) -> None:
    examples = plan.examples
    ids = [clip.id for clip in examples.clips]
    splits = {
        split.name: {side: [ids[at] for at in getattr(split, side).tolist()] for side in ("train", "val", "test")}
        for split in plan.splits
    }
    write_json(run.path / "splits.json", splits)
    write_seen(run.path, examples, run.config.streams, plan.grouping.groups, trained_on)
    run.save()
