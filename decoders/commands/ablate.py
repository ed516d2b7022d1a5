"""`msf ablate`: configurations x folds x seeds, each trial trained once and kept."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msf.decoders.ablation.comparison import Comparison
from msf.decoders.ablation.grid import Grid, Variant
from msf.decoders.ablation.stores import shared_examples, store_names
from msf.decoders.ablation.trials import Pack, Trial, pack_trials, train_pack
from msf.decoders.ablation.winner import best_run
from msf.decoders.catalogue import DECODERS
from msf.decoders.commands.recordings.ablate import ablate_on_recordings
from msf.decoders.config import config_digest
from msf.decoders.data.examples import Examples
from msf.decoders.learning.fold_result import FoldResult
from msf.decoders.learning.resumable import run_missing_trials
from msf.decoders.reports.ablation import write_ablation_report
from msf.decoders.reports.run import write_run_report
from msf.decoders.runs.folder import CONFIG_FILE
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.runs.run import Run
from msf.decoders.segmentation.comparison import RecordingComparison
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.trials import RecordingGrid
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log
from msf.pipeline.system.outputs import claim_folder
from msf.pipeline.system.spreadsheets import write_table


@dataclass(frozen=True)
class Ablation:
    """A job with `shard` only trains its share of the trials, and has no comparison and no winner."""

    path: Path
    trained: int  # trials that this call trained
    comparison: Comparison | RecordingComparison | None = field(default=None, repr=False)
    best: Run | RecordingRun | None = None

    def __fspath__(self) -> str:
        """So it will do wherever its folder does."""
        return str(self.path)

    @property
    def results(self) -> list[dict[str, Any]]:
        """The rows of results.csv."""
        return self.comparison.result_rows() if self.comparison else []


@command
def ablate(
    stores: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    grid: PathLike | Mapping[str, Any] | None = None,
    decoder: str | Sequence[str] | None = None,
    streams: str | Sequence[str] | None = None,
    seed: int | Sequence[int] | None = None,
    epochs: int | None = None,
    folds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    manifest: PathLike | None = None,
    test_list: PathLike | Sequence[PathLike] | None = None,
    refit: bool = False,
    keep_case: bool = False,
    source: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathLike | None = None,
    shard: str | None = None,
) -> Ablation:
    """Compare decoders. `grid` is a TOML file or its content; other arguments replace its keys.

    Each item of `streams` is one subset, such as "flow_x,flow_y".
    """
    compute = Compute(device=device, workers=workers, scheduler=scheduler, cluster=cluster, shard=shard)
    given = {"decoder": split_names(decoder), "streams": streams, "seeds": seed, "epochs": epochs, "folds": folds}
    overrides = {**(settings or {}), **{key: value for key, value in given.items() if value or value == 0}}
    opened, folder = [Store(path) for path in as_paths(stores)], Path(output).absolute()
    if not opened:
        raise UsageError("give at least one store.")
    if (folder / CONFIG_FILE).exists():
        raise MsfError(f"{output} holds a run, which would hide the ablation's best/; choose another name.")
    if any(map(has_recordings, opened)):
        return Ablation(folder, *ablate_on_recordings(
            opened, folder, RecordingGrid.read(grid, overrides), compute, manifest=manifest,
            test_lists=as_paths(test_list), refit=refit, keep_case=keep_case, source=source, overwrite=overwrite,
        ))  # fmt: skip
    layout = Grid.read(grid, overrides)
    variants = layout.variants(opened)
    pack_device = compute.device_kind()
    examples = shared_examples(opened, variants, manifest, keep_case)
    used = {name for variant in variants if not variant.store for name in variant.config.streams}
    study = EvaluationPlan.of(examples[0], used, test_lists=as_paths(test_list), folds=layout.folds)
    claim_folder(folder, "cells", overwrite=overwrite)

    trials = _trials(study, examples, variants, list(dict.fromkeys(layout.seeds)), folder)
    trained = _train_missing(trials, examples, folder, compute, pack_device)
    if shard is not None:
        return Ablation(folder, trained)

    varied = [name for name, values in layout.axes.items() if len(values) > 1]
    comparison = Comparison(
        study, {trial: FoldResult.load(trial.path) for trial in trials}, varied, store_names(opened)
    )
    for label, failed in comparison.failures.items():
        log.warning(f"{label}: the loss turned NaN in {count(failed, 'trial')}.")
    _write_tables(folder, comparison)
    best = best_run(
        folder / "best",
        comparison,
        examples,
        refit=refit,
        source=source,
        device=device if compute.is_embedded else "auto",
        write_report=write_run_report,
    )

    def findings_of(variant: Variant) -> PooledResults:
        scored = [comparison.results[trial] for trial in comparison.first_seed_trials(variant)]
        return PooledResults.of(replace(study, examples=examples[variant.store]), variant.config, scored, source)

    write_ablation_report(folder, comparison, opened, findings_of, best.metrics)
    return Ablation(folder, trained, comparison, best)


def _trials(
    study: EvaluationPlan, examples: Sequence[Examples], variants: Sequence[Variant], seeds: Sequence[int], folder: Path
) -> list[Trial]:
    inputs: dict[tuple[int, tuple[str, ...], str], str] = {}
    trials = []
    for variant in variants:
        for split in study.plan.splits:
            if (key := (variant.store, variant.config.streams, split.name)) not in inputs:
                inputs[key] = study.inputs_digest(examples[variant.store], variant.config, split)
            trials += [
                Trial(
                    variant, split, seed, config_digest(variant.config, seed, split.name), inputs[key], folder / "cells"
                )
                for seed in seeds
            ]
    return trials


def _train_missing(
    trials: Sequence[Trial], examples: Sequence[Examples], folder: Path, compute: Compute, device: str
) -> int:
    on_disk = {path.name for path in (folder / "cells").iterdir()}
    outdated = {name.partition("-")[0] for name in on_disk - {trial.path.name for trial in trials}}
    if changed := sum(trial.name in outdated and trial.path.name not in on_disk for trial in trials):
        log.info(
            f"The clips, labels, split or recipes of {count(changed, 'finished trial')} have changed: training again."
        )
    token = uuid.uuid4().hex

    def describe(trials: list[Trial]) -> Pack:
        variant = trials[0].variant
        source = examples[variant.store]
        return Pack(trials, DECODERS[variant.config.decoder], source.store.path, source.labels, compute.device, token)

    needs = [folder, *(source.store.path for source in examples)]
    return run_missing_trials(pack_trials(trials, device), describe, train_pack, compute, needs=needs)


def _write_tables(folder: Path, comparison: Comparison) -> None:
    rows = comparison.result_rows()
    write_table(folder / "results.csv", list(next(row for row in rows if row["status"] == "ok")), rows)
    examples = comparison.study.examples
    labels = examples.labels
    identity = ["store", "decoder", "streams", *comparison.varied, "seed", "fold"]
    predictions = (
        prediction_row(examples.clips[at].id, probabilities, labels.classes, task=labels.task, every_class=False)
        | {"true_label": labels.text(at)}
        | row
        for row, scored in zip(rows, comparison.results.values(), strict=True)
        for at, probabilities in zip(scored.test.tolist(), scored.probabilities, strict=True)
    )
    write_table(
        folder / "predictions.csv", prediction_columns([], ["true_label", *identity], every_class=False), predictions
    )
