"""The cells of an ablation: one trained model each, kept on disk under a key, and trained in packs."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from msf.decoders.ablation.grid import Variant
from msf.decoders.catalogue import DECODERS, Entry
from msf.decoders.config import Config
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Labels
from msf.decoders.learning.classification import Assignment, fit
from msf.decoders.learning.fold_result import Scored, score_fitted
from msf.decoders.splits.folds import Split
from msf.decoders.splits.plan import open_cache
from msf.pipeline.cluster.resources import current_seat
from msf.pipeline.store.store import Store
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.files import digest_json

# How many hidden units times clips a step, over all members, a device takes before packing stops paying.
PACK_WIDTH = {"cpu": 12_000, "mps": 100_000, "cuda": 500_000}


@dataclass(frozen=True, eq=False)
class Cell:
    variant: Variant
    split: Split
    seed: int
    name: str  # a hash of the configuration, the seed and the fold's name
    inputs: str  # a hash of the clips, labels, split and recipes

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.seed, self.split.train, self.split.val)

    def path(self, folder: Path) -> Path:
        return folder / "cells" / f"{self.name}-{self.inputs}.safetensors"


@dataclass(frozen=True)
class Pack:
    """Cells of one configuration that train as one model."""

    cells: list[Cell]
    entry: Entry  # a worker has not seen the decoders that a user's script adds
    store: Path
    labels: Labels
    folder: Path
    device: str
    ablation: str  # tells a worker when what it has loaded is from another command


def pack_cells(cells: Sequence[Cell], device: str) -> list[list[Cell]]:
    """The costliest first, so that no worker is left with a long pack at the end."""
    alike: defaultdict[tuple[Variant, int], list[Cell]] = defaultdict(list)
    for cell in cells:
        alike[cell.variant, cell.assignment.batches(cell.variant.config)].append(cell)
    packs = []
    for (variant, _), own in alike.items():
        config = variant.config  # a CNN's members run one by one anyway
        most = (
            1
            if DECODERS[config.decoder].kind.reads_images
            else max(1, PACK_WIDTH[device] // (config.hidden * config.batch_size))
        )
        count = -(-len(own) // most)
        packs += [own[start::count] for start in range(count)]
    return sorted(
        packs, key=lambda pack: -len(pack) * len(pack[0].variant.config.streams) * pack[0].variant.config.epochs
    )


def train_pack(pack: Pack) -> None:
    """Runs on a worker, and writes each cell's file. A cell whose loss turns NaN is written as failed."""
    config = pack.cells[0].variant.config
    DECODERS[config.decoder] = pack.entry
    cache = _loaded(pack, config, current_seat(pack.device).device)
    checkpoints = pack.folder / "cells" / f".{digest_json([cell.path(pack.folder).name for cell in pack.cells])}"
    trained = fit(cache, pack.labels, config, [cell.assignment for cell in pack.cells], checkpoints=checkpoints)
    for cell, fitted in zip(pack.cells, trained, strict=True):
        scored = None if fitted.diverged else score_fitted(fitted, cache, pack.labels, cell.split)
        if scored is None or not np.isfinite(scored.probabilities).all():
            scored = Scored(cell.split.test[:0], np.empty(0), [], np.nan, [], {"failure": "the loss turned NaN"})
        scored.save(cell.path(pack.folder))
    shutil.rmtree(checkpoints, ignore_errors=True)


_recent: dict[tuple[object, ...], Cache] = {}


def _loaded(pack: Pack, config: Config, device: torch.device) -> Cache:
    """Packs of one subset of streams mostly come together, so a worker loads each subset about once."""
    key = (pack.ablation, pack.store, config.streams, config.steps, config.augment, device)
    if (cache := _recent.get(key)) is None:
        _recent.clear()
        cache = open_cache(_store(pack.store, pack.ablation), pack.labels.keys, config)
        cache.load(device, training_dtype(device))
        _recent[key] = cache
    return cache


@lru_cache(maxsize=4)
def _store(path: Path, ablation: str) -> Store:
    return Store(path)
