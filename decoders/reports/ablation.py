"""The report of an ablation."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.ablation.comparison import Comparison
from msf.decoders.ablation.grid import Variant
from msf.decoders.reports.comparison import comparison_table
from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.figures import Figure, interval_chart
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.reports.run import (
    analysis_sections,
    curve_sections,
    recipe_section,
    score_tiles,
)
from msf.decoders.reports.streams import stream_sections
from msf.decoders.runs.pooled import PooledResults
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import count

CHARTED_ROWS = 30


def write_ablation_report(
    folder: Path,
    comparison: Comparison,
    stores: Sequence[Store],
    findings_of: Callable[[Variant], PooledResults],
    best: Mapping[str, Any],
) -> None:
    winner = comparison.label(comparison.winner)
    lead = (
        f"{comparison.study.describe()} The best validation score is that of {winner}. The figures below pool each "
        "fold's own winner on its test clips, so the choice does not flatter them."
    )
    failures = [
        f"{label}: the loss turned NaN in {count(n, 'trial')}, so it is not compared."
        for label, n in comparison.failures.items()
    ]
    ranked = sorted(comparison.rows, key=lambda row: -row.score.value)
    findings, gated = findings_of(comparison.winner), comparison.best_gated()
    closer = f"The rest of this page is about {winner}, on all its test folds."
    if gated != comparison.winner:
        closer += f" It has no gate, so the sections on streams are about {comparison.label(gated)}."
    streams = {name for variant in comparison.trials for name in variant.config.streams}
    sections = [
        _comparison_section(comparison),
        *curve_sections({row.label: row.trials for row in ranked}),
        *_stream_use_sections(comparison),
        Section("A closer look", closer),
        *stream_sections(findings_of(gated)),
        *analysis_sections(findings),
        recipe_section(findings.config, dict(zip(comparison.stores, stores, strict=True)), streams),
    ]
    tiles = [*score_tiles(best, findings.task), (f"{len(comparison.results):,}", "models trained")]
    page = Page(
        f"Ablation of {' and '.join(comparison.stores)}",
        lead,
        tiles,
        sections,
        comparison.study.warnings + failures,
    )
    page.write(folder / "report.html")


def _comparison_section(comparison: Comparison) -> Section:
    rows = sorted(comparison.rows, key=lambda row: -row.score.value)[:CHARTED_ROWS]
    name = comparison.study.examples.labels.task.score_name
    figure = Figure("comparison", f"The {name} of each configuration, with its interval")
    scores = [row.score for row in rows]
    marked = [row.variant == comparison.winner for row in rows]
    interval_chart(figure, [row.label for row in rows], scores, marked, f"test {name}, %")
    close = [row.label for row in comparison.rows if row.variant != comparison.winner and row.difference.spans_zero]
    text = "Means over folds and seeds, in percent. Intervals resample whole groups, and differences are paired. "
    text += "The winner is chosen by validation, so another row may be ahead on the test clips. "
    if close:
        text += f"Within noise of the winner, so these data cannot rank them against it: {preview(close, limit=8)}."
    elif len(rows) > 1:
        text += "Every difference to the winner is beyond noise."
    return Section("Comparison", text, [figure, comparison_table(comparison)])


def _stream_use_sections(comparison: Comparison) -> list[Section]:
    """The paper's Table II."""
    gated = comparison.gated_rows
    streams = list(dict.fromkeys(name for row in gated for name in row.variant.config.streams))
    rows = [
        [row.label]
        + [
            percent(
                float(np.mean([trial.training["stream_use"][name] for trial in row.trials]))
                if name in row.variant.config.streams
                else None
            )
            for name in streams
        ]
        for row in gated
    ]
    table = Table("stream-use", ["Configuration", *streams], rows)
    return (
        [Section("Stream use", "The gate's mean probability over training clips, in percent.", [table])] if rows else []
    )
