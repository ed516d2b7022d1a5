"""The trials of an ablation: one trained model each, kept on disk under a key, and trained in packs."""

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
from msf.decoders.data.cache import Cache, open_cache
from msf.decoders.data.examples import Labels
from msf.decoders.learning.classification import Assignment, fit
from msf.decoders.learning.fold_result import FoldResult, score_fitted
from msf.decoders.splits.folds import Split
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.store.store import Store
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.hashing import digest_json

# How many hidden units times clips a step, over all members, a device takes before packing stops paying.
PACK_WIDTH = {"cpu": 12_000, "mps": 100_000, "cuda": 500_000}


@dataclass(frozen=True, eq=False)
class Trial:
    variant: Variant
    split: Split
    seed: int
    name: str  # a hash of the configuration, the seed and the fold's name
    inputs: str  # a hash of the clips, labels, split and recipes
    folder: Path

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.seed, self.split.train, self.split.val)

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}-{self.inputs}.safetensors"


@dataclass(frozen=True)
class Pack:
    """Trials of one configuration that train as one model."""

    trials: list[Trial]
    entry: Entry  # a worker has not seen the decoders that a user's script adds
    store: Path
    labels: Labels
    device: str
    ablation: str  # tells a worker when what it has loaded is from another command


def pack_trials(trials: Sequence[Trial], device: str) -> list[list[Trial]]:
    """The costliest first, so that no worker is left with a long pack at the end."""
    alike: defaultdict[tuple[Variant, int], list[Trial]] = defaultdict(list)
    for trial in trials:
        alike[trial.variant, trial.assignment.batches(trial.variant.config)].append(trial)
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
    """Runs on a worker, and writes each trial's file. A trial whose loss turns NaN is written as failed."""
    config = pack.trials[0].variant.config
    DECODERS[config.decoder] = pack.entry
    cache = _loaded(pack, config, worker_resources(pack.device).device)
    checkpoints = pack.trials[0].folder / f".{digest_json([trial.path.name for trial in pack.trials])}"
    trained = fit(cache, pack.labels, config, [trial.assignment for trial in pack.trials], checkpoints=checkpoints)
    for trial, fitted in zip(pack.trials, trained, strict=True):
        scored = None if fitted.diverged else score_fitted(fitted, cache, pack.labels, trial.split)
        if scored is None or not np.isfinite(scored.probabilities).all():
            scored = FoldResult(trial.split.test[:0], np.empty(0), [], np.nan, [], {"failure": "the loss turned NaN"})
        scored.save(trial.path)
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
