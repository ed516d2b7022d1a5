"""Detections for footage that has none. Readers decode every nth frame, and the workers look at them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.datasets.boxes.conventions import Size
from msf.pipeline.media.boxes import Boxes, Floats
from msf.pipeline.media.footage import Pixels
from msf.pipeline.sequences.background import BackgroundDetector
from msf.pipeline.sequences.frames import read_frames
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.system.errors import UsageError, check_range
from msf.pipeline.system.log import progress

BACKGROUND, USUAL_NETWORK = "background", "facebook/detr-resnet-50"


class Detector(Protocol):
    """It is pickled for the workers."""

    @property
    def size(self) -> Size:
        """(width, height) of the frames that it takes."""

    @property
    def classes(self) -> dict[int, str]: ...

    @property
    def looks_a_second(self) -> float: ...

    @property
    def frames_a_task(self) -> int: ...

    def __call__(self, frames: Iterable[Pixels], device: str) -> Iterator[Floats]:
        """For each frame, rows of left, top, width and height as shares of the picture, a score and a class."""


@dataclass(frozen=True)
class DetectorOptions:
    name: str | None = None
    kinds: Sequence[str] = ()
    every: int | None = None  # frames from one look to the next
    side_px: int | None = None  # the shorter side of what it sees

    def __post_init__(self) -> None:
        check_range("--detect-every", self.every, 1, 10_000)
        check_range("--detect-size", self.side_px, 32, 4096)
        if self.name == BACKGROUND and self.kinds:
            raise UsageError("--detector background finds whatever moves, so it takes no --detect.")

    def detector_for(self, footage: Path, frames: int, size: Size, device: str) -> Detector:
        if self.name == BACKGROUND:
            return BackgroundDetector.of(footage, frames, size, self.side_px)
        from msf.pipeline.sequences.detector import NetworkDetector  # imports torch

        return NetworkDetector.named(self.name or USUAL_NETWORK, self.kinds, size, self.side_px, device)


@dataclass(frozen=True)
class DetectionTask:
    detector: Detector
    footage: Path
    frames: list[int]
    device: str


def detect_boxes(sequence: MotSequence, options: DetectorOptions, compute: Compute) -> tuple[Boxes, dict[int, str]]:
    """The boxes, and their classes if there are several. The first frame and the last are always looked at."""
    assert sequence.footage
    detector = options.detector_for(sequence.footage, sequence.frames, sequence.size, compute.device)
    every = options.every or max(1, round(sequence.fps / detector.looks_a_second))
    frames, per_task = sorted({*range(1, sequence.frames, every), sequence.frames}), detector.frames_a_task
    tasks = [
        DetectionTask(detector, sequence.footage, frames[at : at + per_task], compute.device)
        for at in range(0, len(frames), per_task)
    ]
    found = []
    with (
        run_tasks(run_detection, tasks, compute, needs=[sequence.footage]) as results,
        progress("Detecting", len(frames), "frames") as advance,
    ):
        for task, rows in (pair for finished in results for pair in finished):
            found.append(rows)
            advance(len(task.frames))
    rows = np.concatenate(found)
    rows[:, 2:6] *= sequence.size * 2
    rows = rows.round(2)  # as in a file, so that both give the same tracks
    classes = detector.classes if len(detector.classes) > 1 else {}
    return Boxes.of(rows[rows[:, 4:6].all(1), : 8 if classes else 7]), classes


def run_detection(task: DetectionTask) -> Floats:
    """Rows of frame, id, box, score and class."""
    found = task.detector(read_frames(task.footage, task.frames, task.detector.size), task.device)
    return np.concatenate(
        [
            np.hstack([np.tile([frame, -1], (len(rows), 1)), rows])
            for frame, rows in zip(task.frames, found, strict=True)
        ]
    )
