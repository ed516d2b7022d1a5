"""A sequence to track: its footage, detections and ground truth."""

from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.media.boxes import Boxes


@dataclass(frozen=True)
class MotSequence:
    name: str
    location: Path
    footage: Path | None  # a video, or a folder of frames
    size: tuple[int, int]  # (width, height) of the picture that the boxes refer to
    fps: float
    frames: int
    detections: Boxes
    truth: Boxes | None = None
    classes: dict[int, str] = field(default_factory=dict)  # of the detections, with their names or ""
