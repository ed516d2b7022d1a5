"""`msf train-decoder` on a store of recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.commands.recordings.train_described import Described
from msf.decoders.labelling.tables import has_no_rows
from msf.decoders.labelling.words import Descriptions
from msf.decoders.reports.recordings.run import write_recording_report
from msf.decoders.runs.folder import is_finished, read_description, unfinished
from msf.decoders.segmentation.catalogue import configure, decoder_digest
from msf.decoders.segmentation.finishing import finish_run, fit_with_progress
from msf.decoders.segmentation.plan import RecordingPlan, labelled
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.recordings.stored import StoredRecording, stored_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, split_names
from msf.pipeline.system.devices import announce_training
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log

FEWEST_TESTED_BOUTS = 10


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
    descriptions: Descriptions,
) -> RecordingRun:
    config = configure(store, decoder, split_names(streams), settings)
    announce_training(chosen_device := worker_resources(device).device)
    recordings = [] if descriptions and manifest and has_no_rows(manifest) else stored_recordings(store, manifest)
    described = (
        Described(store, config.streams, recordings, descriptions, keep_case=keep_case) if descriptions else None
    )
    plan = _plan(recordings, config.streams, described, test_lists=as_paths(test_list), keep_case=keep_case)
    splits = plan.folds.splits if plan else []
    refit = refit or len(splits) > 1  # a pooled score is that of no one fold's model, and each lacks some footage
    tests = [plan.inputs_digest(config.streams, split) for split in splits if plan]
    key = decoder_digest(config, seed, refit, tests, *([described.digest()] if described else []))
    if is_finished(folder, key) and not overwrite:
        log.info(f"{folder} already holds this run.")
        return RecordingRun.load(folder, read_description(folder))

    with unfinished(folder, overwrite=overwrite, key=key, inputs=[store.path, manifest, test_list]) as scratch:
        if not plan:
            assert described
            return described.train_without_score(folder, config, chosen_device, scratch / key, key=key, seed=seed)
        guesses = described.guesses if described else None
        fitted = []
        for number, split in enumerate(splits):
            if len(splits) > 1:
                log.info(f"Fold {number + 1} of {len(splits)}:")
            fitted.append(
                fit_with_progress(plan, split, config, seed, chosen_device, scratch / f"{key}-{number}", guesses)
            )
        tested = np.concatenate([split.test for split in splits])
        labellings = [
            segmenter.label(plan.excerpts[at])
            for (segmenter, _), split in zip(fitted, splits, strict=True)
            for at in split.test
        ]
        results = RecordingResults([plan.excerpts[at] for at in tested], plan.groups[tested], labellings, plan.classes)
        (segmenter, training), kept = fitted[0], None if refit else splits[0]
        if refit:
            log.info("The model to keep, on all the labelled footage:")
            segmenter, _ = fit_with_progress(plan, None, config, seed, chosen_device, scratch / f"{key}-refit", guesses)
        facts = training.facts() | {"folds": len(splits)}
        run = finish_run(folder, segmenter, plan, kept, results, facts, key=key, seed=seed)
        write_recording_report(folder, plan.describe(), config, results, run.metrics, source)
    return run


def _plan(
    recordings: Sequence[StoredRecording],
    streams: Sequence[str],
    described: Described | None,
    *,
    test_lists: Sequence[PathLike],
    keep_case: bool,
) -> RecordingPlan | None:
    """With words, labels that are too few for a test are no error."""
    if described and not test_lists and sum(len(recording.bouts) for recording in recordings) < FEWEST_TESTED_BOUTS:
        log.info(f"Fewer than {FEWEST_TESTED_BOUTS} bouts are labelled, so there is no score.")
        return None
    tested = [recording for recording in recordings if recording.split == "test" and recording.scored]
    if tested and not any(recording.bouts for recording in tested):  # as is usual for random stretches and rare events
        log.warning("no test stretch has a bout yet, so the split is not used, and the score is on all scored time.")
        recordings = [
            replace(each, clip=replace(each.clip, clip=replace(each.clip.clip, split=None))) for each in recordings
        ]
    try:
        plan = RecordingPlan.of(
            labelled(recordings, streams), test_lists=test_lists, single_run=True, keep_case=keep_case
        )
    except MsfError as error:
        if not described or test_lists:
            raise
        log.warning(f"there is no held-out score: {error}")
        return None
    return described.widen(plan) if described else plan
