"""What every trained run knows, whether it labels clips or recordings: its classes, and the features that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msf.decoders.runs.folder import CONFIG_FILE, read_metrics
from msf.decoders.runs.notebook import ShowsReport
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log


@dataclass(frozen=True, kw_only=True)
class BaseRun(ShowsReport, ABC):
    path: Path
    classes: list[str]
    recipes: list[Recipe] = field(repr=False)
    store_path: Path
    key: str  # a hash of the configuration and of all its inputs
    seed: int

    @property
    @abstractmethod
    def dims(self) -> list[int]:
        """The values a step of each stream."""

    @property
    def folder_fps(self) -> float | None:
        """The frame rate that it takes a folder of frames to have."""
        return next((recipe.sampling.folder_fps for recipe in self.recipes if recipe.sampling), None)

    @property
    def metrics(self) -> dict[str, Any]:
        return read_metrics(self.path)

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
        for recipe, dim in zip(self.recipes, self.dims, strict=True):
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
            log.warning(f"left out the labels of classes that the run does not know: {preview(unknown)}.")
        return {label: number for label, number in found.items() if number is not None}


def run_folder(path: PathLike) -> Path:
    """A RUN itself, or the `best/` of an ablation's folder."""
    folder = next((place for place in (Path(path), Path(path, "best")) if (place / CONFIG_FILE).is_file()), None)
    if folder is None:
        raise MsfError(f"no finished run at {path}; `msf train-decoder` and `msf ablate` make one.")
    return folder


def store_places(folder: Path, description: Mapping[str, Any]) -> list[Path]:
    """Where the run's store was, and where it is if both have been moved or copied together."""
    return [Path(description["store"]), folder / description["store_from_run"]]


def stored_at(folder: Path, description: Mapping[str, Any]) -> Path:
    places = store_places(folder, description)
    return next((place for place in places if place.exists()), places[0])
