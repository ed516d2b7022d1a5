"""A RUN on disk: a trained decoder with all that `predict` needs. docs/store-format.md lists its files."""

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned, align
from msf.decoders.data.examples import Examples
from msf.decoders.learning.classifier import Classifier
from msf.decoders.runs.folder import (
    CONFIG_FILE,
    loading_model,
    read_description,
    read_metrics,
    save_model,
)
from msf.decoders.task import MultiLabel, SingleLabel
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.features import Features
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log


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
        return [recipe.is_audio for recipe in self.recipes]

    @property
    def metrics(self) -> dict[str, Any]:
        return read_metrics(self.path)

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
        description = {
            "key": self.key,
            "config": asdict(self.config),
            "seed": self.seed,
            "classes": self.classes,
            "multi_label": self.classifier.task == MultiLabel(),
            "temperature": self.classifier.temperature,
            "dims": self.classifier.decoder.dims,
            "recipes": [recipe.to_dict() for recipe in self.recipes],
            "clip_s": self.clip_s,
            "store": str(self.store_path),
            "store_from_run": os.path.relpath(self.store_path, self.path),
        }
        save_model(self.path, self.classifier.decoder, description)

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
    folder = next((place for place in (Path(path), Path(path, "best")) if (place / CONFIG_FILE).is_file()), None)
    if folder is None:
        raise MsfError(f"no finished run at {path}; `msf train-decoder` and `msf ablate` make one.")
    content = read_description(folder)
    if "gate" in content:
        raise MsfError(f"{path} is a tracking gate, which only `msf track run --gate` can use.")
    if content.get("task") == "step-labels":
        raise MsfError(f"{path} labels every moment of recordings, and this needs a run that labels clips.")
    with loading_model(folder, content) as state:
        config, classes = Config(**content["config"]), content["classes"]
        classifier = Classifier.restore(
            config, content["dims"], len(classes), state, MultiLabel() if content["multi_label"] else SingleLabel()
        )
    classifier.temperature = content["temperature"]
    recipes = [Recipe.from_dict(recipe) for recipe in content["recipes"]]
    stores = [Path(content["store"]), folder / content["store_from_run"]]
    store = next((place for place in stores if place.exists()), stores[0])
    return Run(folder, classifier, classes, recipes, store, content["clip_s"], content["key"], content["seed"])
