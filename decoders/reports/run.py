"""The report of one classifier, whose sections an ablation's report reuses for its winner."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.config import Config
from msf.decoders.learning.fold_result import FoldResult
from msf.decoders.reports.classes import class_sections
from msf.decoders.reports.clips import mistake_sections
from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.figures import COLOURS, Figure, legend_below
from msf.decoders.reports.page.tables import Table, millions, percent
from msf.decoders.reports.streams import stream_sections
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.splits.plan import EvaluationPlan
from msf.decoders.task import Task
from msf.pipeline.store.store import Store
from msf.pipeline.system.log import count

SHOWN_LEAKS = 200


def write_run_report(folder: Path, findings: PooledResults, metrics: Mapping[str, Any]) -> None:
    config, study, store = findings.config, findings.study, findings.examples.store
    lead = study.describe() if study else f"Scored on {count(len(findings.test), 'clip')} of {store.path.name}."
    if "fold_winners" in metrics:
        lead += " The scores pool each fold's own winner, as chosen on its validation groups."
    if metrics.get("refit_clips"):
        lead += f" The saved weights were then trained on {count(metrics['refit_clips'], 'clip')}."
    tiles = score_tiles(metrics, findings.task) + (
        [(millions(metrics["parameters"]), "parameters")] if "parameters" in metrics else []
    )
    sections = [
        *curve_sections({config.decoder: findings.trials}),
        *stream_sections(findings),
        *analysis_sections(findings),
        recipe_section(config, {store.path.name: store}, config.streams),
    ]
    page = Page(f"{config.decoder} on {' + '.join(config.streams)}", lead, tiles, sections, metrics["warnings"])
    page.write(folder / "report.html")


def score_tiles(metrics: Mapping[str, Any], task: Task) -> list[tuple[str, str]]:
    bounds = metrics["interval"]
    name = task.score_name
    return [
        (
            f"{percent(metrics[name.lower()])} %",
            name + (f" (95 %: {' to '.join(map(percent, bounds))})" if bounds else ""),
        ),
        (f"{percent(metrics['balanced_accuracy'])} %", "balanced accuracy"),
        (f"{percent(metrics['macro_f1'])} %", "macro-F1"),
    ]


def curve_sections(named: Mapping[str, Sequence[FoldResult]]) -> list[Section]:
    """The paper's Fig 4, on validation clips."""
    curves = {
        name: [trial.training for trial in trials if trial.training.get("val_scores")] for name, trials in named.items()
    }
    curves = dict(list({name: own for name, own in curves.items() if own}.items())[: len(COLOURS)])
    if not curves:
        return []
    figure = Figure("learning-curves", "Validation score and training loss by epoch")
    with figure.axes(2.8 + 0.1 * len(curves), columns=2) as panels:
        for axes, key, title, scale in zip(
            panels, ("val_scores", "losses"), ("validation score, %", "training loss"), (100, 1), strict=True
        ):
            means = [scale * np.mean([training[key] for training in own], axis=0) for own in curves.values()]
            lines = [axes.plot(np.arange(1, len(mean) + 1), mean, marker=".", markersize=3)[0] for mean in means]
            axes.set(xlabel="epoch", ylabel=title)
            axes.locator_params(axis="x", integer=True)
            axes.grid()
        if len(curves) > 1:
            legend_below(panels[0], lines, list(curves), columns=2)
    return [
        Section(
            "Learning curves",
            "Means over folds and seeds. Each model keeps its epoch of lowest validation loss.",
            [figure],
        )
    ]


def analysis_sections(findings: PooledResults) -> list[Section]:
    return [*class_sections(findings), *mistake_sections(findings), *_leak_sections(findings.study)]


def recipe_section(config: Config, stores: Mapping[str, Store], streams: Collection[str]) -> Section:
    rows = [
        [title, name, store.recipes[name].describe()]
        for title, store in stores.items()
        for name in store.streams
        if name in streams
    ]
    settings = ", ".join(f"{name} {value}" for name, value in asdict(config).items() if name != "streams")
    return Section("Recipe", f"{settings}.", [Table("recipes", ["Store", "Stream", "Features"], rows)])


def _leak_sections(study: EvaluationPlan | None) -> list[Section]:
    if not (study and study.leaks):
        return []
    rows = [[leak.test, leak.train, leak.split, f"{leak.similarity:.2f}"] for leak in study.leaks[:SHOWN_LEAKS]]
    table = Table("near-duplicates", ["Test clip", "Training clip", "Split", "Similarity"], rows)
    return [
        Section(
            "Near-duplicates across the split", "The split is kept as it was given. The most alike come first.", [table]
        )
    ]
