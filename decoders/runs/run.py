"""A RUN on disk: a trained decoder with all that `predict` needs. docs/store-format.md lists its files."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from msf.decoders.catalogue import build
from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned, align
from msf.decoders.data.examples import Examples
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.familiarity import Familiarity
from msf.decoders.members import Members
from msf.decoders.models.ensemble import combine, parts_of
from msf.decoders.runs.base import BaseRun, run_folder, stored_at
from msf.decoders.runs.folder import (
    CONFIG_FILE,
    loading_model,
    read_description,
    save_model,
)
from msf.decoders.runs.live import Label
from msf.decoders.runs.live_clips import WindowLabeller
from msf.decoders.runs.prediction_csv import prediction_row, probabilities_by_class
from msf.decoders.task import MultiLabel, SingleLabel
from msf.pipeline.features import Features
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.frames import USUAL_FPS
from msf.pipeline.live.whole import whole_clip
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike

HELD_OUT = ".held-out"  # hidden, so that it is never a folder of the user's
FAMILIARITY = "familiarity."  # the prefix of its tensors among the weights
# The default preset's steps repeat at this stride, so overlapping windows share nearly all their work.
STRIDES_A_WINDOW = 5


@dataclass(frozen=True, kw_only=True)
class Run(BaseRun):
    classifier: Classifier = field(repr=False)
    clip_s: float  # the median length of the training clips

    @property
    def dims(self) -> list[int]:
        return self.classifier.decoder.dims

    @property
    def config(self) -> Config:
        return self.classifier.decoder.config

    @property
    def is_audio(self) -> list[bool]:
        """Which of its streams are sound."""
        return [recipe.is_audio for recipe in self.recipes]

    @classmethod
    def of(cls, path: Path, classifier: Classifier, examples: Examples, *, key: str, seed: int) -> Run:
        store, streams = examples.store, classifier.decoder.config.streams
        indexes = [store.index(stream) for stream in streams]
        durations_s = [max(index.duration_s(key) for index in indexes if key in index) for key in examples.labels.keys]
        recipes = [index.recipe for index in indexes]
        return cls(
            path=path,
            classifier=classifier,
            classes=examples.labels.classes,
            recipes=recipes,
            store_path=store.path,
            clip_s=float(np.median(durations_s)),
            key=key,
            seed=seed,
        )

    def held_out(self) -> Run:
        """The model that was not trained on the first split's test clips: this one, unless it was refitted on them."""
        return load_run(self.path / HELD_OUT) if (self.path / HELD_OUT / CONFIG_FILE).is_file() else self

    def save(self) -> None:
        familiarity = self.classifier.familiarity.tensors() if self.classifier.familiarity else {}
        parts = parts_of(self.classifier.decoder)
        description = {
            "key": self.key,
            "config": asdict(self.config),
            "ensemble": [{"config": asdict(part.config), "weight": weight} for part, weight in parts if len(parts) > 1],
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
        save_model(
            self.path, self.classifier.decoder, description, {FAMILIARITY + name: x for name, x in familiarity.items()}
        )

    def align(self, streams: Mapping[str, Features]) -> Aligned:
        return align(
            [streams.get(name) for name in self.config.streams], max_steps=self.config.steps, is_audio=self.is_audio
        )

    def window_and_stride_s(self, window_s: float | None, stride_s: float | None) -> tuple[float, float]:
        """Unless given, as long as the part of a training clip that was sampled; a second for a run on photographs."""
        samplings = filter(None, (recipe.sampling for recipe in self.recipes))
        sampled_s = [each.steps / USUAL_FPS for each in samplings if each.mode == "first" and each.steps]
        window_s = window_s or min([self.clip_s, *sampled_s]) or 1.0
        return window_s, stride_s or window_s / STRIDES_A_WINDOW

    def _predict_whole(self, feed: Feed, arrivals_s: Iterable[float], min_confidence: float) -> Label:
        return self._label(whole_clip(feed, arrivals_s), min_confidence)

    def _labeller(
        self, feed: Feed, window_s: float | None, stride_s: float | None, min_confidence: float
    ) -> WindowLabeller:
        label = partial(self._label, min_confidence=min_confidence)
        return WindowLabeller(feed, *self.window_and_stride_s(window_s, stride_s), label)

    def _label(self, streams: Mapping[str, Features], min_confidence: float) -> Label:
        output = self.classifier.predict_logits([self.align(streams)])
        (values,), task = self.classifier.probabilities(output.logits), self.classifier.task
        row = prediction_row(
            "", values, self.classes, task, familiarity=output.familiarity[0], min_confidence=min_confidence
        )
        label = {name: row[name] for name in ("label", "confidence", "unfamiliar")}
        return label | {"probabilities": probabilities_by_class(values, self.classes)}


@command
def load_run(path: PathLike) -> Run:
    """Open a RUN, or the `best/` of an ablation's folder."""
    folder = run_folder(path)
    content = read_description(folder)
    if "gate" in content:
        raise MsfError(f"{path} is a tracking gate, which only `msf track run --gate` can use.")
    if content.get("task") == "step-labels":
        raise MsfError(f"{path} labels every moment of recordings, and this needs a run that labels clips.")
    with loading_model(folder, content) as state:
        classes, parts = content["classes"], content.get("ensemble") or [{"config": content["config"], "weight": 1}]
        decoders = [build(Members([0]), Config(**part["config"]), content["dims"], len(classes)) for part in parts]
        decoder = combine(decoders, [part["weight"] for part in parts])
        familiarity = {
            name.removeprefix(FAMILIARITY): state.pop(name) for name in list(state) if name.startswith(FAMILIARITY)
        }
        decoder.load_state_dict(state)
        task = MultiLabel() if content["multi_label"] else SingleLabel()
        classifier = Classifier(decoder.eval().requires_grad_(False), task, content["temperature"])
        classifier.familiarity = Familiarity.from_tensors(familiarity) if familiarity else None
    recipes = [Recipe.from_dict(recipe) for recipe in content["recipes"]]
    return Run(
        path=folder,
        classifier=classifier,
        classes=classes,
        recipes=recipes,
        store_path=stored_at(folder, content),
        clip_s=content["clip_s"],
        key=content["key"],
        seed=content["seed"],
    )
