"""What a worker asks of a reader, and the messages that it gets back."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.datasets.clips import Segment
from msf.pipeline.features import Features
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams.base import Maker, Part


@dataclass(frozen=True)
class Job:
    """Some clips of one file, which is decoded once for all of them. With no clips, the answer is a `Survey`."""

    path: Path
    segments: tuple[Segment, ...]
    recipes: tuple[Recipe, ...]


@dataclass(frozen=True)
class Survey:
    """What a file really holds, whatever its header says."""

    end_s: float
    frames: int = 0
    size: tuple[int, int] = (0, 0)  # (width, height)


@dataclass
class ClipPlan:
    duration_s: float = 0
    steps: dict[Recipe, list[tuple[Part, ...]]] = field(default_factory=dict)
    times_s: dict[Recipe, NDArray[np.float64]] = field(default_factory=dict)
    damage: str = ""
    failure: str = ""


@dataclass(frozen=True)
class Plan:
    """The first message about a job: the steps that need a backbone."""

    clips: list[ClipPlan]


@dataclass(frozen=True)
class Made:
    maker: Maker
    part: Part
    times_s: NDArray[np.float64]
    pixels: Pixels


@dataclass(frozen=True)
class Computed:
    """One clip's features in a stream that needs no backbone."""

    clip: int
    stream: str
    features: Features


@dataclass(frozen=True)
class Ended:
    """The last message about a job."""

    damage: str = ""
    failure: str = ""
    frames_decoded: int = 0


Message = Survey | Plan | Made | Computed | Ended
