"""`msf ablate` on stores of recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from msf.decoders.ablation.folder import TRIALS_FOLDER, ablation_folder, write_results
from msf.decoders.ablation.grid import Variant
from msf.decoders.ablation.stores import store_names
from msf.decoders.learning.resumable import run_missing_trials
from msf.decoders.reports.recordings.comparison import write_recording_ablation_report
from msf.decoders.reports.recordings.run import write_recording_report
from msf.decoders.runs.folder import is_finished, read_description, unfinished
from msf.decoders.segmentation.catalogue import decoder_digest
from msf.decoders.segmentation.comparison import RecordingComparison
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.finishing import finish_run, fit_with_progress
from msf.decoders.segmentation.plan import RecordingPlan, labelled
from msf.decoders.segmentation.results import BOUT_COLUMNS
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.trials import RecordingGrid, RecordingTrial, TrialWork, run_trial
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.recordings.stored import StoredRecording, has_recordings, stored_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import write_table


def ablate_on_recordings(
    stores: Sequence[Store],
    folder: Path,
    grid: RecordingGrid,
    compute: Compute,
    *,
    manifest: PathLike | None,
    test_lists: Sequence[PathLike],
    refit: bool,
    keep_case: bool,
    source: PathLike | None,
    overwrite: bool,
) -> tuple[int, RecordingComparison | None, RecordingRun | None]:
    """How many trials it trained and, unless it is a job of an array, the comparison and the winner."""
    if clips := [store.path for store in stores if not has_recordings(store)]:
        raise MsfError(f"{clips[0]} holds clips, which cannot be compared with recordings.")
    listed = [stored_recordings(store, manifest, quiet=position > 0) for position, store in enumerate(stores)]
    scored = labelled(listed[0], grid.streams_in(stores[0]))
    keys = {recording.key for recording in scored}
    held = [{each.key: _streams_of(each) for each in recordings if each.key in keys} for recordings in listed]
    variants = grid.variants(stores, [set(by_key.values()) for by_key in held])
    plans = _plans(stores, _usable_by_all(scored, held, variants), test_lists, grid.folds, keep_case)
    is_shard = compute.shard is not None
    with ablation_folder(folder, stores, [manifest, *test_lists], overwrite=overwrite, is_shard=is_shard):
        trials = _trials(variants, plans, grid.seeds, folder / TRIALS_FOLDER)
        trained = run_missing_trials(
            [[trial] for trial in trials],
            lambda pack: TrialWork.of(pack[0], plans[pack[0].variant.store], compute.device),
            run_trial,
            compute,
            needs=[folder, *(store.path for store in stores)],
        )
        if compute.shard is not None:
            return trained, None, None

        varied = [name for name, values in grid.axes.items() if len(values) > 1 and name in grid.settings]
        results = {trial: trial.load(plans[trial.variant.store]) for trial in trials}
        if failed := [trial for trial, result in results.items() if result is None]:
            log.warning(f"the loss turned NaN in {count(len(failed), 'trial')}; results.csv lists them.")
        comparison = RecordingComparison(plans, results, varied, store_names(stores))
        device = compute.device if compute.is_embedded else "auto"
        best = _best_run(folder / "best", comparison, grid.seeds[0], device, source, refit=refit, overwrite=overwrite)
        _write_tables(folder, comparison)
        write_recording_ablation_report(folder, comparison, best.metrics, source)
    return trained, comparison, best


def _trials(
    variants: Sequence[Variant], plans: Sequence[RecordingPlan], seeds: Sequence[int], folder: Path
) -> list[RecordingTrial]:
    trials = []
    for variant, split, seed in product(variants, plans[0].folds.splits, dict.fromkeys(seeds)):
        assert isinstance(variant.config, StepConfig)
        name = decoder_digest(variant.config, seed, plans[variant.store].inputs_digest(variant.config.streams, split))
        trials.append(RecordingTrial(variant, split, seed, folder / f"{name}.safetensors"))
    return trials


def _streams_of(recording: StoredRecording) -> frozenset[str]:
    return frozenset(name for name in recording.store.streams if recording.stream(name).steps)


def _usable_by_all(
    recordings: Sequence[StoredRecording], held: Sequence[Mapping[str, frozenset[str]]], variants: Sequence[Variant]
) -> list[StoredRecording]:
    """Those that every configuration has features of. `held` has, for each store, the recordings' streams by key."""
    shared = [
        recording
        for recording in recordings
        if all(
            set(variant.config.streams).intersection(held[variant.store].get(recording.key, ())) for variant in variants
        )
    ]
    if not any(recording.bouts for recording in shared):
        raise MsfError(
            "the stores and stream subsets have no labelled recording in common, so they cannot be compared."
        )
    if len(shared) < len(recordings):
        log.warning(f"comparing on the {count(len(shared), 'recording')} that every configuration has features of.")
    return shared


def _plans(
    stores: Sequence[Store],
    recordings: Sequence[StoredRecording],
    test_lists: Sequence[PathLike],
    folds: int | None,
    keep_case: bool,
) -> list[RecordingPlan]:
    """One for each store, all with the first store's labels."""
    first = RecordingPlan.of(recordings, test_lists=test_lists, folds=folds, keep_case=keep_case)
    return [replace(first, excerpts=[excerpt.in_store(store) for excerpt in first.excerpts]) for store in stores]


def _write_tables(folder: Path, comparison: RecordingComparison) -> None:
    write_results(folder, comparison.result_rows())
    predictions = (
        row | comparison.identity(trial.variant) | {"seed": trial.seed, "fold": trial.split.name}
        for trial, result in comparison.results.items()
        if result
        for row in comparison.pool({trial: result}).rows()
    )
    columns = [*BOUT_COLUMNS, *comparison.identity(comparison.winner), "seed", "fold"]
    write_table(folder / "predictions.csv", columns, predictions)


def _best_run(
    folder: Path,
    comparison: RecordingComparison,
    seed: int,
    device: str,
    source: PathLike | None,
    *,
    refit: bool,
    overwrite: bool,
) -> RecordingRun:
    """Folds test on every recording, so their winner is trained on all. Of given splits, the first one's is kept."""
    winner = next(iter(comparison.finished[comparison.winner]))
    plan = comparison.plans[winner.variant.store]
    split = None if refit or plan.tests_everything else plan.folds.splits[0]
    scored = comparison.fold_winners if split is None else {split.name: comparison.winner}
    key = digest_json([[trial.path.name for trial in comparison.results], seed, split is None])
    if is_finished(folder, key) and not overwrite:
        return RecordingRun.load(folder, read_description(folder))
    with unfinished(folder, overwrite=True, key=key) as scratch:
        chosen_device = worker_resources(device).device
        segmenter, training = fit_with_progress(plan, split, winner.config, seed, chosen_device, scratch / key)
        winners = {fold: comparison.identity(variant) for fold, variant in scored.items()}
        results, facts = (
            comparison.results_of(scored),
            training.facts() | {"fold_winners": winners, "folds": len(scored)},
        )
        run = finish_run(folder, segmenter, plan, split, results, facts, key=key, seed=seed)
        write_recording_report(folder, plan.describe(), run.config, results, run.metrics, source)
    return run
