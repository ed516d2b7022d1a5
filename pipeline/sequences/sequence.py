"""A sequence to track, and the stretches that it is extracted and stored in."""

from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.datasets.clips import Segment
from msf.pipeline.sequences.boxes import Boxes


@dataclass(frozen=True)
class Sequence:
    name: str
    location: Path
    footage: Path | None  # a video, or a folder of frames
    size: tuple[int, int]  # (width, height) of the picture that the boxes refer to
    fps: float
    frames: int
    detections: Boxes
    truth: Boxes | None = None


@dataclass(frozen=True)
class Stretch(Segment):
    """Some frames of a sequence, which count from 1, and each stream's boxes in them as shares of the picture."""

    frames: range = range(0)
    boxes: dict[str, Boxes] = field(default_factory=dict, hash=False)  # equal only if they are the same objects
