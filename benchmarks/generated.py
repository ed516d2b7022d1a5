"""Stores of generated features, for benchmarks whose cost does not depend on what the features show."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.features import Features
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import is_store
from msf.pipeline.store.writer import StoreWriter


def generated_store(path: Path, clips: int, classes: int, shapes: Mapping[str, tuple[int, int]], preset: str) -> Path:
    """`shapes` gives (steps, dim) for each stream. No groups are named, so training has to look for them."""
    if is_store(path):
        return path
    random = np.random.default_rng(0)
    listed = [Clip(f"{n % classes}/{n}.mp4", labels=(str(n % classes),)) for n in range(clips)]
    stamps = {clip.file: Stamp(f"{n:032x}", 0) for n, clip in enumerate(listed)}
    centres = {name: 0.2 * random.random((classes, dim), np.float32) for name, (_, dim) in shapes.items()}
    with StoreWriter(
        path, [Recipe(name, "imported") for name in shapes], {"preset": preset}, overwrite=False
    ) as writer:
        writer.add_fingerprints({stamp.token: stamp.token for stamp in stamps.values()})
        writer.add_listing(Listing(Source(path / "generated", path, listed), stamps, list(shapes)))
        for n, stamp in enumerate(stamps.values()):
            values = {
                name: random.random(shape, np.float32) + centres[name][n % classes] for name, shape in shapes.items()
            }
            writer.add(
                stamp.token,
                {name: Features(v.astype("f2"), (np.arange(len(v)) + 0.5) / len(v), 1) for name, v in values.items()},
            )
            writer.flush_if_due()
    return path
