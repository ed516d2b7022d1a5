"""A RUN that labels recordings, on disk. It has the files of any run, and its config.json names the task."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from msf.decoders.learning.familiarity import Familiarity
from msf.decoders.runs.base import BaseRun, stored_at
from msf.decoders.runs.folder import loading_model, save_model
from msf.decoders.runs.run import FAMILIARITY
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.live import StepLabeller
from msf.decoders.segmentation.readable import HeldExcerpt
from msf.decoders.segmentation.results import bout_rows
from msf.decoders.segmentation.segmenter import Segmenter
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.whole import whole_recording
from msf.pipeline.recipes import Recipe


@dataclass(frozen=True, kw_only=True)
class RecordingRun(BaseRun):
    segmenter: Segmenter = field(repr=False)

    @property
    def config(self) -> StepConfig:
        return self.segmenter.config

    @property
    def dims(self) -> list[int]:
        return self.segmenter.inputs.dims

    def _predict_whole(self, feed: Feed, arrivals_s: Iterable[float], min_confidence: float) -> list[dict[str, Any]]:
        excerpt = HeldExcerpt(*whole_recording(feed, arrivals_s))
        rows = bout_rows("", self.segmenter.label(excerpt, min_confidence=min_confidence), self.classes)
        return [{name: value for name, value in row.items() if name != "path"} for row in rows]

    def _labeller(
        self, feed: Feed, window_s: float | None, stride_s: float | None, min_confidence: float
    ) -> StepLabeller:
        return StepLabeller(
            feed, self.segmenter, self.classes, window_s=window_s, stride_s=stride_s, min_confidence=min_confidence
        )

    def save(self) -> None:
        description = {
            "key": self.key,
            "task": StepLabels.name,
            "config": asdict(self.config),
            "seed": self.seed,
            "classes": self.classes,
            "overlapping": self.segmenter.task.overlapping,
            "dims": self.dims,
            "recipes": [recipe.to_dict() for recipe in self.recipes],
            "store": str(self.store_path),
            "store_from_run": os.path.relpath(self.store_path, self.path),
        }
        tensors = self.segmenter.familiarity.tensors() if self.segmenter.familiarity else {}
        save_model(self.path, self.segmenter, description, {FAMILIARITY + name: x for name, x in tensors.items()})

    @classmethod
    def load(cls, folder: Path, description: Mapping[str, Any]) -> RecordingRun:
        with loading_model(folder, description) as state:
            recipes, classes = [Recipe.from_dict(recipe) for recipe in description["recipes"]], description["classes"]
            config, task = StepConfig(**description["config"]), StepLabels(len(classes), description["overlapping"])
            segmenter = Segmenter(config, recipes, description["dims"], task, description["seed"])
            tensors = {key.removeprefix(FAMILIARITY): state.pop(key) for key in [*state] if key.startswith(FAMILIARITY)}
            segmenter.familiarity = Familiarity.from_tensors(tensors) if tensors else None
            segmenter.load_state_dict(state)
            return cls(
                path=folder,
                segmenter=segmenter.eval().requires_grad_(False),
                classes=classes,
                recipes=recipes,
                store_path=stored_at(folder, description),
                key=description["key"],
                seed=description["seed"],
            )
