"""The tracker's input, one frame at a time, and the interface of the cues that score a link."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from msf.decoders.scaling import floored_scale
from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Boxes, Floats, Integers
from msf.pipeline.sequences.cached import CachedSequence

SAMPLED_CROPS = 3000
PRIOR = 0.3  # the probability of a match, before looking

Singles = NDArray[np.float32]
States = NDArray[Any]  # a row for each leaf of the track trees


@dataclass(frozen=True)
class FrameDetections:
    number: int
    first: int  # the row of its first detection, among all the sequence's
    xywh: Floats
    confidence: Floats
    features: Singles  # (detections, dim), standardised; no columns without footage
    camera: Floats  # (4,), its motion since the last frame with detections
    elapsed: int = 1  # frames since then


class Cue(Protocol):
    """Evidence that a detection continues a track. `leaves` and `detections` list the pairs in question."""

    def advance(self, states: States, frame: FrameDetections) -> States:
        """Called first in each frame with detections. The result is also the state of a leaf that misses the frame."""

    def scores(self, states: States, leaves: Integers, detections: Integers) -> Floats:
        """Log-likelihood ratios."""

    def extend(self, states: States, leaves: Integers, detections: Integers) -> States: ...

    def start(self, frame: FrameDetections, detections: Integers) -> States: ...


class ReplacingCue(Cue, Protocol):
    replaces: tuple[str, ...]  # of the built-in cues, "appearance" and "motion"


def appearance_score(log_odds: Floats, settings: TrackerSettings) -> Floats:
    """The log of a match's probability over its prior. It saturates, so a fresh track cannot outbid an old one."""
    log_probability = -np.logaddexp(0, -log_odds - np.log(PRIOR / (1 - PRIOR)))
    return np.asarray(settings.appearance_weight * (log_probability - np.log(PRIOR)))


@dataclass(frozen=True)
class Scaler:
    """Standardises features by a sample of the sequence's detections, which removes its lighting and background."""

    mean: Singles
    scale: Singles
    sample: Singles  # standardised

    @classmethod
    def of(cls, cached: CachedSequence) -> Scaler:
        every = -(-len(cached.sequence.detections) // SAMPLED_CROPS) or 1
        rows, rows_so_far = [], 0
        for values in filter(len, cached.features("detections")):
            rows.append(values[-rows_so_far % every :: every].astype(np.float32))
            rows_so_far += len(values)
        sample = np.concatenate(rows) if rows else np.zeros((1, 1), np.float32)
        mean, scale = sample.mean(0), floored_scale(sample.std(0)).astype(np.float32)
        return cls(mean, scale, (sample - mean) * scale)

    def __call__(self, values: NDArray[np.float16]) -> Singles:
        if not len(values):
            return np.empty((0, len(self.mean)), np.float32)
        return np.asarray((values.astype(np.float32) - self.mean) * self.scale)


def frames_of(
    cached: CachedSequence, scaler: Scaler | None, camera: CameraPath, on_frame: Callable[[int], None]
) -> Iterator[FrameDetections]:
    """Only the frames that have detections."""
    detections, confidence = cached.sequence.detections, confidences(cached.sequence.detections)
    ranges = (
        map(scaler, cached.features("detections")) if scaler else iter([np.empty((len(detections), 0), np.float32)])
    )
    features, offset, previous = np.empty((0, 0), np.float32), 0, 0
    for number, rows in detections.by_frame():
        if rows.start >= offset + len(features):
            features, offset = next(ranges), rows.start
        in_frame, motion = features[rows.start - offset : rows.stop - offset], camera.between(previous, number)
        yield FrameDetections(
            number, rows.start, detections.xywh[rows], confidence[rows], in_frame, motion, number - previous
        )
        on_frame(number - previous)
        previous = number


def confidences(detections: Boxes) -> Floats:
    """Scores scaled within each class, since a detector is surer of some classes than of others."""
    confidence, order = np.empty(len(detections)), np.argsort(detections.classes)
    for rows in np.split(order, np.flatnonzero(np.diff(detections.classes[order])) + 1):
        confidence[rows] = _relative(detections.scores[rows])
    return confidence


def _relative(scores: Floats) -> Floats:
    """Scores relative to their 90th percentile. Scores that are not probabilities count by their rank."""
    if not len(scores) or scores.min() == scores.max():
        return np.ones(len(scores))
    if scores.min() >= 0 and scores.max() <= 1:
        return np.asarray((scores / max(np.quantile(scores, 0.9), 1e-9)).clip(max=1))
    return np.asarray(0.5 + 0.5 * (np.searchsorted(np.sort(scores), scores, "right") / len(scores)) ** 0.5)
