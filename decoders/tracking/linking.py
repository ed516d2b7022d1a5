"""One cached sequence through the tracker."""

from collections.abc import Callable

import numpy as np

from msf.decoders.tracking.appearance import LeastSquares
from msf.decoders.tracking.frames import Cue, ReplacingCue, Scaler, frames_of
from msf.decoders.tracking.mht.finishing import finish
from msf.decoders.tracking.mht.hypotheses import MISS, Tracker
from msf.decoders.tracking.motion.kalman import Kalman
from msf.decoders.tracking.motion.noise import Noise
from msf.decoders.tracking.motion.panning import camera_from_boxes
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Boxes, Floats
from msf.pipeline.sequences.cached import CachedSequence


def track_cached(
    cached: CachedSequence,
    settings: TrackerSettings,
    gate: ReplacingCue | None = None,
    on_frame: Callable[[int], None] = lambda frames: None,
) -> Boxes:
    """A gate takes the place of least squares, of the Kalman filter's score, or of both."""
    sequence, learned = cached.sequence, gate.replaces if gate else ()
    if not len(sequence.detections):
        return sequence.detections
    camera = camera_of(cached) if settings.camera else np.zeros((sequence.frames, 4))
    kalman = Kalman(sequence.fps, Noise.of(sequence.detections, camera, sequence.fps))
    scaler = Scaler.of(cached) if cached.fingerprint and (settings.appearance or "appearance" in learned) else None
    cues: list[Cue] = [] if "motion" in learned else [kalman]
    if scaler and "appearance" not in learned:
        cues.append(LeastSquares(scaler.sample, sequence.fps, settings))
    if gate:
        cues.append(gate)
    tracker = Tracker(kalman, cues, sequence.fps, settings)
    tracks = tracker.run(frames_of(cached, scaler, camera, on_frame), len(sequence.detections))
    linked = sequence.detections[tracks != MISS]
    linked.rows[:, 1] = tracks[tracks != MISS]
    shortest, fill = settings.shortest_s * sequence.fps, settings.fill_s * sequence.fps
    return finish(
        linked, camera, shortest=shortest, fill=fill, blur=settings.smoothing * kalman.noise.blur(sequence.fps)
    )


def camera_of(cached: CachedSequence) -> Floats:
    sequence = cached.sequence
    return (
        cached.camera() if cached.fingerprint else camera_from_boxes(sequence.detections, sequence.frames, sequence.fps)
    )
