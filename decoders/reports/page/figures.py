"""Drawing with Matplotlib so that one SVG suits a light and a dark page."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.text import Text

from msf.decoders.scores.intervals import Interval
from msf.pipeline.system.fonts import font_families, missing_glyphs_ignored
from msf.pipeline.system.log import printable

INK = "#1b1b1c"  # the page replaces it by its own text colour
COLOURS = ("#3b82d6", "#e5792a", "#2aa874", "#c757b6", "#d4a514", "#7d6fe0", "#dc4f5c", "#27a9bd", "#8c9a2b", "#8a8f98")
SHADES = colors.LinearSegmentedColormap.from_list("shades", [f"{COLOURS[0]}0a", f"{COLOURS[0]}ff"])
WIDTH_IN = 6.0
STYLE: Any = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK
    ),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.alpha": 0.12,
    "font.size": 10,
    "legend.fontsize": 9,
    "savefig.transparent": True,
    "svg.fonttype": "none",
    "svg.hashsalt": "msf",
    "pdf.fonttype": 42,
}


@dataclass
class Figure:
    name: str  # of its files
    description: str
    svg: str = ""
    pdf: bytes = b""

    @property
    def inline(self) -> str:
        """Matplotlib has escaped all text."""
        drawing = re.sub(
            r"<metadata>.*?</metadata>| xmlns(:\w+)?=\"[^\"]*\"",
            "",
            self.svg[self.svg.index("<svg") :],
            flags=re.DOTALL,
        )
        return drawing.replace(INK, "currentColor")

    @contextmanager
    def axes(self, height_in: float, *, rows: int = 1, columns: int = 1, **options: Any) -> Iterator[list[Axes]]:
        """Draw on the axes within the block; the figure is rendered when it ends."""
        with matplotlib.rc_context(STYLE), missing_glyphs_ignored():
            canvas = Canvas((WIDTH_IN, height_in), layout="constrained")
            yield list(canvas.subplots(rows, columns, squeeze=False, **options).flat)
            texts = canvas.findobj(Text)
            families = font_families("".join(text.get_text() for text in texts))
            for text in texts:
                text.set_fontfamily(families)
            svg, pdf = io.StringIO(), io.BytesIO()
            canvas.savefig(svg, format="svg", metadata={"Date": None})
            canvas.set_layout_engine("none")
            canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        self.svg, self.pdf = svg.getvalue(), pdf.getvalue()


def short(label: str, limit: int = 26) -> str:
    text = printable(" ".join(label.split()))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def legend_below(axes: Axes, handles: Sequence[Any], labels: Sequence[str], *, columns: int = 3) -> None:
    """The labels are given apart, since Matplotlib would drop one that starts with "_"."""
    axes.figure.legend(
        handles, [short(label, 90 // columns) for label in labels], loc="outside lower center", ncols=columns
    )


def interval_chart(
    figure: Figure,
    labels: Sequence[str],
    scores: Sequence[Interval],
    marked: Sequence[bool],
    title: str,
    *,
    chance: float | None = None,
) -> None:
    """A row for each share, in percent."""
    with figure.axes(0.7 + 0.27 * len(labels)) as (axes,):
        for row, (score, is_marked) in enumerate(zip(scores, marked, strict=True)):
            if score.bounds:
                ends = [100 * bound for bound in score.bounds]
                axes.plot(ends, [row, row], color=COLOURS[is_marked], linewidth=2, alpha=0.5)
            axes.plot([100 * score.value], [row], "o", color=COLOURS[is_marked])
        if chance is not None:
            axes.axvline(100 * chance, color=COLOURS[-1], linestyle="--", linewidth=1)
            axes.text(100 * chance, -0.6, "chance", ha="center", va="bottom")
        axes.set_yticks(range(len(labels)), [short(label, 48) for label in labels])
        axes.set(xlabel=title, ylim=(len(labels) - 0.5, -0.5))
        axes.grid()
