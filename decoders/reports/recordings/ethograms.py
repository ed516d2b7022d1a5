"""True and predicted ethograms side by side, with the gate over time."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from msf.decoders.reports.page.document import Section
from msf.decoders.reports.page.figures import COLOURS, Figure, legend_below, short
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.scores.segments import Agreement
from msf.decoders.segmentation.results import RecordingResults

SHOWN_EXCERPTS, SHOWN_BOUTS = 8, 50
GATE_COLOURS = "cividis"


def ethogram_section(
    results: RecordingResults, streams: Sequence[str], *, title: str = "Ethograms", name: str = "ethograms"
) -> Section:
    agreements = results.scores.agreements
    ranked = np.argsort([each.right_s / each.truth.duration_s for each in agreements], kind="stable")
    shown = ranked[np.unique(np.linspace(0, len(ranked) - 1, SHOWN_EXCERPTS).round().astype(int))].tolist()
    has_gate = any(results.labellings[at].gate is not None for at in shown)
    gate_colours = matplotlib.colormaps[GATE_COLOURS](np.linspace(0.05, 0.95, len(streams)))
    figure = Figure(name, "True and predicted bouts over time")
    names = [*results.classes, *(f"gate: {stream}" for stream in streams if has_gate)]
    with figure.axes(len(shown) * (1 + 0.3 * has_gate) + 0.3 + 0.07 * len(names), rows=len(shown)) as panels:
        for axes, at in zip(panels, shown, strict=True):
            agreement, gate = agreements[at], results.labellings[at].gate
            start_s, end_s = _shown_span(agreement)
            for row, bouts in enumerate((agreement.truth, agreement.found)):
                _draw_bouts(axes, bouts.within(start_s, end_s), row)
            if gate is not None:
                edges_s = np.linspace(agreement.truth.start_s, agreement.truth.end_s, len(gate) + 1)
                bounds = 1.6 + 0.8 * np.pad(gate.cumsum(1), ((0, 0), (1, 0)))
                for stream, colour in enumerate(gate_colours):
                    axes.stairs(bounds[:, stream + 1], edges_s, baseline=bounds[:, stream], fill=True, color=colour)
            rows = ["true", "predicted", *["gate"] * (gate is not None)]
            right = f"{agreement.right_s / agreement.truth.duration_s:.0%} right"
            axes.set_title(f"{short(results.excerpts[at].name, 48)}: {right}", loc="left", size=9)
            axes.set_yticks(range(len(rows)), rows)
            axes.set(xlim=(start_s, end_s), ylim=(len(rows) - 0.5, -0.5))
            axes.ticklabel_format(axis="x", useOffset=False)
            axes.tick_params(labelsize=9)
        panels[-1].set_xlabel("seconds")
        handles = [Patch(**_style(label)) for label in range(len(results.classes))]
        legend_below(panels[0], handles + [Patch(color=c) for c in gate_colours if has_gate], names, columns=3)
    text = f"{len(shown)} of the {len(agreements):,} test recordings or blocks, spread from the worst to the best."
    if any(len(agreements[at].truth) > SHOWN_BOUTS for at in shown):
        text += f" Of a long one, the middle {SHOWN_BOUTS} bouts are drawn; predictions.csv has them all."
    return Section(title, text, [figure])


def _shown_span(agreement: Agreement) -> tuple[float, float]:
    truth = agreement.truth
    if len(truth) <= SHOWN_BOUTS:
        return truth.start_s, truth.end_s
    first = (len(truth) - SHOWN_BOUTS) // 2
    return float(truth.starts_s[first]), float(truth.ends_s[first : first + SHOWN_BOUTS].max())


def _draw_bouts(axes: Axes, bouts: Segmentation, row: int) -> None:
    """Bouts that overlap share the row's height."""
    lanes, free_from_s = np.zeros(len(bouts), int), [-np.inf]
    for at, (_, start_s, end_s, _) in enumerate(bouts.rows()):
        lanes[at] = next(
            (lane for lane, free_s in enumerate(free_from_s) if free_s <= start_s + 1e-6), len(free_from_s)
        )
        free_from_s[lanes[at] : lanes[at] + 1] = [end_s]
    height = 0.8 / len(free_from_s)
    for label, lane in sorted(set(zip(bouts.labels.tolist(), lanes.tolist(), strict=True))):
        drawn = bouts.only((bouts.labels == label) & (lanes == lane))
        spans = list(zip(drawn.starts_s, drawn.lengths_s, strict=True))
        axes.broken_barh(spans, (row - 0.4 + lane * height, height), **_style(label))


def _style(label: int) -> dict[str, Any]:
    """Once the colours run out, they come again with hatching."""
    rounds, colour = divmod(label, len(COLOURS))
    return {"facecolor": COLOURS[colour], "hatch": ("", "////", "....", "xxxx")[rounds % 4], "linewidth": 0}
