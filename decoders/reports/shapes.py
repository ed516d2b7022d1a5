"""The report of `msf shape-filters`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from msf.decoders.reports.page.document import Page, Section
from msf.decoders.reports.page.figures import COLOURS, SHADES, Figure
from msf.decoders.reports.page.tables import Table
from msf.decoders.shaping.correlation import RADIUS, Image
from msf.decoders.shaping.shapes import Shapes
from msf.pipeline.system.log import count

NEAR = 12


def write_shapes_report(shapes: Shapes, warnings: Sequence[str]) -> None:
    correlation = Figure("correlation", "The correlation image, near the centre and as a whole")
    with correlation.axes(2.8, columns=2) as panels:
        for axes, radius in zip(panels, (NEAR, RADIUS), strict=True):
            drawn = _draw(axes, shapes, shapes.correlation.image, radius, cmap="magma")
            axes.figure.colorbar(drawn, ax=axes, shrink=0.7)

    columns = min(4, len(shapes.layers))
    rows, reach = -(-len(shapes.layers) // columns), max(int(np.abs(layer.taps).max()) for layer in shapes.layers) + 1
    taps, fields = Figure("shapes", "Each layer's taps"), Figure("fields", "The receptive field after each layer")
    for figure in (taps, fields):
        with figure.axes(1.9 * rows, rows=rows, columns=columns) as panels:
            for number, (axes, layer) in enumerate(zip(panels, shapes.layers, strict=False), 1):
                image = np.zeros_like(layer.field)
                image[*(layer.taps.T + RADIUS)] = 1
                extent = int(np.abs(np.argwhere(layer.field > 0) - RADIUS).max(initial=0)) + 1
                shown = (image, reach) if figure is taps else (np.sqrt(layer.field), min(extent, RADIUS))
                _draw(axes, shapes, *shown, cmap=SHADES, vmin=0)
                axes.plot(0, 0, "+", color=COLOURS[1], markersize=4)
                axes.set_title(f"Layer {number}", size=10)
            for axes in panels[len(shapes.layers) :]:
                axes.set_axis_off()

    bounds = (
        "The bound on a layer's Gaussian complexity grows with the RMS difference between the two of its taps that "
        "differ most. Here it is in deviations of the input, and lower is better. The LASSO covers the correlation "
        "image and does not minimise the bound, so a long shape can have a higher one than the square."
    )
    Page(
        f"Filter shapes for {shapes.stream}",
        f"Learned without labels from {count(shapes.correlation.images, 'clip')}.",
        sections=[
            Section(
                "The correlation image", "Pearson's r of a value with its neighbour at each offset.", [correlation]
            ),
            Section(
                "Each layer's shape", "Offsets are in the layer's own steps, after the poolings before it.", [taps]
            ),
            Section("The receptive field", f"In steps of the input, up to {RADIUS} from the centre.", [fields]),
            Section("The bound", bounds, [shapes_table(shapes)]),
        ],
        warnings=warnings,
    ).write(shapes.path / "report.html")


def shapes_table(shapes: Shapes) -> Table:
    rows = []
    for number, layer in enumerate(shapes.to_dict()["layers"], 1):
        taps = " ".join(f"±({a}, {b})" for a, b in layer["taps"] if (a, b) > (0, 0))
        rows.append([str(number), f"{layer['bound']:.3f}", f"{layer['square_bound']:.3f}", taps])
    return Table(
        "shapes", ["Layer", "Bound", "3x3 square's", f"Taps besides the centre ({', '.join(shapes.axes)})"], rows
    )


def _draw(axes: Axes, shapes: Shapes, image: Image, radius: int, **style: Any) -> Any:
    """Pictures as they are seen; other data with time running to the right."""
    near, edge = image[(kept := slice(RADIUS - radius, RADIUS + radius + 1)), kept], radius + 0.5
    is_picture = shapes.axes[0] == "rows"
    across, up = shapes.axes[::-1] if is_picture else shapes.axes
    axes.set(xlabel=across, ylabel=up)
    axes.tick_params(labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, symmetric=True))
    extent = (-edge, edge, edge, -edge) if is_picture else (-edge, edge, -edge, edge)
    origin: Any = "upper" if is_picture else "lower"
    return axes.imshow(near if is_picture else near.T, extent=extent, origin=origin, interpolation="none", **style)
