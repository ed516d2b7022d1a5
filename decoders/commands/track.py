"""`msf track run`: from a sequence to its tracks."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from msf.decoders.settings import with_settings
from msf.decoders.tracking.features import with_features
from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.motion.stride import stride_of
from msf.decoders.tracking.outputs import TrackOutputs, write_tracks
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.boxes.text import write_boxes
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.sequences.arrays import as_file
from msf.pipeline.sequences.cached import CachedSequence
from msf.pipeline.sequences.detecting import BACKGROUND, DetectorOptions, detect_boxes
from msf.pipeline.sequences.drawing import draw_tracks
from msf.pipeline.sequences.opening import SequenceFiles, open_sequence
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.system.arguments import command, split_names
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log, progress

FIXED_CAMERA = {"camera": False, "appearance": False}  # settings for background subtraction; they need no weights


@dataclass(frozen=True)
class Tracking:
    tracks: Boxes
    frames: int
    seconds: float  # without scoring and drawing
    scores: dict[str, float] | None  # if the sequence has ground truth


@command
def track(
    sequence: PathLike | None = None,
    output: PathLike | None = None,
    *,
    store: PathLike | None = None,
    gate: PathLike | None = None,
    detections: PathLike | ArrayLike | None = None,
    truth: PathLike | ArrayLike | None = None,
    detections_as: str | Sequence[str] | None = None,
    truth_as: str | Sequence[str] | None = None,
    detector: PathLike | None = None,
    detect: str | Sequence[str] | None = None,
    detect_every: int | None = None,
    detect_size: int | None = None,
    fps: float | None = None,
    video: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Tracking:
    """Write MOTChallenge text to `output`, and a video to `video`. A `store` keeps the features for the next time.

    `detections` and `truth` may be arrays or DataFrames. With `detections` and no `sequence`, only motion is used.
    """
    started, compute = time.monotonic(), Compute(device=device, workers=workers)
    looking = DetectorOptions(str(detector) if detector else None, split_names(detect), detect_every, detect_size)
    if detections is None and sequence is None:
        raise UsageError("give a sequence, or detections.")
    if detections is not None and looking.name:
        raise UsageError("--detector finds the boxes that --detections gives; pass one of them.")
    tuning = with_settings(
        TrackerSettings, {**(FIXED_CAMERA if looking.name == BACKGROUND else {}), **(settings or {})}
    )
    run = None
    if gate is not None:
        from msf.decoders.tracking.gates.run import load_gate

        run = load_gate(gate)
    with as_file("detections", detections) as detected, as_file("truth", truth) as true:
        files = SequenceFiles.find(sequence, detected, true)
        outputs = TrackOutputs(
            Path(output) if output else None, Path(video) if video else None, files, (store, gate), overwrite
        )
        outputs.check()
        opened = open_sequence(
            replace(files, detections=None) if looking.name else files,
            detections_as=detections_as,
            truth_as=truth_as,
            fps=fps,
            detect=partial(_detect, looking, compute, outputs),
        )
    names_file = outputs.beside(".classes.csv") if any(opened.classes.values()) else None
    if (stride := stride_of(opened.detections)) > 1:
        log.info(f"The detections are about {stride} frames apart; the boxes between them are interpolated.")
    with tempfile.TemporaryDirectory(prefix="msf-") as scratch:
        cached = CachedSequence(opened)
        if tuning.appearance or tuning.camera or (run and run.recipe):
            cached = with_features(replace(opened, truth=None), store or scratch, run.recipe if run else None, compute)
        if run and run.recipe and not cached.fingerprint:
            raise MsfError(f"{gate} judges appearance, and {sequence} has neither a video nor img1/.")
        if not cached.fingerprint and tuning.appearance:
            log.info(f"{opened.name} has no footage, so only motion is used.")
        # The matrices are small: more threads would only wait for each other.
        with threadpool_limits(1, "blas"), progress("Tracking", opened.frames, "frames") as advance:
            tracks = track_cached(cached, tuning, run.cue(opened.size, tuning) if run else None, advance)
    if len(opened.detections) and not len(tracks):
        log.warning(
            f"none of the {count(len(opened.detections), 'detection')} is in a track. At {opened.fps:g} frames a "
            f"second (--fps), a track must last {tuning.shortest_s:g} s, with gaps of at most "
            f"{tuning.memory_s:g} s (--set shortest_s and memory_s)."
        )
    if outputs.text:
        write_tracks(outputs.text, tracks, opened.classes, names_file)
    seconds = time.monotonic() - started
    if outputs.video:
        draw_tracks(outputs.video, opened, tracks)
    if run and opened.truth and run.has_trained_on(replace(cached, sequence=opened)):
        log.info(f"No scores: {gate} was trained on this sequence.")
        return Tracking(tracks, opened.frames, seconds, None)
    return Tracking(tracks, opened.frames, seconds, _scores(tracks, opened.truth))


def _detect(
    options: DetectorOptions, compute: Compute, outputs: TrackOutputs, sequence: MotSequence
) -> tuple[Boxes, dict[int, str]]:
    kept = outputs.beside(".det.txt")
    boxes, classes = detect_boxes(sequence, options, compute)
    if not len(boxes):
        log.warning(f"the detector found nothing in {sequence.name}.")
    if kept:
        write_boxes(kept, boxes, with_classes=bool(classes))
        log.info(f"The detections are in {kept}; pass it as --detections next time.")
    return boxes, classes


def _scores(tracks: Boxes, truth: Boxes | None) -> dict[str, float] | None:
    if not (truth and truth.counts.any()):
        return None
    if (stride := stride_of(truth)) > 1:
        log.info(f"The ground truth's frames are about {stride} apart; only those are scored.")
    scores = score_tracks(tracks, truth)
    if scores.matched.sum() < min(scores.track_boxes.sum(), scores.true_boxes.sum()) / 5:
        log.warning(
            "hardly any track matches a true box. If the two files differ in form, see --detections-as and --truth-as."
        )
    return scores.summary()
