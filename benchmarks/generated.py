"""Stores of generated features, for benchmarks whose cost does not depend on what the features show."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from msf.decoders.data.examples import Examples, labelled_clips
from msf.decoders.splits.groups import find_groups
from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.features import Features
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import Store, is_store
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


def widened_store(path: Path, real: Store, clips: int, classes: int) -> Path:
    """More classes and clips than a real store has, about as hard to learn.

    Each further set of classes is the real set with the standardised columns of every stream shuffled. Where a class
    needs more clips than it has, they are blends of two clips of one group, which keep that group.
    """
    if is_store(path):
        return path
    random = np.random.default_rng(0)
    examples = Examples.of(real, labelled_clips(real, real.streams))
    groups, keys, labels = find_groups(examples).groups, examples.labels.keys, np.array(examples.labels.indices)[:, 0]
    known = len(examples.labels.classes)
    columns = [{name: random.permutation(real.index(name).dim) for name in real.streams} for _ in range(classes)]
    orders = [random.permutation(np.flatnonzero(labels == label % known)) for label in range(classes)]
    firsts = [orders[n % classes][n // classes % len(orders[n % classes])] for n in range(clips)]
    listed = [
        Clip(f"{n}.mp4", labels=(str(n % classes),), group=f"{n % classes}-{groups[first]}")
        for n, first in enumerate(firsts)
    ]
    rows = {
        name: np.concatenate([real.index(name).read(key).values for key in keys], dtype="f4") for name in real.streams
    }
    moments = {name: (values.mean(0), values.std(0) + 1e-6) for name, values in rows.items()}
    stamps = {clip.file: Stamp(f"{n:032x}", 0) for n, clip in enumerate(listed)}
    with StoreWriter(path, list(real.recipes.values()), {"preset": "default"}, overwrite=False) as writer:
        writer.add_fingerprints({stamp.token: stamp.token for stamp in stamps.values()})
        writer.add_listing(Listing(Source(path / "generated", path, listed), stamps, list(real.streams)))
        for n, (stamp, first) in enumerate(zip(stamps.values(), firsts, strict=True)):
            second = random.choice(np.flatnonzero((groups == groups[first]) & (labels == labels[first])))
            share = random.uniform(-0.5, 0.5) * (n // classes >= len(orders[n % classes]))
            streams = {}
            for name, order in columns[n % classes // known].items():
                one, other = (real.index(name).read(keys[at]) for at in (first, second))
                blend = (1 - share) * one.values.astype("f4") + share * other.values[::-1]
                mean, deviation = moments[name]
                shuffled = ((blend - mean) / deviation)[:, order] * deviation + mean
                streams[name] = replace(one, values=shuffled.astype("f2"))
            writer.add(stamp.token, streams)
            writer.flush_if_due()
    return path
