"""`msf ablate`: configurations x folds x seeds, each trial trained once and kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msf.decoders.ablation.best import BestRun
from msf.decoders.ablation.comparison import Comparison
from msf.decoders.ablation.folder import ablation_folder, write_results
from msf.decoders.ablation.grid import Grid
from msf.decoders.ablation.stores import shared_examples, store_names, streams_held
from msf.decoders.ablation.trials import plan_trials, train_missing
from msf.decoders.commands.recordings.ablate import ablate_on_recordings
from msf.decoders.data.examples import labelled_clips
from msf.decoders.reports.ablation import write_ablation_report
from msf.decoders.reports.run import write_run_report
from msf.decoders.runs.folder import is_finished, unfinished
from msf.decoders.runs.notebook import ShowsReport
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.runs.run import Run, load_run
from msf.decoders.segmentation.comparison import RecordingComparison
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.trials import RecordingGrid
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.errors import UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log
from msf.pipeline.system.spreadsheets import write_table


@dataclass(frozen=True)
class Ablation(ShowsReport):
    """A job with `shard` only trains its share of the trials, and has no comparison and no `best`."""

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
    streams: str | Sequence[str | Sequence[str]] | None = None,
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
    if any(map(has_recordings, opened)):
        return Ablation(folder, *ablate_on_recordings(
            opened, folder, RecordingGrid.read(grid, overrides), compute, manifest=manifest,
            test_lists=as_paths(test_list), refit=refit, keep_case=keep_case, source=source, overwrite=overwrite,
        ))  # fmt: skip
    layout = Grid.read(grid, overrides)
    compute.device_kind()  # refuses a device that is not here
    usable = [layout.streams_in(store) for store in opened]
    labelled = [labelled_clips(store, names, manifest=manifest) for store, names in zip(opened, usable, strict=True)]
    held = list(map(streams_held, opened, labelled, usable, strict=True))
    examples = shared_examples(opened, labelled, layout.variants(opened, held), keep_case)
    variants = layout.variants(opened, held, len(examples[0].clips))
    plan = EvaluationPlan.of(examples[0], test_lists=as_paths(test_list), folds=layout.folds, needs_score=not refit)
    inputs = [manifest, *as_paths(test_list)]
    with ablation_folder(folder, opened, inputs, overwrite=overwrite, is_shard=shard is not None):
        seeds = list(dict.fromkeys(layout.seeds))
        trials = plan_trials(plan, examples, variants, seeds, folder)
        trained = train_missing(trials, examples, plan.grouping.groups, folder, compute)
        if shard is not None:
            return Ablation(folder, trained)

        varied, names = [name for name, values in layout.axes.items() if len(values) > 1], store_names(opened)
        comparison = Comparison(plan, {trial: trial.result() for trial in trials}, varied, names) if trials else None
        handover = BestRun(plan, comparison, variants, examples, refit=refit)
        best = _write_best(folder / "best", handover, seeds[0], compute, source, overwrite=overwrite)
        write_results(folder, comparison.result_rows() if comparison else [])
        _write_predictions(folder / "predictions.csv", comparison)
        write_ablation_report(folder, plan, comparison, handover, dict(zip(names, opened, strict=True)), best, source)
    return Ablation(folder, trained, comparison, best)


def _write_best(
    folder: Path, handover: BestRun, seed: int, compute: Compute, source: PathLike | None, *, overwrite: bool
) -> Run:
    key = handover.key(seed)
    if is_finished(folder, key) and not overwrite:
        run = load_run(folder)
        for warning in run.metrics["warnings"]:
            log.warning(warning)
        return run
    with unfinished(folder, overwrite=True, key=key):
        run, results = handover.write(folder, seed=seed, device=compute.device if compute.is_embedded else "auto")
        write_run_report(folder, replace(results, source=source), run.metrics)
    return run


def _write_predictions(path: Path, comparison: Comparison | None) -> None:
    identity = ["store", "decoder", "streams", *(comparison.varied if comparison else ()), "seed", "fold"]

    def rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
        clips, labels = comparison.plan.examples.clips, comparison.plan.examples.labels
        for trial_row, result in zip(comparison.result_rows(), comparison.results.values(), strict=True):
            for at, probabilities in zip(result.test.tolist(), result.probabilities, strict=True) if result else ():
                row = prediction_row(clips[at].id, probabilities, labels.classes, labels.task, every_class=False)
                yield row | {"true_label": labels.text(at)} | trial_row

    columns = prediction_columns([], ["true_label", *identity], every_class=False)
    write_table(path, columns, rows(comparison) if comparison else ())
