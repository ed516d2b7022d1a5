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
from msf.decoders.splits.pretraining import pretraining_note
from msf.decoders.task import Task
from msf.pipeline.store.store import Store
from msf.pipeline.system.log import count

SHOWN_LEAKS = 200


def write_run_report(folder: Path, results: PooledResults, metrics: Mapping[str, Any]) -> None:
    config, plan, store = results.config, results.plan, results.examples.store
    if plan:
        lead = f"{plan.describe()} {describe_model(metrics)}"
    else:
        lead = f"Scored on {count(len(results.test), 'clip')} of {store.path.name}."
    sections = [recipe_section(config, {store.path.name: store}, config.streams)]
    if results.folds:
        sections[:0] = [
            *analysis_sections(results),
            *curve_sections({config.decoder: results.folds}),
            *stream_sections(results),
        ]
    decoders = " + ".join(part["decoder"] for part in metrics.get("ensemble", ())) or config.decoder
    title = f"{decoders} on {', '.join(config.streams)}"
    Page(title, lead, score_tiles(metrics, results.task), sections, metrics["warnings"]).write(folder / "report.html")


def describe_model(metrics: Mapping[str, Any]) -> str:
    """What the saved model is, and how the score relates to it."""
    parts = metrics["ensemble"]
    name = " + ".join(f"{part['weight']:.2f} {part['decoder']}" for part in parts) if parts[1:] else metrics["decoder"]
    text = f"The model is {name}, with {millions(metrics['parameters'])} parameters, "
    text += f"trained on {count(metrics['refit_clips'] or metrics['train_clips'], 'clip')}."
    if "unlabelled_clips" in metrics:
        words = "descriptions of the classes and from " * bool(metrics["descriptions"])
        text += f" It also learned from {words}{count(metrics['unlabelled_clips'], 'unlabelled clip')}."
    if metrics["refit_clips"] and metrics["test_clips"]:
        text += " No clip is left to test it on, so its score is that of the same procedure with clips held out."
    elif metrics.get("tested_folds", 1) > 1:
        text += " One fold is too small to test it on, so the score pools the same procedure on every fold."
    return text


def score_tiles(metrics: Mapping[str, Any], task: Task) -> list[tuple[str, str]]:
    if metrics["accuracy"] is None:
        return [("No score", "no clips could be held out honestly")]
    name, bounds = task.score_name, metrics["interval"]
    interval = f"95 %: {' to '.join(map(percent, bounds))}" if bounds else "too few groups for an interval"
    tested = f", without {count(len(untested), 'untested class')}" if (untested := metrics["untested_classes"]) else ""
    return [
        (f"{percent(metrics[name.lower()])} %", f"{name} ({interval}); chance is {percent(metrics['chance'])}"),
        (f"{percent(metrics['balanced_accuracy'])} %", f"balanced accuracy{tested}"),
        (f"{percent(metrics['macro_f1'])} %", f"macro-F1{tested}"),
    ]


def curve_sections(named: Mapping[str, Sequence[FoldResult]]) -> list[Section]:
    """The paper's Fig 4, on validation clips."""
    curves = {
        name: [fold.training for fold in folds if fold.training.get("val_scores")] for name, folds in named.items()
    }
    curves = dict(list({name: trainings for name, trainings in curves.items() if trainings}.items())[: len(COLOURS)])
    if not curves:
        return []
    figure = Figure("learning-curves", "Validation score and training loss by epoch")
    with figure.axes(2.8 + 0.1 * len(curves), columns=2) as panels:
        for axes, key, title, scale in zip(
            panels, ("val_scores", "losses"), ("validation score, %", "training loss"), (100, 1), strict=True
        ):
            means = [
                scale * np.mean([training[key] for training in trainings], axis=0) for trainings in curves.values()
            ]
            lines = [axes.plot(np.arange(1, len(mean) + 1), mean, marker=".", markersize=3)[0] for mean in means]
            axes.set(xlabel="epoch", ylabel=title)
            axes.locator_params(axis="x", integer=True)
            axes.grid()
        if len(curves) > 1:
            legend_below(panels[0], lines, list(curves), columns=2)
    return [
        Section(
            "Learning curves",
            "Means over the validation folds, which are held out of the training groups.",
            [figure],
        )
    ]


def analysis_sections(results: PooledResults) -> list[Section]:
    return [*class_sections(results), *mistake_sections(results), *_leak_sections(results.plan)]


def recipe_section(config: Config, stores: Mapping[str, Store], streams: Collection[str]) -> Section:
    rows = [
        [title, name, store.recipes[name].describe()]
        for title, store in stores.items()
        for name in store.streams
        if name in streams
    ]
    settings = ", ".join(f"{name} {value}" for name, value in asdict(config).items() if name != "streams")
    note = pretraining_note(r for store in stores.values() for r in store.recipes.values() if r.name in streams)
    return Section("Recipe", f"{settings}.{note}", [Table("recipes", ["Store", "Stream", "Features"], rows)])


def _leak_sections(plan: EvaluationPlan | None) -> list[Section]:
    if not (plan and plan.leaks):
        return []
    rows = [[leak.test, leak.train, leak.split, f"{leak.similarity:.2f}"] for leak in plan.leaks[:SHOWN_LEAKS]]
    table = Table("near-duplicates", ["Test clip", "Training clip", "Split", "Similarity"], rows)
    return [
        Section(
            "Near-duplicates across the split", "The split is kept as it was given. The most alike come first.", [table]
        )
    ]
