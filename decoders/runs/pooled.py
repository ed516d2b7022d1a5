"""Test predictions pooled over trials: what metrics.json, predictions.csv and a report's analysis are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.config import Config
from msf.decoders.data.examples import Examples
from msf.decoders.learning.fold_result import FoldResult, resample_scores
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.scores.intervals import Interval
from msf.decoders.scores.metrics import Floats, Positions, Targets, stream_use
from msf.decoders.splits.plan import EvaluationPlan
from msf.decoders.task import Task
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import log
from msf.pipeline.system.spreadsheets import write_table


@dataclass(frozen=True)
class PooledResults:
    examples: Examples
    groups: Positions
    config: Config
    trials: Sequence[FoldResult]
    task: Task
    study: EvaluationPlan | None = None
    source: PathLike | None = None  # where the media are now, if they have moved

    @classmethod
    def of(
        cls, study: EvaluationPlan, config: Config, trials: Sequence[FoldResult], source: PathLike | None
    ) -> "PooledResults":
        return cls(study.examples, study.grouping.groups, config, trials, study.examples.labels.task, study, source)

    @cached_property
    def test(self) -> Positions:
        return np.concatenate([trial.test for trial in self.trials])

    @cached_property
    def probabilities(self) -> Floats:
        return np.concatenate([trial.probabilities for trial in self.trials])

    @cached_property
    def targets(self) -> Targets:
        return self.examples.labels.targets(self.test)

    @cached_property
    def right(self) -> Targets:
        return self.task.is_right(self.probabilities, self.targets)

    @cached_property
    def gates(self) -> list[Floats]:
        return [gate for trial in self.trials for gate in trial.gates]

    @cached_property
    def stream_use(self) -> Floats:
        return stream_use(self.gates)

    @property
    def has_gate(self) -> bool:
        return bool(self.gates) and len(self.config.streams) > 1

    @cached_property
    def interval(self) -> Interval:
        pooled = FoldResult(self.test, self.probabilities, [], self.task.score(self.probabilities, self.targets), [])
        bootstrap, resampled = resample_scores([[pooled]], self.examples.labels, self.groups, task=self.task)
        if bootstrap.why_no_interval:
            log.warning(bootstrap.why_no_interval)
        return bootstrap.interval(pooled.score, resampled[0])

    def write(self, folder: Path, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Write predictions.csv and metrics.json, and return the metrics."""
        clips, classes = self.examples.clips, self.examples.labels.classes
        rows = (
            prediction_row(clips[at].id, probabilities, classes, task=self.task, every_class=True)
            | {"true_label": self.examples.labels.text(at)}
            for at, probabilities in zip(self.test.tolist(), self.probabilities, strict=True)
        )
        write_table(folder / "predictions.csv", prediction_columns(classes, ["true_label"], every_class=True), rows)
        metrics: dict[str, Any] = self.task.metrics(self.probabilities, self.targets)
        metrics |= {
            "interval": self.interval.bounds and list(self.interval.bounds),
            **facts,
            "test_clips": len(self.test),
        }
        if self.study:
            metrics |= {"split": self.study.describe(), "test_clips_with_near_duplicates": len(self.study.leaks)}
            metrics["warnings"] = self.study.warnings
        write_json(folder / "metrics.json", metrics)
        return metrics
