"""`msf ablate`: configurations x folds x seeds, each cell trained once and kept."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msf.decoders.ablation.comparison import Comparison
from msf.decoders.ablation.grid import Grid, Variant
from msf.decoders.ablation.stores import shared_examples, store_names
from msf.decoders.ablation.trials import Cell, Pack, pack_cells, train_pack
from msf.decoders.ablation.winner import best_run
from msf.decoders.catalogue import DECODERS
from msf.decoders.data.examples import Examples
from msf.decoders.learning.fold_result import Scored
from msf.decoders.runs.pooled import Findings
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.runs.run import CONFIG_FILE, Run
from msf.decoders.splits.plan import Study, config_digest
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike, claim_folder
from msf.pipeline.system.log import count, log, progress
from msf.pipeline.system.spreadsheets import write_table


@dataclass(frozen=True)
class Ablation:
    """A job with `shard` only trains its share of the cells, and has no comparison and no winner."""

    path: Path
    trained: int  # cells that this call trained
    comparison: Comparison | None = field(default=None, repr=False)
    best: Run | None = None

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
    layout = Grid.read(
        grid, {**(settings or {}), **{key: value for key, value in given.items() if value or value == 0}}
    )
    opened, folder = [Store(path) for path in as_paths(stores)], Path(output).absolute()
    if not opened:
        raise UsageError("give at least one store.")
    if (folder / CONFIG_FILE).exists():
        raise MsfError(f"{output} holds a run, which would hide the ablation's best/; choose another name.")
    variants = layout.variants(opened)
    pack_device = compute.device_kind()
    examples = shared_examples(opened, variants, manifest, keep_case)
    used = {name for variant in variants if not variant.store for name in variant.config.streams}
    study = Study.of(examples[0], used, test_lists=as_paths(test_list), folds=layout.folds)
    claim_folder(folder, "cells", overwrite=overwrite)

    cells = _cells(study, examples, variants, list(dict.fromkeys(layout.seeds)))
    trained = _train_missing(cells, examples, folder, compute, pack_device)
    if shard is not None:
        return Ablation(folder, trained)

    varied = [name for name, values in layout.axes.items() if len(values) > 1]
    comparison = Comparison(
        study, {cell: Scored.load(cell.path(folder)) for cell in cells}, varied, store_names(opened)
    )
    for label, failed in comparison.failures.items():
        log.warning(f"{label}: the loss turned NaN in {count(failed, 'cell')}.")
    _write_tables(folder, comparison)
    best = best_run(
        folder / "best",
        comparison,
        examples,
        refit=refit,
        source=source,
        device=device if compute.is_embedded else "auto",
    )
    from msf.decoders.reports.ablation import write_ablation_report

    def findings_of(variant: Variant) -> Findings:
        scored = [comparison.results[cell] for cell in comparison.first_seed_cells(variant)]
        return Findings.of(replace(study, examples=examples[variant.store]), variant.config, scored, source)

    write_ablation_report(folder, comparison, opened, findings_of, best.metrics)
    return Ablation(folder, trained, comparison, best)


def _cells(study: Study, examples: Sequence[Examples], variants: Sequence[Variant], seeds: Sequence[int]) -> list[Cell]:
    inputs: dict[tuple[int, tuple[str, ...], str], str] = {}
    cells = []
    for variant in variants:
        for split in study.plan.splits:
            if (key := (variant.store, variant.config.streams, split.name)) not in inputs:
                inputs[key] = study.inputs_digest(examples[variant.store], variant.config, split)
            cells += [
                Cell(variant, split, seed, config_digest(variant.config, seed, split.name), inputs[key])
                for seed in seeds
            ]
    return cells


def _train_missing(
    cells: Sequence[Cell], examples: Sequence[Examples], folder: Path, compute: Compute, device: str
) -> int:
    # Packs are dealt to the jobs of an array before the finished cells are taken out, so that all jobs agree.
    packed = [pack for number, pack in enumerate(pack_cells(cells, device)) if compute.owns(number)]
    on_disk = {path.name for path in (folder / "cells").iterdir()}
    packed = [left for pack in packed if (left := [cell for cell in pack if cell.path(folder).name not in on_disk])]
    missing = [cell for pack in packed for cell in pack]
    outdated = {name.partition("-")[0] for name in on_disk - {cell.path(folder).name for cell in cells}}
    if changed := sum(cell.name in outdated for cell in missing):
        log.info(
            f"The clips, labels, split or recipes of {count(changed, 'finished cell')} have changed: training again."
        )
    log.info(f"Training {len(missing):,} of {count(len(cells), 'cell')}.")
    token = uuid.uuid4().hex
    owners = [examples[pack[0].variant.store] for pack in packed]
    packs = [
        Pack(pack, DECODERS[pack[0].variant.config.decoder], own.store.path, own.labels, folder, compute.device, token)
        for pack, own in zip(packed, owners, strict=True)
    ]
    needs = [folder, *(own.store.path for own in examples)]
    with (
        run_tasks(train_pack, packs, compute, needs=needs) as results,
        progress("Training", len(missing), "cells") as advance,
    ):
        for finished in results:
            advance(sum(len(pack.cells) for pack, _ in finished))
    return len(missing)


def _write_tables(folder: Path, comparison: Comparison) -> None:
    rows = comparison.result_rows()
    write_table(folder / "results.csv", list(next(row for row in rows if row["status"] == "ok")), rows)
    examples = comparison.study.examples
    labels = examples.labels
    identity = ["store", "decoder", "streams", *comparison.varied, "seed", "fold"]
    predictions = (
        prediction_row(
            examples.clips[at].id, probabilities, labels.classes, multi_label=labels.multi_label, every_class=False
        )
        | {"true_label": labels.text(at)}
        | row
        for row, scored in zip(rows, comparison.results.values(), strict=True)
        for at, probabilities in zip(scored.test.tolist(), scored.probabilities, strict=True)
    )
    write_table(
        folder / "predictions.csv", prediction_columns([], ["true_label", *identity], every_class=False), predictions
    )
