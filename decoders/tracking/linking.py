"""One cached sequence through the tracker."""

from collections.abc import Callable

from msf.decoders.tracking.appearance import LeastSquares
from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.frames import Cue, ReplacingCue, Scaler, frames_of
from msf.decoders.tracking.mht.finishing import finish
from msf.decoders.tracking.mht.hypotheses import MISS, Tracker
from msf.decoders.tracking.motion.kalman import Kalman
from msf.decoders.tracking.motion.noise import Noise
from msf.decoders.tracking.motion.panning import camera_from_boxes
from msf.decoders.tracking.motion.stride import stride_of
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Boxes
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
    fps, stride = sequence.fps, stride_of(sequence.detections)
    stride = stride if stride <= settings.memory_s * fps else 1  # no track would last from one look to the next
    camera = camera_of(cached, stride) if settings.camera else CameraPath()
    kalman = Kalman(fps, Noise.of(sequence.detections, camera, fps, stride))
    scaler = Scaler.of(cached) if cached.fingerprint and (settings.appearance or "appearance" in learned) else None
    cues: list[Cue] = [] if "motion" in learned else [kalman]
    if scaler and "appearance" not in learned:
        cues.append(LeastSquares(scaler.sample, fps / stride, settings))
    if gate:
        cues.append(gate)
    tracker = Tracker(kalman, cues, fps, stride, settings)
    tracks = tracker.run(frames_of(cached, scaler, camera, on_frame), sequence.detections.classes)
    linked = sequence.detections[tracks != MISS]
    linked.rows[:, 1] = tracks[tracks != MISS]
    return finish(
        linked,
        camera,
        shortest=settings.shortest_s * fps / stride,
        fill=max(settings.fill_s * fps, 1.5 * stride - 1) if settings.fill_s else 0,
        blur=settings.smoothing * kalman.noise.blur(fps),
    )


def camera_of(cached: CachedSequence, stride: int = 1) -> CameraPath:
    if cached.fingerprint:
        return CameraPath.of(cached.camera())
    return camera_from_boxes(cached.sequence.detections, cached.sequence.fps, stride)
