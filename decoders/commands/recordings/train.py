"""`msf train-decoder` on a store of recordings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.reports.recordings.run import write_recording_report
from msf.decoders.runs.folder import is_finished, read_description, unfinished
from msf.decoders.segmentation.catalogue import configure, decoder_digest
from msf.decoders.segmentation.finishing import finish_run, fit_with_progress
from msf.decoders.segmentation.plan import RecordingPlan, labelled
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, split_names
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log


def train_on_recordings(
    store: Store,
    folder: Path,
    *,
    decoder: str | None,
    streams: str | Sequence[str] | None,
    seed: int,
    settings: Mapping[str, Any],
    manifest: PathLike | None,
    test_list: PathLike | None,
    refit: bool,
    keep_case: bool,
    source: PathLike | None,
    device: str,
    overwrite: bool,
) -> RecordingRun:
    config = configure(store, decoder, split_names(streams), settings)
    chosen_device = worker_resources(device).device
    recordings = labelled(stored_recordings(store, manifest), config.streams)
    plan = RecordingPlan.of(recordings, test_lists=as_paths(test_list), single_run=True, keep_case=keep_case)
    splits = plan.folds.splits
    key = decoder_digest(config, seed, refit, [plan.inputs_digest(config.streams, split) for split in splits])
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this run.")
        return RecordingRun.load(folder, read_description(folder))

    with unfinished(folder, overwrite=overwrite, key=key, inputs=[store.path, manifest, test_list]) as scratch:
        fitted = [
            fit_with_progress(plan, s, config, seed, chosen_device, scratch / f"{key}-{n}")
            for n, s in enumerate(splits)
        ]
        tested = np.concatenate([split.test for split in splits])
        labellings = [
            segmenter.label(plan.excerpts[at])
            for (segmenter, _), split in zip(fitted, splits, strict=True)
            for at in split.test
        ]
        results = RecordingResults([plan.excerpts[at] for at in tested], plan.groups[tested], labellings, plan.classes)
        (segmenter, training), kept = fitted[0], None if refit else splits[0]
        if refit:
            segmenter, _ = fit_with_progress(plan, None, config, seed, chosen_device, scratch / f"{key}-refit")
        facts = training.facts() | {"folds": len(splits)}
        run = finish_run(folder, segmenter, plan, kept, results, facts, key=key, seed=seed)
        write_recording_report(folder, plan.describe(), config, results, run.metrics, source)
    return run
