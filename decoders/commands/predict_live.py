"""`msf predict --live`: labels for a camera, a stream or a pipe, as it comes."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import cv2

from msf.decoders.commands.load_run import load_run
from msf.decoders.runs.live import Label, Live
from msf.decoders.runs.run import Run
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.live.capture import CaptureJob, FrameArrived, SoundArrived
from msf.pipeline.live.connection import Resumed, follow
from msf.pipeline.live.frames import USUAL_FPS
from msf.pipeline.live.source import LiveSource
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log


@command
def predict_live(
    run: PathLike | Run | RecordingRun,
    source: PathLike | int,
    *,
    fps: float | None = None,
    window: float | None = None,
    stride: float | None = None,
    min_confidence: float = 0,
    every_label: bool = False,
    give_up: float | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Generator[Label]:
    """Yields a dict for each change of label, until the source ends or the generator is closed."""
    check_range("--give-up", give_up, 0, float("inf"))
    named = LiveSource.named(str(source))
    model = run if isinstance(run, Run | RecordingRun) else load_run(run)
    live = model.live(
        USUAL_FPS if fps is None else fps,
        window=window,
        stride=stride,
        min_confidence=min_confidence,
        drop=named.is_live,
        device=device,
        precision=precision,
    )
    return _changes(live, CaptureJob(named, tuple(model.recipes), fps), give_up, every_label=every_label)


def _changes(live: Live, job: CaptureJob, give_up_s: float | None, *, every_label: bool) -> Generator[Label]:
    log.info(f"Reading {job.source.name}.")
    shown = None
    with closing(_labels(live, job, give_up_s)) as labels:
        for label in labels:
            if every_label or label["label"] != shown:
                yield label
            shown = label["label"]
    if live.dropped_s:
        log.warning(f"dropped {live.dropped_s:.2f} s of {job.source.name} in all.")


def _labels(live: Live, job: CaptureJob, give_up_s: float | None) -> Generator[Label]:
    with closing(follow(job, give_up_s=give_up_s)) as arrivals, _opencv_on_one_thread():
        for arrival in arrivals:
            match arrival:
                case FrameArrived(frame, time_s, length_s):
                    live.note_dropped(length_s if frame is None else 0)
                    yield from live.add_frame(frame, time_s, length_s)
                case SoundArrived(samples, rate_hz, time_s):
                    yield from live.add_sound(samples, rate_hz, time_s)
                case Resumed(gap_s):
                    live.restart(gap_s)
    yield from live.finish()


@contextmanager
def _opencv_on_one_thread() -> Iterator[None]:
    """A small flow field gains little from more, and they would wait for the decoding process's core."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
