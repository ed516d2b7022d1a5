"""Test predictions pooled over folds: what metrics.json, predictions.csv and a report's analysis are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.config import Config
from msf.decoders.data.examples import Examples
from msf.decoders.learning.fold_result import FoldResult
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.scores.intervals import GroupBootstrap, Interval
from msf.decoders.scores.metrics import Floats, Positions, Targets, stream_use
from msf.decoders.splits.plan import EvaluationPlan
from msf.decoders.splits.pretraining import pretraining_facts
from msf.decoders.task import Task
from msf.pipeline.system.errors import preview
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import log, warnings_so_far
from msf.pipeline.system.spreadsheets import write_table

UNFAMILIAR_SHARE = 0.25  # of the test clips, from which the reader is told


@dataclass(frozen=True)
class PooledResults:
    """It has no folds where there is no held-out score."""

    examples: Examples
    groups: Positions
    config: Config
    folds: Sequence[FoldResult]
    task: Task
    plan: EvaluationPlan | None = None
    source: PathLike | None = None  # where the media are now, if they have moved

    @classmethod
    def of(
        cls, plan: EvaluationPlan, config: Config, folds: Sequence[FoldResult], source: PathLike | None = None
    ) -> PooledResults:
        return cls(plan.examples, plan.grouping.groups, config, folds, plan.examples.labels.task, plan, source)

    @cached_property
    def test(self) -> Positions:
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def probabilities(self) -> Floats:
        return np.concatenate([fold.probabilities for fold in self.folds])

    @cached_property
    def familiarity(self) -> Floats:
        return np.concatenate([fold.familiarity for fold in self.folds])

    @cached_property
    def targets(self) -> Targets:
        return self.examples.labels.targets(self.test)

    @cached_property
    def right(self) -> Targets:
        return self.task.is_right(self.probabilities, self.targets)

    @cached_property
    def gates(self) -> list[Floats]:
        return [gate for fold in self.folds for gate in fold.gates]

    @cached_property
    def stream_use(self) -> Floats:
        return stream_use(self.gates)

    @property
    def has_gate(self) -> bool:
        return bool(self.gates) and len(self.config.streams) > 1

    @cached_property
    def score(self) -> float:
        return self.task.score(self.probabilities, self.targets)

    @cached_property
    def chance(self) -> float:
        """The score of always giving the classes' shares, whatever the clip."""
        return self.task.score(np.broadcast_to(self.targets.mean(0), self.targets.shape), self.targets)

    @cached_property
    def bootstrap(self) -> GroupBootstrap:
        return GroupBootstrap(np.bincount(self.groups[self.test]))

    @cached_property
    def resampled(self) -> Floats:
        """The score in each resample. Results on the same clips share their resamples, so differences are paired."""
        chunks = self.bootstrap.weights(self.groups[self.test])
        return np.concatenate([self.task.weighted_scores(self.probabilities, self.targets, w) for w in chunks])

    @cached_property
    def interval(self) -> Interval:
        return self.bootstrap.interval(self.score, self.resampled)

    def write(self, folder: Path, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Write predictions.csv and metrics.json, and return the metrics."""
        labels = self.examples.labels
        rows = (
            prediction_row(
                self.examples.clips[at].id, probabilities, labels.classes, self.task, familiarity=familiarity
            )
            | {"true_label": labels.text(at)}
            for fold in self.folds
            for at, probabilities, familiarity in zip(fold.test, fold.probabilities, fold.familiarity, strict=True)
        )
        write_table(folder / "predictions.csv", prediction_columns(labels.classes, ["true_label", "unfamiliar"]), rows)
        scores = self._scores() if self.folds else {"accuracy": None, "interval": None, "test_clips": 0}
        tested = [self.examples.clips[at] for fold in self.folds for at in fold.test]
        scores |= pretraining_facts(self.examples.store, self.config.streams, tested)
        metrics = scores | {**facts, "test_clips": scores["test_clips"], "warnings": warnings_so_far()}
        if self.plan:
            metrics |= {"split": self.plan.describe(), "test_clips_with_near_duplicates": len(self.plan.leaks)}
        write_json(folder / "metrics.json", metrics)
        return metrics

    def _scores(self) -> dict[str, Any]:
        classes, unfamiliar = self.examples.labels.classes, float((self.familiarity < 1).mean())
        if untested := [classes[number] for number in np.flatnonzero(~self.targets.any(0))]:
            names = preview(f'"{name}"' for name in untested)
            log.warning(
                f"no test clip has {names}: the scores cover {len(classes) - len(untested)} of {len(classes)} classes."
            )
        if self.bootstrap.why_no_interval:
            log.warning(self.bootstrap.why_no_interval)
        if unfamiliar >= UNFAMILIAR_SHARE:
            log.warning(f"{unfamiliar:.0%} of the test clips are unlike the training clips, and get a low confidence.")
        return self.task.metrics(self.probabilities, self.targets) | {
            "interval": self.interval.bounds and list(self.interval.bounds),
            "chance": self.chance,
            "test_clips": len(self.test),
            "test_groups": int(self.bootstrap.groups),
            "untested_classes": untested,
        }
