"""What a worker asks of a reader, and the messages that it gets back."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.features import Features
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.segment import Segment
from msf.pipeline.recipes import Recipe

if TYPE_CHECKING:  # the streams import OpenCV, which `msf inspect` can do without
    from msf.pipeline.streams.base import Maker, Part


@dataclass(frozen=True)
class FileJob:
    """Some clips of one file, which is decoded once for all of them. With no clips, the answer is a `Survey`."""

    path: Path
    segments: tuple[Segment, ...]
    recipes: tuple[Recipe, ...]

    def by_decoding(self) -> list[FileJob]:
        """A job for each way in which the recipes turn the file into pictures; nearly always one. Sound joins it."""
        groups: defaultdict[Hashable, list[Recipe]] = defaultdict(list)
        for recipe in (recipe for recipe in self.recipes if not recipe.sound):
            groups[recipe.version, recipe.region, recipe.sampling and recipe.sampling.folder_fps].append(recipe)
        if len(groups) <= 1:
            return [self]
        first, *others = groups.values()
        audio = [recipe for recipe in self.recipes if recipe.sound]
        return [replace(self, recipes=tuple(group)) for group in (first + audio, *others)]


class SoundProbeJob(FileJob):
    """The answer is a `SoundProbe`."""


@dataclass(frozen=True)
class SoundProbe:
    rate_hz: int  # 0 if the file is mute
    has_high_calls: bool  # above the usual band


@dataclass(frozen=True)
class Survey:
    """What a file really holds, whatever its header says."""

    end_s: float
    frames: int = 0
    size: tuple[int, int] = (0, 0)  # (width, height)
    pauses_s: tuple[tuple[float, float], ...] = ()  # when one frame stays on screen for long, and nothing sounds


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
class PartReady:
    maker: Maker
    part: Part
    times_s: NDArray[np.float64]
    pixels: Pixels


@dataclass(frozen=True)
class PicturesReady:
    """What a stream's network sees at some steps."""

    stream: str
    steps: tuple[tuple[Part, ...], ...]
    pixels: Pixels  # (steps, ...)


@dataclass(frozen=True)
class WindowReady:
    """The next stretch of a clip's sound, for a sound network."""

    clip: int
    recipe: Recipe
    samples: NDArray[np.float32]


@dataclass(frozen=True)
class FeaturesReady:
    """One clip's features in a stream of sound. Those of a network lack their values, which its windows give."""

    clip: int
    stream: str
    features: Features


@dataclass(frozen=True)
class Ended:
    """The last message about a job."""

    damage: str = ""
    failure: str = ""
    frames_decoded: int = 0


Message = Survey | SoundProbe | Plan | PartReady | PicturesReady | WindowReady | FeaturesReady | Ended


@dataclass(frozen=True)
class FrameRange(Segment):
    """Some frames of a sequence, which count from 1, and each stream's boxes in them as shares of the picture."""

    frames: range = range(0)
    boxes: dict[str, Boxes] = field(default_factory=dict, hash=False)  # equal only if they are the same objects
