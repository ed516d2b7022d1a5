"""`msf train-decoder`: one decoder on one split."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.catalogue import configure
from msf.decoders.commands.recordings.train import train_on_recordings
from msf.decoders.config import config_digest
from msf.decoders.data.cache import open_cache
from msf.decoders.data.examples import Examples, labelled_clips
from msf.decoders.learning.classification import Assignment
from msf.decoders.learning.fold_result import score_fitted
from msf.decoders.reports.run import write_run_report
from msf.decoders.runs.finishing import finish_run, fit_with_progress, refit_on
from msf.decoders.runs.folder import is_finished, unfinished
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run, load_run
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.errors import check_seed
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log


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
) -> Run | RecordingRun:
    """Train on the store's labelled clips, score on held-out groups, and write a RUN with its report."""
    check_seed(seed)
    opened, folder, chosen_device = Store(store), Path(output), worker_resources(device).device
    settings = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    if has_recordings(opened):
        return train_on_recordings(
            opened, folder, decoder=decoder, streams=streams, seed=seed, settings=settings, manifest=manifest,
            test_list=test_list, refit=refit, keep_case=keep_case, source=source, device=device, overwrite=overwrite,
        )  # fmt: skip
    config = configure(opened, decoder, split_names(streams), settings)
    examples = Examples.of(opened, labelled_clips(opened, config.streams, manifest=manifest), keep_case=keep_case)
    study = EvaluationPlan.of(examples, config.streams, test_lists=as_paths(test_list), first_only=True)
    labels, (split,) = examples.labels, study.plan.splits
    key = config_digest(config, seed, refit, study.inputs_digest(examples, config, split))
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this run.")
        return load_run(folder)

    with unfinished(folder, overwrite=overwrite) as scratch:
        log.info(f"Training {config.decoder} on {', '.join(config.streams)} with {count(len(split.train), 'clip')}.")
        cache = open_cache(opened, labels.keys, config)
        cache.load(chosen_device, training_dtype(chosen_device))
        fitted = fit_with_progress(cache, labels, config, Assignment(seed, split.train, split.val), scratch / key)
        scored = score_fitted(fitted, cache, labels, split)
        classifier, seen = fitted.classifier, np.union1d(split.train, split.val)
        if refit:
            seen = np.arange(len(labels.keys))
            classifier = refit_on(seen, cache, labels, config, seed, [scored.training], scratch / f"{key}-refit")
        run = Run.of(folder, classifier, examples, key=key, seed=seed)
        facts = scored.training | {"refit_clips": len(labels.keys) if refit else None}
        findings = PooledResults.of(study, config, [scored], source)
        finish_run(run, findings, facts, seen)
        write_run_report(folder, findings, run.metrics)
    return run
