"""`msf track run`: from a sequence to its tracks."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from msf.decoders.settings import with_settings
from msf.decoders.tracking.linking import track_cached
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract_sequences import cache_sequences
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.presets import CROP_PRESETS
from msf.pipeline.recipes import Recipe
from msf.pipeline.sequences.cached import CachedSequence, stored_sequences
from msf.pipeline.sequences.drawing import draw_tracks
from msf.pipeline.sequences.opening import open_sequence
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.sequences.text import write_boxes
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log, progress
from msf.pipeline.system.outputs import refuse_to_replace


@dataclass(frozen=True)
class Tracking:
    tracks: Boxes
    frames: int
    seconds: float  # without scoring and drawing
    scores: dict[str, float] | None  # if the sequence has ground truth


@command
def track(
    sequence: PathLike,
    output: PathLike | None = None,
    *,
    store: PathLike | None = None,
    gate: PathLike | None = None,
    detections: PathLike | None = None,
    truth: PathLike | None = None,
    detect: str = "person",
    fps: float | None = None,
    video: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Tracking:
    """Write MOTChallenge text to `output`, and a video to `video`. A `store` keeps the features for the next time."""
    started = time.monotonic()
    tuning, compute = with_settings(TrackerSettings, settings), Compute(device=device, workers=workers)
    if video and Path(video).suffix.lower() != ".mp4":
        raise UsageError(f"--video {video} must end in .mp4.")
    inputs = {Path(path).resolve() for path in (sequence, detections, truth) if path}
    for path in (Path(path) for path in (output, video) if path):
        if path.is_dir() or path.resolve() in inputs:
            raise UsageError(f"{path} is {'a folder' if path.is_dir() else 'an input'}; name a new file.")
        refuse_to_replace(path, overwrite=overwrite)
    run = None
    if gate is not None:
        from msf.decoders.tracking.gates.run import load_gate

        run = load_gate(gate)

    def run_detector(footage: Path, frames: int, size: tuple[int, int]) -> Boxes:
        from msf.pipeline.sequences import detector

        if kept := Path(output).with_suffix(".det.txt") if output else None:
            refuse_to_replace(kept, overwrite=overwrite)
        boxes = detector.detect(footage, frames, size, kind=detect, device=device)
        if kept:
            write_boxes(kept, boxes)
            log.info(f"The detections are in {kept}; pass it as --detections next time.")
        return boxes

    opened = open_sequence(sequence, detections=detections, truth=truth, fps=fps, detect=run_detector)
    with tempfile.TemporaryDirectory(prefix="msf-") as scratch:
        cached = CachedSequence(opened)
        if tuning.appearance or tuning.camera or (run and run.recipe):
            cached = _cached(replace(opened, truth=None), store or scratch, run.recipe if run else None, compute)
        if run and run.recipe and not cached.fingerprint:
            raise MsfError(f"{gate} judges appearance, and {sequence} has neither a video nor img1/.")
        if not cached.fingerprint and tuning.appearance:
            log.info(f"{opened.name} has no footage, so only motion is used.")
        # The matrices are small: more threads would only wait for each other.
        with threadpool_limits(1, "blas"), progress("Tracking", opened.frames, "frames") as advance:
            tracks = track_cached(cached, tuning, run.cue(opened.size, tuning) if run else None, advance)
    if output:
        write_boxes(Path(output), tracks)
    seconds = time.monotonic() - started
    if video:
        draw_tracks(Path(video), opened, tracks)
    if run and opened.truth and CachedSequence(opened).boxes("truth").digest() in run.trained_on:
        log.info(f"No scores: {gate} was trained on this sequence.")
        return Tracking(tracks, opened.frames, seconds, None)
    scores = score_tracks(tracks, opened.truth).summary() if opened.truth and opened.truth.counts.any() else None
    return Tracking(tracks, opened.frames, seconds, scores)


def _cached(sequence: MotSequence, path: PathLike, recipe: Recipe | None, compute: Compute) -> CachedSequence:
    """With the gate's recipe, or else the store's. Features outlive their footage."""
    store = Store(path) if is_store(path) else None
    stored = store.recipes.get("detections") if store else None
    if store and recipe and stored not in (None, recipe):
        raise MsfError(f"{path} holds crops with another recipe than the gate: {stored.differences(recipe)}.")
    if not sequence.footage:
        for known in stored_sequences(store, sequence.name).values() if store else ():
            if (cached := replace(known, sequence=sequence)).has("detections"):
                return cached
        return CachedSequence(sequence)
    chosen = recipe or stored
    encoding = chosen.encoding if chosen and chosen.encoding else CROP_PRESETS["default"]
    found, result = cache_sequences([sequence], path, encoding, {}, compute)
    if result.failed:
        raise MsfError(f"cannot read {result.failed[0].path}: {result.failed[0].reason}.")
    for fault in result.partial:
        log.warning(f"{fault.path} is only partly decoded: {fault.reason}.")
    return found[0]
