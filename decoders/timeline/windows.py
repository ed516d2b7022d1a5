"""`msf predict --timeline`: windows like the training clips slide over a recording, and merge into segments."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from msf.decoders.runs.base import WINDOW_RANGE_S
from msf.decoders.runs.inference import ClipPrediction, Predictions, predict_media
from msf.decoders.runs.prediction_csv import class_columns, prediction_columns
from msf.decoders.runs.run import Run
from msf.decoders.scores.metrics import Floats
from msf.decoders.task import Task
from msf.decoders.timeline.pauses import ShortenedTime
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.encoder.schedule import ClipRequest
from msf.pipeline.media.segment import Segment, individual_columns
from msf.pipeline.reader.process import survey
from msf.pipeline.store.status import Fault
from msf.pipeline.system.errors import UnreadableError, check_range

MAX_WINDOWS = 5_000_000


@dataclass(frozen=True)
class Windows:
    length_s: float
    stride_s: float

    @classmethod
    def like(cls, run: Run, length_s: float | None, stride_s: float | None) -> Windows:
        check_range("--window", length_s, *WINDOW_RANGE_S)
        check_range("--stride", stride_s, *WINDOW_RANGE_S)
        return cls(*run.window_and_stride_s(length_s, stride_s))

    def over(self, recording: Segment, duration_s: float, time: ShortenedTime) -> list[Segment]:
        """The windows over a whole file, or over each stretch in which an individual is seen, up to its end."""
        return [
            recording.between(start_s, min(end_s, start_s + self.length_s))
            for first_s, end_s in recording.seen(duration_s)
            for start_s in self._starts_s(first_s, end_s, time)
        ]

    def _starts_s(self, first_s: float, end_s: float, time: ShortenedTime) -> list[float]:
        origin_s, last_s = time.from_file([first_s, end_s]).tolist()
        room_s = max(0.0, last_s - origin_s - self.length_s)
        if (strides := math.ceil(room_s / self.stride_s - 1e-6)) > MAX_WINDOWS:
            raise UnreadableError(f"{strides:,} windows are past the limit of {MAX_WINDOWS:,}; use a longer --stride")
        return list(time.to_file(origin_s + (np.arange(strides + 1) * self.stride_s).clip(max=room_s)).tolist())


@dataclass(frozen=True)
class LabelledSegment:
    label: int
    start_s: float
    end_s: float
    probabilities: Floats


@dataclass(frozen=True)
class Timeline:
    path: str
    edges_s: Floats  # (cells + 1,)
    probabilities: Floats  # (cells, classes)
    stream_use: Floats | None  # (cells, streams)
    segments: list[LabelledSegment]  # by their start; with several labels they may overlap
    recording: Segment = Segment()  # says whom it is about
    file_s: float = 0  # the length of the file, of which a track covers only a part

    @property
    def name(self) -> str:
        return self.path + self.recording.suffix


def compute_timelines(
    run: Run,
    recordings: Sequence[tuple[str, ClipRequest]],
    windows: Windows,
    compute: Compute,
    min_confidence: float,
    faults: Predictions,
) -> Iterator[Timeline]:
    """A timeline for each whole file or individual. Those that fail, or decode only in part, are added to `faults`."""
    requests: dict[tuple[str, Segment], list[ClipRequest]] = {}
    times: dict[str, ShortenedTime] = {}
    survey_once = cache(survey)
    for (name, whole), request in {(name, each.segment.untimed): each for name, each in recordings}.items():
        try:
            found = survey_once(request.path, request.recipes)
            times[name] = ShortenedTime(found.pauses_s, margin_s=windows.length_s + windows.stride_s)
            requests[name, whole] = [replace(request, segment=s) for s in windows.over(whole, found.end_s, times[name])]
        except UnreadableError as error:
            faults.failed.append(Fault(name + whole.suffix, str(error)))
    outcomes = dict(
        predict_media(run, [request for of_file in requests.values() for request in of_file], compute, by_shot=True)
    )
    for (name, whole), of_file in requests.items():
        predicted = [
            (request.segment, outcome)
            for request in of_file
            if isinstance(outcome := outcomes[request], ClipPrediction)
        ]
        reasons = (
            outcome if isinstance(outcome, str) else outcome.damage for outcome in map(outcomes.__getitem__, of_file)
        )
        if reason := next(filter(None, reasons), None):
            (faults.partial if predicted else faults.failed).append(Fault(name + whole.suffix, reason))
        if predicted:
            timeline = _timeline(name, predicted, windows, times[name], run.classifier.task, min_confidence)
            yield replace(timeline, file_s=survey_once(of_file[0].path, of_file[0].recipes).end_s)


def _timeline(
    name: str,
    predicted: Sequence[tuple[Segment, ClipPrediction]],
    windows: Windows,
    time: ShortenedTime,
    task: Task,
    min_confidence: float,
) -> Timeline:
    """Each cell of time is a mean of the shots that cover it, weighted by their steps and their window's nearness."""
    whole, last_s = predicted[0][0].untimed, predicted[-1][0].end_s or 0
    seen_s = time.from_file(whole.seen(last_s)).ravel()  # starts and ends, in turn
    edges_s = np.linspace(seen_s[0], seen_s[-1], max(1, round(4 * (seen_s[-1] - seen_s[0]) / windows.stride_s)) + 1)
    centres_s = (edges_s[1:] + edges_s[:-1]) / 2
    edges_s = time.to_file(edges_s)  # the centres stay in the shortened time
    classes, streams = predicted[0][1].probabilities.shape[1], predicted[0][1].stream_use.shape[1]
    sums, totals = np.zeros((len(centres_s), classes + streams), np.float32), np.zeros((len(centres_s), 1), np.float32)
    reach_s = max(windows.length_s / 2, windows.stride_s)
    for segment, window in predicted:
        middle_s = float(time.from_file(segment.start_s or 0)) + ((segment.end_s or 0) - (segment.start_s or 0)) / 2
        cells = slice(*np.searchsorted(centres_s, [middle_s - reach_s, middle_s + reach_s]))
        shots = np.searchsorted(time.from_file(window.cuts_s), centres_s[cells])
        weights = ((1.001 - np.abs(centres_s[cells] - middle_s) / reach_s) * np.array(window.steps)[shots])[:, None]
        sums[cells] += (
            weights * np.hstack([window.familiarity[:, None] * window.probabilities, window.stream_use])[shots]
        )
        totals[cells] += weights
    is_hidden = np.searchsorted(seen_s, centres_s) % 2 == 0
    sums[is_hidden] = totals[is_hidden] = 0
    probabilities, use = np.hsplit(sums / totals.clip(min=1e-9), [classes])
    active = task.decide(probabilities) & (probabilities >= min_confidence) & (totals > 0)
    segments = []
    for label in np.flatnonzero(active.any(0)).tolist():
        for first, stop in true_runs(active[:, label]):
            segments.append(
                LabelledSegment(label, float(edges_s[first]), float(edges_s[stop]), probabilities[first:stop].mean(0))
            )
    segments.sort(key=lambda segment: segment.start_s)
    return Timeline(name, edges_s, probabilities, use if use.size else None, segments, whole)


def true_runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(runs, 2): where each run of true flags starts, and where it has stopped."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def segment_columns(timelines: Sequence[Timeline], classes: Sequence[str], *, every_class: bool) -> list[str]:
    whose = individual_columns(timeline.recording for timeline in timelines)
    return prediction_columns(classes, ["start_s", "end_s", *whose], every_class=every_class)


def segment_rows(
    timelines: Sequence[Timeline], classes: Sequence[str], *, every_class: bool
) -> list[dict[str, object]]:
    return [
        {
            "path": timeline.path,
            "label": classes[segment.label],
            "confidence": round(float(segment.probabilities[segment.label]), 6),
            "start_s": round(segment.start_s, 3),
            "end_s": round(segment.end_s, 3),
        }
        | timeline.recording.columns()
        | (class_columns(segment.probabilities, classes) if every_class else {})
        for timeline in timelines
        for segment in timeline.segments
    ]
