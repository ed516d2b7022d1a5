"""`msf train-decoder`: one decoder on one split."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.catalogue import configure
from msf.decoders.config import Config
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Examples, Labels, labelled_clips
from msf.decoders.learning.classification import Assignment, Fitted, fit
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.fold_result import score_fitted
from msf.decoders.runs.pooled import Findings
from msf.decoders.runs.run import CONFIG_FILE, SEEN_FILE, Run, is_finished, load_run, unfinished
from msf.decoders.splits.folds import Positions
from msf.decoders.splits.plan import Study, config_digest, open_cache
from msf.pipeline.cluster.resources import current_seat
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.errors import MsfError, check_seed
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import count, log, progress


@command
def train_decoder(
    store: PathLike,
    output: PathLike,
    *,
    decoder: str | None = None,
    streams: str | Sequence[str] | None = None,
    seed: int = 0,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    manifest: PathLike | None = None,
    test_list: PathLike | None = None,
    refit: bool = False,
    keep_case: bool = False,
    source: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Run:
    """Train on the store's labelled clips, score on held-out groups, and write a RUN with its report."""
    check_seed(seed)
    opened, folder, chosen_device = Store(store), Path(output), current_seat(device).device
    config = configure(
        opened, decoder, split_names(streams), {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    )
    examples = Examples.of(opened, labelled_clips(opened, config.streams, manifest=manifest), keep_case=keep_case)
    study = Study.of(examples, config.streams, test_lists=as_paths(test_list), first_only=True)
    labels, (split,) = examples.labels, study.plan.splits
    key = config_digest(config, seed, refit, study.inputs_digest(examples, config, split))
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this run.")
        return load_run(folder)

    with unfinished(folder, overwrite=overwrite) as scratch:
        log.info(f"Training {config.decoder} on {', '.join(config.streams)} with {count(len(split.train), 'clip')}.")
        cache = open_cache(opened, labels.keys, config)
        cache.load(chosen_device, training_dtype(chosen_device))
        fitted = _fit_one(cache, labels, config, Assignment(seed, split.train, split.val), scratch / key)
        scored = score_fitted(fitted, cache, labels, split)
        classifier, seen = fitted.classifier, np.union1d(split.train, split.val)
        if refit:
            seen = np.arange(len(labels.keys))
            classifier = refit_on(seen, cache, labels, config, seed, [scored.training], scratch / f"{key}-refit")
        run = Run.of(folder, classifier, examples, key=key, seed=seed)
        facts = scored.training | {"refit_clips": len(labels.keys) if refit else None}
        finish_run(run, Findings.of(study, config, [scored], source), facts, seen)
    return run


def refit_on(
    positions: Positions,
    cache: Cache,
    labels: Labels,
    config: Config,
    seed: int,
    trainings: Sequence[Mapping[str, Any]],
    checkpoints: Path,
) -> Classifier:
    """Train with no validation clips, for the epochs and with the temperature that earlier trainings found."""
    epochs = round(float(np.median([training["best_epoch"] for training in trainings])))
    classifier = _fit_one(
        cache, labels, config, Assignment(seed, positions, positions[:0], epochs), checkpoints
    ).classifier
    classifier.temperature = float(np.median([training["temperature"] for training in trainings]))
    return classifier


def finish_run(run: Run, findings: Findings, facts: Mapping[str, Any], seen: Positions) -> None:
    from msf.decoders.reports.run import write_run_report

    (run.path / CONFIG_FILE).unlink(missing_ok=True)
    assert findings.study
    ids = [clip.id for clip in findings.examples.clips]
    splits = {
        split.name: {side: [ids[at] for at in getattr(split, side).tolist()] for side in ("train", "val", "test")}
        for split in findings.study.plan.splits
    }
    write_json(run.path / "splits.json", splits)
    clips = [findings.examples.clips[at] for at in seen.tolist()]
    groups = sorted({group for clip in clips if (group := clip.clip.named_group)})
    key_of = dict(zip(ids, findings.examples.labels.keys, strict=True))
    write_json(run.path / SEEN_FILE, {"keys": [c.key for c in clips], "groups": groups, "key_of": key_of}, indent=None)
    metrics = findings.write(run.path, {"decoder": run.config.decoder, "streams": run.config.streams, **facts})
    write_run_report(run.path, findings, metrics)
    run.save()


def _fit_one(cache: Cache, labels: Labels, config: Config, assignment: Assignment, checkpoints: Path) -> Fitted:
    if checkpoints.exists():
        log.info("Resuming from a checkpoint.")
    most = assignment.epoch or config.epochs * (2 if config.retrain else 1)
    with progress("Training", most, "epochs") as advance:
        (fitted,) = fit(cache, labels, config, [assignment], checkpoints=checkpoints, on_epoch=advance)
    if fitted.diverged:
        raise MsfError(f"the loss of {config.decoder} turned NaN; try a lower learning_rate.")
    return fitted
