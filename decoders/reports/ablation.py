"""The report of an ablation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from msf.decoders.ablation.best import BestRun
from msf.decoders.ablation.comparison import Comparison, Row
from msf.decoders.reports.comparison import chosen_label, comparison_table, store_table
from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.figures import Figure, interval_chart
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.reports.run import analysis_sections, curve_sections, describe_model, recipe_section, score_tiles
from msf.decoders.reports.streams import stream_sections
from msf.decoders.runs.run import Run
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.store.store import Store
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import warnings_so_far

CHARTED_ROWS = 30


def write_ablation_report(
    folder: Path,
    plan: EvaluationPlan,
    comparison: Comparison | None,
    handover: BestRun,
    stores: Mapping[str, Store],
    best: Run,
    source: PathLike | None,
) -> None:
    metrics, sections = best.metrics, []
    if comparison:
        ranked = sorted(comparison.rows, key=lambda row: -row.score.value)
        label, gated = chosen_label(comparison, metrics["test_clips"]), _gated_rows(comparison)
        shown = next((row.variant for row in gated if row.variant == handover.blend.lead), None)
        variant = shown or (gated[-1].variant if gated else handover.blend.lead)
        sections = [
            _comparison_section(comparison, label, ranked[:CHARTED_ROWS]),
            *_store_sections(comparison),
            *analysis_sections(replace(comparison.chosen, source=source)),
            *curve_sections({row.label: row.results for row in ranked}),
            *_stream_use_sections(gated),
            *stream_sections(
                replace(comparison.pooled(variant), examples=handover.stores[variant.store], source=source)
            ),
        ]
    sections.append(recipe_section(best.config, stores, comparison.all_streams if comparison else best.config.streams))
    lead = f"{plan.describe()} The headline is the score of best/. {describe_model(metrics)}"
    if not comparison:
        lead = f"{plan.describe()} Nothing is compared. {describe_model(metrics)}"
    tiles = score_tiles(metrics, best.classifier.task)
    Page(f"Ablation of {' and '.join(stores)}", lead, tiles, sections, warnings_so_far()).write(folder / "report.html")


def _comparison_section(comparison: Comparison, label: str, rows: list[Row]) -> Section:
    chosen, name = comparison.chosen, comparison.chosen.task.score_name
    figure = Figure("comparison", f"The {name} of each model, with its interval")
    labels, scores = [label, *(row.label for row in rows)], [chosen.interval, *(row.score for row in rows)]
    interval_chart(figure, labels, scores, [True] + [False] * len(rows), f"test {name}, %", chance=chosen.chance)
    text = (
        "In percent, over all test clips. The first row is the model that each fold chose on its training groups. "
        "Another row may score higher by luck: to pick that one would be to choose on the test clips. "
        "Intervals resample whole groups, and differences are paired."
    )
    if len(comparison.seeds) > 1:
        text += " The first row has the first seed, and the others are means over the seeds."
    return Section("Comparison", text, [comparison_table(comparison, label), figure])


def _store_sections(comparison: Comparison) -> list[Section]:
    table = store_table(comparison)
    text = "The same decoder on the features of two stores: the difference in points, with its interval."
    return [Section("Stores, like for like", text, [table])] if table.rows else []


def _gated_rows(comparison: Comparison) -> list[Row]:
    """The rows whose gate chooses among streams."""
    return [row for row in comparison.rows if len(row.results[0].training.get("stream_use", ())) > 1]


def _stream_use_sections(gated: list[Row]) -> list[Section]:
    """The paper's Table II."""
    streams = list(dict.fromkeys(name for row in gated for name in row.variant.config.streams))

    def use(row: Row, stream: str) -> str:
        shares = [result.training["stream_use"].get(stream) for result in row.results]
        return percent(None if None in shares else float(np.mean(shares)))

    table = Table("stream-use", ["Model", *streams], [[row.label, *(use(row, s) for s in streams)] for row in gated])
    text = "The gate's mean probability over training clips, in percent."
    return [Section("Stream use", text, [table])] if gated else []
