"""`msf shape-filters`: the correlation image of a store's spectrograms or pictures, and the shapes that it gives."""

from pathlib import Path

from msf.decoders.data.examples import usable_clips
from msf.decoders.reports.shapes import write_shapes_report
from msf.decoders.shaping.correlation import correlate
from msf.decoders.shaping.images import middle_pictures, stored_images
from msf.decoders.shaping.lasso import check_sizes, shape_layers
from msf.decoders.shaping.shapes import Shapes
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import check_choice
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import warnings_so_far
from msf.pipeline.system.outputs import refuse_to_replace

MAX_SPECTROGRAMS, MAX_PICTURES = 2000, 200  # of more clips, an even sample


@command
def shape_filters(
    store: PathLike,
    output: PathLike,
    *,
    stream: str | None = None,
    layers: int = 4,
    taps: int = 9,
    pool: int = 2,
    source: PathLike | None = None,
    overwrite: bool = False,
) -> Shapes:
    """Write shapes.json and report.html. No label is read, and no clip that the source marks as a test clip."""
    check_sizes(layers, taps, pool)
    opened, folder = Store(store), Path(output)
    refuse_to_replace(folder, overwrite=overwrite, inputs=[store, source])
    name = stream or next((name for name in ("spectrogram", *opened.streams) if name in opened.streams), "spectrogram")
    check_choice("stream", name, opened.streams)
    clips, recipe = usable_clips(opened, [name]), opened.recipes[name]
    clips = [clip for clip in clips if clip.clip.split != "test"] or clips
    clips = clips[:: -(-len(clips) // (MAX_PICTURES if recipe.encoding else MAX_SPECTROGRAMS))]
    correlation = correlate(
        middle_pictures(clips, recipe, source) if recipe.encoding else stored_images(clips, opened.index(name))
    )
    shaped = shape_layers(correlation, layers=layers, taps=taps, pool=pool)
    values = "bands" if recipe.kind == "spectrogram" else "features"
    axes = ("rows", "columns") if recipe.encoding else ("steps", values)
    shapes = Shapes(folder, name, axes, correlation, shaped)
    write_json(folder / "shapes.json", shapes.to_dict() | {"warnings": warnings_so_far()})
    write_shapes_report(shapes, warnings_so_far())
    return shapes
