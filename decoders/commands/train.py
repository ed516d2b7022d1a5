"""`msf train-decoder`: one decoder, scored on held-out groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msf.decoders.catalogue import configure, decoder_digest
from msf.decoders.commands.recordings.train import train_on_recordings
from msf.decoders.commands.train_few import train_with_few_labels
from msf.decoders.config import Config
from msf.decoders.data.cache import open_cache
from msf.decoders.data.examples import Examples, labelled_clips
from msf.decoders.labelling.tables import read_descriptions
from msf.decoders.learning.classification import TrainingData
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.fold_result import FoldResult, score_fitted
from msf.decoders.learning.passes import sized
from msf.decoders.learning.tuning import fit, models_to_train
from msf.decoders.reports.run import write_run_report
from msf.decoders.runs.finishing import diverged, fit_on_every_clip, write_run
from msf.decoders.runs.folder import is_finished, unfinished
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run, load_run
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.splits.folds import Split
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.devices import announce_training, training_dtype
from msf.pipeline.system.errors import UsageError, check_seed
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log, progress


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
    describe: PathLike | Mapping[str, str | Sequence[str]] | None = None,
    unlabelled: bool = False,
    test_list: PathLike | None = None,
    refit: bool = False,
    keep_case: bool = False,
    source: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Run | RecordingRun:
    """Train on the store's labelled clips, score on held-out groups, and write a RUN with its report.

    `describe` gives words for each class, so that few labels or none will do. It, like `unlabelled`, also learns from
    the clips without a label.
    """
    check_seed(seed)
    opened, folder, chosen_device = Store(store), Path(output), worker_resources(device).device
    settings = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    descriptions = {} if describe is None else read_descriptions(describe)
    if has_recordings(opened):
        if unlabelled:
            raise UsageError(f"--unlabelled is for clips, and {store} holds recordings.")
        return train_on_recordings(
            opened, folder, decoder=decoder, streams=streams, seed=seed, settings=settings, manifest=manifest,
            test_list=test_list, refit=refit, keep_case=keep_case, source=source, device=device, overwrite=overwrite,
            descriptions=descriptions,
        )  # fmt: skip
    if descriptions or unlabelled:
        if settings.keys() - {"epochs"} or decoder not in (None, "ridge"):
            raise UsageError("on clips, --describe and --unlabelled train `ridge`, with no other --decoder or --set.")
        return train_with_few_labels(
            opened, folder, descriptions, streams=split_names(streams), seed=seed, manifest=manifest,
            test_list=test_list, refit=refit, keep_case=keep_case, source=source, overwrite=overwrite,
        )  # fmt: skip
    config = configure(opened, decoder, split_names(streams), settings)
    examples = Examples.of(opened, labelled_clips(opened, config.streams, manifest=manifest), keep_case=keep_case)
    if not split_names(streams):  # unlabelled clips may have further streams, of which nothing can be learned
        held = [name for name in config.streams if any(map(opened.index(name).steps, examples.labels.keys))]
        config = configure(opened, decoder, held, settings)
    config = sized(config, opened, len(examples.clips), settings)
    plan = EvaluationPlan.of(examples, test_lists=as_paths(test_list), single_run=True, needs_score=not refit)
    key = decoder_digest(config, seed, refit, plan.inputs_digest(examples, config, plan.splits))
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this run.")
        return load_run(folder)

    with unfinished(folder, overwrite=overwrite, key=key, inputs=[store, manifest, test_list]) as scratch:
        announce_training(chosen_device)
        log.info(f"Training {config.decoder} on {', '.join(config.streams)}.")
        if any(scratch.glob(f"{key}*")):
            log.info("Resuming from a checkpoint.")
        data = TrainingData(open_cache(opened, examples.labels.keys, config), examples.labels, plan.grouping.groups)
        data.cache.load(chosen_device, training_dtype(chosen_device))
        tested, folds = _test_on_each_split(data, config, seed, plan.splits, scratch / key)
        trainings, refitted = [fold.training for fold in folds], None
        if refit or not folds:
            refitted = fit_on_every_clip(data, config, seed, trainings, scratch / f"{key}-refit")
        elif len(folds) > 1:
            log.info(
                f"The score pools {len(folds)} folds. The first one's model is saved; --refit would use every clip."
            )
        results = PooledResults.of(plan, config, folds, source)
        facts = trainings[0] | {"tested_folds": len(folds)} if folds else {"train_clips": len(examples.clips)}
        run = write_run(folder, results, facts, tested=tested, refitted=refitted, key=key, seed=seed)
        write_run_report(folder, results, run.metrics)
    return run


def _test_on_each_split(
    data: TrainingData, config: Config, seed: int, splits: Sequence[Split], checkpoints: Path
) -> tuple[Classifier | None, list[FoldResult]]:
    """The first split's classifier, and the results of all."""
    epochs = config.epochs * sum(models_to_train(config, split) for split in splits)
    with progress("Training", epochs, "epochs") as advance:
        runs = fit(data, config, [(seed, split) for split in splits], checkpoints=checkpoints, on_epoch=advance)
    folds = []
    for fitted, split in zip(runs, splits, strict=True):
        if fitted.diverged:
            raise diverged(config)
        fitted.classifier.familiarity = data.familiarity(split.train_and_val)
        folds.append(score_fitted(fitted, data, split))
    return runs[0].classifier if runs else None, folds
