"""The page of a timeline: class probabilities and stream use over time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.figures import COLOURS, Figure, legend_below
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.runs.run import Run
from msf.decoders.scores.metrics import Floats
from msf.decoders.timeline.windows import Timeline, Windows
from msf.pipeline.system.log import count, warnings_so_far

POINTS, SHOWN_RECORDINGS, SHOWN_SEGMENTS = 1000, 30, 500

Spans = Sequence[tuple[int, float, float]]


def write_timeline_page(
    path: Path,
    run: Run,
    timelines: Sequence[Timeline],
    windows: Windows,
    *,
    truth: Mapping[str, Spans] | None = None,
    metrics: Mapping[str, Any] | None = None,
) -> None:
    lead = f"Windows of {windows.length_s:.2f} s, every {windows.stride_s:.2f} s."
    if len(timelines) > SHOWN_RECORDINGS:
        lead += f" The first {SHOWN_RECORDINGS} are drawn; the CSV has them all."
    names = {
        "accuracy": "of the labelled time is right",
        "mean_iou": "mean overlap of a class",
        "segment_f1": "F1 of segments",
    }
    tiles = [(f"{percent(metrics[key])} %", meaning) for key, meaning in names.items()] if metrics else []
    if metrics and (bounds := metrics["interval"]):
        tiles[0] = (tiles[0][0], f"{names['accuracy']} (95 %: {percent(bounds[0])} to {percent(bounds[1])})")
    sections = [_section(run, timeline, (truth or {}).get(timeline.name)) for timeline in timelines[:SHOWN_RECORDINGS]]
    Page("Timeline", lead, tiles, sections, warnings_so_far()).write(path, with_files=False)


def _section(run: Run, timeline: Timeline, truth: Spans | None) -> Section:
    end_s = float(timeline.edges_s[-1])
    unit, unit_s = ("minutes", 60) if end_s > 600 else ("seconds", 1)
    found = [(segment.label, segment.start_s, segment.end_s) for segment in timeline.segments]
    drawn = sorted(
        np.argsort(-timeline.probabilities.max(0) - timeline.probabilities.mean(0))[: len(COLOURS) - 1].tolist()
    )
    colours = dict(zip(drawn, COLOURS, strict=False))  # every other class is grey
    times = _thin((timeline.edges_s[1:] + timeline.edges_s[:-1]) / 2 / unit_s)
    heights = [0.5 if truth else 0.3, 2] + ([] if timeline.stream_use is None else [1])
    figure = Figure("timeline", "Class probabilities and stream use over time")
    with figure.axes(sum(heights) + 1.4, rows=len(heights), sharex=True, height_ratios=heights) as (
        bands,
        curves,
        *rest,
    ):
        _draw_bands(bands, {"labelled": truth, "found": found} if truth else {"found": found}, colours, end_s, unit_s)
        probabilities = _thin(timeline.probabilities)
        handles: list[Any] = [
            curves.plot(times, probabilities[:, at], color=colours[at], linewidth=1.2)[0] for at in drawn
        ]
        labels = [run.classes[at] for at in drawn]
        if others := [at for at in range(len(run.classes)) if at not in colours]:
            handles += curves.plot(times, probabilities[:, others].max(1), color=COLOURS[-1], linewidth=1.2)
            labels.append("best other class")
        curves.set(ylabel="probability", ylim=(0, 1.02), xlim=(0, end_s / unit_s))
        if timeline.stream_use is not None:
            rest[0].stackplot(times, _thin(timeline.stream_use).T, labels=run.config.streams, alpha=0.55)
            rest[0].set(ylabel="stream use", ylim=(0, 1))
            rest[0].legend(ncols=4, loc="lower right", bbox_to_anchor=(1, 0.92))
        (rest or [curves])[0].set_xlabel(unit)
        legend_below(curves, handles, labels, columns=3)
    rows = [
        [run.classes[s.label], f"{s.start_s:.1f}", f"{s.end_s:.1f}", percent(s.probabilities[s.label])]
        for s in timeline.segments
    ]
    table = Table("segments", ["Label", "From, s", "To, s", "Confidence, %"], rows[:SHOWN_SEGMENTS])
    return Section(timeline.name, f"{end_s:,.1f} s, {count(len(rows), 'segment')}.", [figure, table])


def _draw_bands(axes: Axes, rows: Mapping[str, Spans], colours: Mapping[int, str], end_s: float, unit_s: float) -> None:
    for row, spans in enumerate(rows.values()):
        bars = [(start_s / unit_s, (min(stop_s, end_s) - start_s) / unit_s) for _, start_s, stop_s in spans]
        axes.broken_barh(bars, (row - 0.4, 0.8), facecolors=[colours.get(label, COLOURS[-1]) for label, _, _ in spans])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _thin(values: Floats) -> Floats:
    return np.array([part.mean(0) for part in np.array_split(values, min(len(values), POINTS))])
