"""`msf shape-filters`: the correlation image of a store's spectrograms or pictures, and the shapes that it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.decoders.data.examples import usable_clips
from msf.decoders.reports.shapes import write_shapes_report
from msf.decoders.shaping.correlation import correlate
from msf.decoders.shaping.lasso import check_sizes, shape_layers
from msf.decoders.shaping.shapes import Shapes
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, UnreadableError, check_choice
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import progress
from msf.pipeline.system.outputs import refuse_to_replace

MAX_SPECTROGRAMS, MAX_PICTURES = 2000, 200  # of more clips, an even sample
LONG_SIDE_PX = 320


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
    refuse_to_replace(folder, overwrite=overwrite)
    name = stream or next((own for own in ("spectrogram", *opened.streams) if own in opened.streams), "spectrogram")
    check_choice("stream", name, opened.streams)
    clips, recipe = usable_clips(opened, [name]), opened.recipes[name]
    clips = [clip for clip in clips if clip.clip.split != "test"] or clips
    clips = clips[:: -(-len(clips) // (MAX_PICTURES if recipe.encoding else MAX_SPECTROGRAMS))]
    correlation = correlate(_pictures(clips, recipe, source) if recipe.encoding else _arrays(clips, opened.index(name)))
    shaped = shape_layers(correlation, layers=layers, taps=taps, pool=pool)
    axes = ("rows", "columns") if recipe.encoding else ("steps", "bands" if recipe.is_audio else "features")
    shapes = Shapes(folder, name, axes, correlation, shaped)
    write_shapes_report(shapes)
    write_json(folder / "shapes.json", shapes.to_dict())
    return shapes


def _arrays(clips: Sequence[StoredClip], index: StreamIndex) -> Iterator[NDArray[np.float32]]:
    """Less each column's mean over the clips, as a decoder sees them."""
    keys = [clip.key or "" for clip in clips]
    mean = np.mean([index.read(key).values.mean(0, dtype=np.float32) for key in keys], axis=0)
    return (index.read(key).values - mean for key in keys)


def _pictures(clips: Sequence[StoredClip], recipe: Recipe, source: PathLike | None) -> Iterator[NDArray[np.float32]]:
    """Each clip's middle picture, in grey, with square pixels."""
    from msf.pipeline.encoder.pictures import pictures_of
    from msf.pipeline.reader.process import survey

    assert recipe.encoding
    unscaled = replace(recipe.encoding, height_px=1024, width_px=1024)
    middle, found = replace(recipe, sampling=Sampling("spread", 1), encoding=unscaled), False
    with progress("Reading", len(clips), "clips") as advance:
        for clip in clips:
            advance(1)
            try:
                size = survey(path := clip.path_under(source)).size
                _, (picture,) = pictures_of(path, clip.clip.segment, [middle])[recipe.name]
            except UnreadableError:
                continue
            grey, found = picture.mean(-1, dtype=np.float32), True
            scale = min(1, LONG_SIDE_PX / max(size), max(grey.shape) / max(size))
            width, height = (max(1, round(side * scale)) for side in size)
            yield np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA), np.float32)
    if not found:
        raise MsfError(
            f"{recipe.name} is shaped on pixels, and the media cannot be read; --source says where they are."
        )
