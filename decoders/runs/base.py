"""What every trained run knows, whether it labels clips or recordings: its classes, and the features that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from msf.decoders.runs.folder import CONFIG_FILE, read_metrics
from msf.decoders.runs.live import Labeller, Live
from msf.decoders.runs.notebook import ShowsReport
from msf.pipeline.cluster.compute import PRECISIONS
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.encoder.schedule import start_networks
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.frames import USUAL_FPS
from msf.pipeline.live.whole import add_whole_sound, adding_frames
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import checked
from msf.pipeline.system.errors import MsfError, UsageError, check_choice, check_range, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log
from msf.pipeline.system.torch_threads import at_most_threads

FPS_RANGE, SOUND_RATE_RANGE, WINDOW_RANGE_S = (0.001, 10_000), (100, 2_000_000), (0.01, 86_400)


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

    @checked
    def predict_frames(
        self,
        frames: Iterable[ArrayLike],
        fps: float = USUAL_FPS,
        *,
        sound: ArrayLike | None = None,
        rate: int | None = None,
        min_confidence: float = 0,
        device: str = "auto",
        precision: str = "auto",
    ) -> Any:
        """What `predict` gives for a file of these RGB frames: a clip's label as a dict, or a recording's bouts.

        `sound`, at `rate` samples a second, is for a run that also listens.
        """
        check_range("fps", fps, *FPS_RANGE)
        if all(recipe.is_audio for recipe in self.recipes):
            raise UsageError("this run was trained on sound alone; use run.predict_sound(samples, rate).")
        feed = self._feed(device, min_confidence, rate, precision)
        if sound is not None:
            self._add_sound(feed, sound, rate)
        return self._predict_whole(feed, adding_frames(feed, frames, fps), min_confidence)

    @checked
    def predict_sound(
        self, samples: ArrayLike, rate: int, *, min_confidence: float = 0, device: str = "auto", precision: str = "auto"
    ) -> Any:
        """As `predict_frames`, for (samples,) or (samples, channels) at `rate` samples a second."""
        self._add_sound(feed := self._feed(device, min_confidence, rate, precision), samples, rate)
        return self._predict_whole(feed, (), min_confidence)

    @checked
    def live(
        self,
        fps: float = USUAL_FPS,
        *,
        rate: int | None = None,
        window: float | None = None,
        stride: float | None = None,
        min_confidence: float = 0,
        drop: bool = True,
        device: str = "auto",
        precision: str = "auto",
    ) -> Live:
        """Loads the networks. Then `push` it frames, or sound at `rate` samples a second, as they come."""
        check_range("--fps", fps, *FPS_RANGE)
        check_range("--window", window, *WINDOW_RANGE_S)
        check_range("--stride", stride, *WINDOW_RANGE_S)

        def start() -> Labeller:
            feed = self._feed(device, min_confidence, rate, precision)
            return self._labeller(feed, window, stride, min_confidence)

        feed = start().feed
        # A network keeps the threads that it starts with. On every core, they would wait for whatever reads the source.
        with at_most_threads(max(1, torch.get_num_threads() - 1)):
            start_networks(self.recipes, feed.device, precision)
            feed.warm_up()
        return Live(start, fps=fps, rate=rate, drop=drop)

    def refuse_imported(self) -> None:
        if imported := [recipe.name for recipe in self.recipes if recipe.is_imported]:
            raise MsfError(
                f"msf cannot compute the imported stream {imported[0]}; import it into a store, and predict from that."
            )

    def _feed(self, device: str, min_confidence: float, rate: int | None, precision: str) -> Feed:
        check_range("--min-confidence", min_confidence, 0, 1)
        check_range("rate", rate, *SOUND_RATE_RANGE)
        check_choice("precision", precision, PRECISIONS)
        self.refuse_imported()
        return Feed(self.recipes, worker_resources(device).device, precision)

    def _add_sound(self, feed: Feed, samples: ArrayLike, rate: int | None) -> None:
        if not feed.sounds:
            raise UsageError("this run was trained on no sound; use run.predict_frames(frames, fps).")
        if rate is None:
            raise UsageError("give the sound's samples a second, as in rate=16000.")
        add_whole_sound(feed, samples, rate)

    @abstractmethod
    def _predict_whole(self, feed: Feed, arrivals_s: Iterable[float], min_confidence: float) -> Any:
        """The feed's frames arrive as `arrivals_s` is read."""

    @abstractmethod
    def _labeller(self, feed: Feed, window_s: float | None, stride_s: float | None, min_confidence: float) -> Labeller:
        """None takes the run's own."""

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
