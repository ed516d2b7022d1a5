"""The trials of an ablation: one configuration, fold and seed each, kept on disk under a key, and trained in packs."""

import math
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from msf.decoders.ablation.folder import TRIALS_FOLDER
from msf.decoders.ablation.grid import Variant
from msf.decoders.catalogue import DECODERS, Entry, decoder_digest
from msf.decoders.config import Config
from msf.decoders.data.cache import Cache, open_cache
from msf.decoders.data.examples import Examples, Labels
from msf.decoders.learning.classification import TrainingData
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.fold_result import FoldResult, score_fitted
from msf.decoders.learning.resumable import run_missing_trials
from msf.decoders.learning.shared_fits import shared_fits
from msf.decoders.learning.tuning import fit, models_to_train
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.folds import Split
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.reporting import task_progress
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.store.store import Store
from msf.pipeline.system.devices import training_dtype
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import count, log
from msf.pipeline.system.tensors import read_tensors, write_tensors

WEIGHTS = "weights."  # the prefix of a model's tensors in its trial's file
# How many hidden units times clips a step, over all members, a device takes before packing stops paying.
PACK_WIDTH = {"cpu": 12_000, "mps": 100_000, "cuda": 500_000}


@dataclass(frozen=True, eq=False)
class Trial:
    variant: Variant
    split: Split
    seed: int
    path: Path  # named by a hash of the configuration, seed and fold, and by one of the clips, labels and recipes
    keeps_weights: bool  # those of the first split do, since best/ hands that model over or shows clips with it

    def result(self) -> FoldResult | None:
        """None if the loss turned NaN."""
        tensors, facts = read_tensors(self.path)
        arrays = {name: tensor for name, tensor in tensors.items() if not name.startswith(WEIGHTS)}
        return FoldResult.from_tensors(arrays, facts) if facts else None

    def classifier(self, data: TrainingData) -> Classifier:
        tensors, facts = read_tensors(self.path)
        state = {name.removeprefix(WEIGHTS): tensor for name, tensor in tensors.items() if name.startswith(WEIGHTS)}
        config = replace(self.variant.config, skip=facts["training"]["skip"])
        return Classifier.restore(config, data.cache.dims, len(data.labels.classes), state, data.labels.task)


@dataclass(frozen=True)
class Pack:
    """Trials of one configuration that train as one model."""

    trials: list[Trial]
    entry: Entry  # a worker does not know the decoders that a user's script adds
    store: Path
    labels: Labels
    groups: Positions
    device: str
    shared_fits: Path  # new for each command, so it also tells a worker when what it has loaded is from another


def plan_trials(
    plan: EvaluationPlan, examples: Sequence[Examples], variants: Sequence[Variant], seeds: Sequence[int], folder: Path
) -> list[Trial]:
    inputs: dict[tuple[int, tuple[str, ...], str], str] = {}
    trials = []
    for variant in variants:
        for split in plan.splits:
            if (key := (variant.store, variant.config.streams, split.name)) not in inputs:
                inputs[key] = plan.inputs_digest(examples[variant.store], variant.config, [split])
            is_first = split is plan.splits[0]
            for seed in seeds:
                name = f"{decoder_digest(variant.config, seed, split.name, is_first)}-{inputs[key]}.safetensors"
                trials.append(Trial(variant, split, seed, folder / TRIALS_FOLDER / name, is_first))
    return trials


def train_missing(
    trials: Sequence[Trial], examples: Sequence[Examples], groups: Positions, folder: Path, compute: Compute
) -> int:
    """Train this job's share of the trials that are not on disk, and return how many those were."""
    on_disk = {path.name for path in (folder / TRIALS_FOLDER).iterdir()}
    outdated = {name.partition("-")[0] for name in on_disk - {trial.path.name for trial in trials}}
    if changed := sum(t.path.name.partition("-")[0] in outdated and t.path.name not in on_disk for t in trials):
        log.info(f"The clips, labels, split or recipes of {count(changed, 'finished trial')} have changed.")

    def describe(pack: list[Trial]) -> Pack:
        variant = pack[0].variant
        store, labels = examples[variant.store].store, examples[variant.store].labels
        return Pack(pack, DECODERS[variant.config.decoder], store.path, labels, groups, compute.device, fits)

    needs = [folder, *(of_store.store.path for of_store in examples)]
    with shared_fits(folder / TRIALS_FOLDER) as fits:
        packs = pack_trials(trials, compute.device_kind())
        return run_missing_trials(packs, describe, train_pack, compute, needs=needs)


def pack_trials(trials: Sequence[Trial], device: str) -> list[list[Trial]]:
    """Packs with the most streams come first, so that no worker is left with a long pack at the end.

    A configuration's packs are neighbours, so that workers compute what the folds' models share for different folds.
    """
    alike: defaultdict[tuple[Variant, int], list[Trial]] = defaultdict(list)
    for trial in trials:
        alike[trial.variant, math.ceil(len(trial.split.train) / trial.variant.config.batch_size)].append(trial)
    packs = []
    for (variant, _), of_variant in alike.items():
        config = variant.config
        is_cnn = DECODERS[config.decoder].kind.reads_images  # its members run one by one anyway
        most = 1 if is_cnn else max(1, PACK_WIDTH[device] // (config.hidden * config.batch_size))
        parts = math.ceil(len(of_variant) / most)
        packs += [of_variant[start::parts] for start in range(parts)]
    return sorted(packs, key=lambda pack: -len(pack[0].variant.config.streams))


def train_pack(pack: Pack) -> None:
    """Runs on a worker, and writes each trial's file. That of a trial whose loss turns NaN is empty."""
    config = pack.trials[0].variant.config
    DECODERS[config.decoder] = pack.entry
    cache = _loaded(pack, config, worker_resources(pack.device).device)
    data = TrainingData(cache, pack.labels, pack.groups, pack.shared_fits)
    checkpoints = pack.trials[0].path.with_name(f".{digest_json([trial.path.name for trial in pack.trials])}")
    runs = [(trial.seed, trial.split) for trial in pack.trials]
    epochs = config.epochs * sum(models_to_train(config, split) for _, split in runs)
    trained = fit(data, config, runs, checkpoints=checkpoints, on_epoch=task_progress(epochs))
    for trial, fitted in zip(pack.trials, trained, strict=True):
        result = None if fitted.diverged else score_fitted(fitted, data, trial.split)
        if result is None or not np.isfinite(result.probabilities).all():
            write_tensors(trial.path, {})
            continue
        tensors, facts = result.to_tensors()
        state: dict[str, Tensor] = fitted.classifier.decoder.state_dict() if trial.keeps_weights else {}
        write_tensors(trial.path, tensors | {WEIGHTS + name: tensor for name, tensor in state.items()}, facts)
    shutil.rmtree(checkpoints, ignore_errors=True)


_recent: dict[tuple[object, ...], Cache] = {}


def _loaded(pack: Pack, config: Config, device: torch.device) -> Cache:
    """Packs of one subset of streams mostly come together, so a worker loads each subset about once."""
    key = (pack.shared_fits, pack.store, config.streams, config.steps, config.augment, device)
    if (cache := _recent.get(key)) is None:
        _recent.clear()
        cache = open_cache(_store(pack.store, pack.shared_fits), pack.labels.keys, config)
        cache.load(device, training_dtype(device))
        _recent[key] = cache
    return cache


@lru_cache(maxsize=4)
def _store(path: Path, command: Path) -> Store:
    return Store(path)
