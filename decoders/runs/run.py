"""A RUN on disk: a trained decoder with all that `predict` needs. docs/store-format.md lists its files."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned, align
from msf.decoders.data.examples import Examples
from msf.decoders.learning.classifier import Classifier
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.features import Features
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, first_line, preview
from msf.pipeline.system.files import PathLike, check_format_version, read_json, refuse_to_replace, write_json
from msf.pipeline.system.log import log
from msf.pipeline.system.tensors import read_tensors, write_tensors

FORMAT_VERSION = 1
CONFIG_FILE, WEIGHTS_FILE, SEEN_FILE, UNFINISHED = "config.json", "weights.safetensors", "seen.json", ".unfinished"


@dataclass(frozen=True)
class Run:
    path: Path
    classifier: Classifier = field(repr=False)
    classes: list[str]
    recipes: list[Recipe] = field(repr=False)
    store_path: Path
    clip_s: float  # the median length of the training clips
    key: str  # a hash of the configuration and of all its inputs
    seed: int

    @property
    def config(self) -> Config:
        return self.classifier.decoder.config

    @property
    def heard(self) -> list[bool]:
        """Which of its streams are sound."""
        return [bool(recipe.sound) for recipe in self.recipes]

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(read_json(self.path / "metrics.json"))

    @classmethod
    def of(cls, path: Path, classifier: Classifier, examples: Examples, *, key: str, seed: int) -> "Run":
        store, streams = examples.store, classifier.decoder.config.streams
        indexes = [store.index(stream) for stream in streams]
        durations_s = [max(index.duration_s(key) for index in indexes if key in index) for key in examples.labels.keys]
        recipes = [index.recipe for index in indexes]
        return cls(
            path, classifier, examples.labels.classes, recipes, store.path, float(np.median(durations_s)), key, seed
        )

    def save(self) -> None:
        """The configuration goes last: a folder that has it is a whole run."""
        write_tensors(self.path / WEIGHTS_FILE, self.classifier.decoder.state_dict())
        content = {
            "format_version": FORMAT_VERSION,
            "key": self.key,
            "config": asdict(self.config),
            "seed": self.seed,
            "classes": self.classes,
            "multi_label": self.classifier.multi_label,
            "temperature": self.classifier.temperature,
            "dims": self.classifier.decoder.dims,
            "recipes": [recipe.to_dict() for recipe in self.recipes],
            "clip_s": self.clip_s,
            "store": str(self.store_path),
            "store_from_run": os.path.relpath(self.store_path, self.path),
        }
        write_json(self.path / CONFIG_FILE, content)

    def open_store(self, path: PathLike | None = None) -> Store:
        """A store whose features this run can read: its own, unless another is named."""
        store = Store(self.store_path if path is None else path)
        for recipe in self.recipes:
            if recipe.name not in store.recipes:
                raise MsfError(f"{store.path} lacks the stream {recipe.name}, which {self.path} was trained on.")
            if (stored := store.recipes[recipe.name]) != recipe:
                raise MsfError(
                    f"{store.path} holds {recipe.name} with another recipe than the run: {stored.differences(recipe)}."
                )
        for recipe, dim in zip(self.recipes, self.classifier.decoder.dims, strict=True):
            if (found := store.index(recipe.name).dim) not in (0, dim):
                raise MsfError(f"{recipe.name} has {found} values a step in {store.path}, but {dim} in {self.path}.")
        return store

    def class_number(self, label: str) -> int | None:
        """The class with exactly this name, or else with it in any letter case."""
        return self._numbers.get(label, self._numbers.get(plain_spelling(label)))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        plain = {plain_spelling(name): number for number, name in enumerate(self.classes)}
        return plain | {name: number for number, name in enumerate(self.classes)}

    def class_numbers(self, labels: Collection[str]) -> dict[str, int]:
        """The run's class for each label that it knows, in whatever letter case. The others are named in a warning."""
        found = {label: self.class_number(label) for label in labels}
        if unknown := sorted(label for label, number in found.items() if number is None):
            log.warning(f"left out the clips of classes that the run does not know: {preview(unknown)}.")
        return {label: number for label, number in found.items() if number is not None}

    def align(self, streams: Mapping[str, Features]) -> Aligned:
        return align([streams.get(name) for name in self.config.streams], max_steps=self.config.steps, heard=self.heard)


@command
def load_run(path: PathLike) -> Run:
    """Open a RUN, or the `best/` of an ablation's folder."""
    folder = Path(path)
    if not (folder / CONFIG_FILE).is_file() and (folder / "best" / CONFIG_FILE).is_file():
        folder /= "best"
    if not (folder / CONFIG_FILE).is_file():
        raise MsfError(f"no finished run at {path}; `msf train-decoder` and `msf ablate` make one.")
    content = read_json(folder / CONFIG_FILE)
    if "gate" in content:
        raise MsfError(f"{path} is a tracking gate, which only `msf track run --gate` can use.")
    try:
        check_format_version(folder, content["format_version"], FORMAT_VERSION)
        state, _ = read_tensors(folder / WEIGHTS_FILE)
        config, classes = Config(**content["config"]), content["classes"]
        classifier = Classifier.restore(
            config, content["dims"], len(classes), state, multi_label=content["multi_label"]
        )
    except (KeyError, OSError, RuntimeError, SafetensorError, TypeError) as error:
        raise MsfError(f"{folder} is damaged, or is not a decoder's run: {first_line(error)}") from error
    classifier.temperature = content["temperature"]
    recipes = [Recipe.from_dict(recipe) for recipe in content["recipes"]]
    stores = [Path(content["store"]), folder / content["store_from_run"]]
    store = next((place for place in stores if place.exists()), stores[0])
    return Run(folder, classifier, classes, recipes, store, content["clip_s"], content["key"], content["seed"])


def is_finished(folder: Path, key: str) -> bool:
    if not (folder / CONFIG_FILE).is_file():
        return False
    return bool(read_json(folder / CONFIG_FILE).get("key") == key)


@contextmanager
def unfinished(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """Claim a folder for a run. Yields where its checkpoints go, which stays behind if the run is interrupted."""
    scratch = folder / UNFINISHED
    if (folder / "cells").is_dir():
        raise MsfError(f"{folder} holds an ablation; choose another name.")
    if (folder / CONFIG_FILE).exists() and not overwrite:
        raise MsfError(
            f"{folder} holds a run with other settings or other clips; choose another name, or pass --overwrite."
        )
    if not scratch.is_dir():
        refuse_to_replace(folder, overwrite=overwrite)
    scratch.mkdir(parents=True, exist_ok=True)
    yield scratch
    shutil.rmtree(scratch)
