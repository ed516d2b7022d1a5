"""A decoder's labels on its test excerpts, with their scores and intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.runs.pooled import UNFAMILIAR_SHARE
from msf.decoders.scores.intervals import GroupBootstrap, Interval
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.scores.segments import Agreement, SegmentScores
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.segmenter import Labelling
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.splits.pretraining import pretraining_facts
from msf.pipeline.system.errors import preview
from msf.pipeline.system.files import write_json
from msf.pipeline.system.log import log, warnings_so_far
from msf.pipeline.system.spreadsheets import write_table

BOUT_COLUMNS = ("path", "label", "start_s", "end_s", "confidence", "unfamiliar")

Score = Callable[[SegmentScores, Floats | None], Floats]


def bout_rows(path: str, labelling: Labelling, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The confidence is a bout's mean probability times its familiarity."""
    found = labelling.found
    factors = np.ones(len(found)) if labelling.familiarity is None else labelling.familiarity
    for (label, start_s, end_s, probability), familiarity in zip(found.rows(), factors.tolist(), strict=True):
        if round(start_s, 4) < round(end_s, 4):
            numbers = (round(number, 4) for number in (start_s, end_s, probability * familiarity))
            yield dict(zip(BOUT_COLUMNS, (path, classes[label], *numbers, int(familiarity < 1)), strict=True))


@dataclass(frozen=True)
class RecordingResults:
    """An excerpt occurs once for each model that was tested on it."""

    excerpts: Sequence[Excerpt]
    groups: Positions
    labellings: Sequence[Labelling]
    classes: Sequence[str]

    @cached_property
    def scores(self) -> SegmentScores:
        pairs = zip(self.excerpts, self.labellings, strict=True)
        return SegmentScores([Agreement(e.truth, labelling.found, len(self.classes)) for e, labelling in pairs])

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.scores.summary(self.classes)

    @cached_property
    def background_share(self) -> float:
        """The accuracy of finding nothing."""
        truths = [excerpt.truth for excerpt in self.excerpts]
        silent = [Agreement(truth, truth.only(truth.labels < 0), len(self.classes)) for truth in truths]
        return float(SegmentScores(silent).accuracy()[0])

    def interval(self, score: Score, *, less: RecordingResults | None = None) -> Interval:
        """The interval of a score or, paired by group, of its lead over other results on the same excerpts."""

        def value(weights: Floats | None) -> Floats:
            ours, *theirs = (
                score(results.scores, None if weights is None else weights[:, results.groups])
                for results in filter(None, (self, less))
            )
            return np.asarray(ours - sum(theirs))

        bootstrap = self._bootstrap(by_bouts=score is not SegmentScores.accuracy)
        resampled = np.concatenate([value(weights) for weights in bootstrap.weights()])
        return bootstrap.interval(float(value(None)[0]), resampled, (-1 if less else 0, 1))

    def _bootstrap(self, *, by_bouts: bool) -> GroupBootstrap:
        bouts = [len(excerpt.truth) for excerpt in self.excerpts]
        sizes = bouts if by_bouts and any(bouts) else [excerpt.truth.duration_s for excerpt in self.excerpts]
        return GroupBootstrap(np.bincount(self.groups, sizes))

    def rows(self) -> Iterator[dict[str, Any]]:
        for excerpt, labelling in zip(self.excerpts, self.labellings, strict=True):
            yield from bout_rows(excerpt.recording.id, labelling, self.classes)

    def write(self, folder: Path, facts: Mapping[str, Any]) -> dict[str, Any]:
        """predictions.csv and metrics.json, whose content is returned. `interval` is that of the accuracy."""
        if reason := self._bootstrap(by_bouts=False).why_no_interval or self._bootstrap(by_bouts=True).why_no_interval:
            log.warning(reason)
        if untested := [f'"{name}"' for name, scores in self.summary["classes"].items() if not scores["true_bouts"]]:
            log.warning(f"the test footage has no bout of {preview(untested)}, so the scores do not cover that.")
        marks = [row["unfamiliar"] for row in self.rows()]
        if (unfamiliar := sum(marks) / max(1, len(marks))) >= UNFAMILIAR_SHARE:
            log.warning(f"{unfamiliar:.0%} of the found bouts are unlike the training bouts, and get a low confidence.")
        recordings = [excerpt.recording for excerpt in self.excerpts]
        metrics = {
            **pretraining_facts(recordings[0].store, facts["streams"], (recording.clip for recording in recordings)),
            "task": StepLabels.name,
            "interval": self.interval(SegmentScores.accuracy).bounds,
            "segment_f1_interval": self.interval(SegmentScores.segment_f1).bounds,
            **self.summary,
            "background_share": self.background_share,
            "unfamiliar_share": unfamiliar,
            "test_recordings": len({recording.id for recording in recordings}),
            "test_groups": len(set(self.groups.tolist())),
            **facts,
            "warnings": warnings_so_far(),
        }
        write_table(folder / "predictions.csv", BOUT_COLUMNS, self.rows())
        write_json(folder / "metrics.json", metrics)
        return metrics
