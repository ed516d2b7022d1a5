"""The images that filters are shaped on: a stream's stored arrays, or the clips' pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.sampling import Sampling
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.store.store import StoredClip
from msf.pipeline.system.errors import MsfError, UnreadableError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import progress

LONG_SIDE_PX = 320


def stored_images(clips: Sequence[StoredClip], index: StreamIndex) -> Iterator[NDArray[np.float32]]:
    """Less each column's mean over the clips, as a decoder sees them."""
    keys = [clip.key or "" for clip in clips]
    mean = np.mean([index.read(key).values.mean(0, dtype=np.float32) for key in keys], axis=0)
    return (index.read(key).values - mean for key in keys)


def middle_pictures(
    clips: Sequence[StoredClip], recipe: Recipe, source: PathLike | None
) -> Iterator[NDArray[np.float32]]:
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
