"""A reel is a short stretch of any file as JPEG frames and plain samples, which every browser can show and play."""

from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.media.segment import Individual
from msf.pipeline.recipes import Recipe, Spectrogram


@dataclass(frozen=True)
class ReelJob:
    path: Path
    start_s: float
    end_s: float
    step_s: float  # about this long from one frame to the next; 0 takes every frame
    side_px: int  # the longer side, at most
    sound_hz: int = 0  # 0 leaves the sound out
    individual: Individual | None = None  # the part of the picture to show
    recipe: Recipe | None = None  # of a stream of pictures, for its rate of folders of frames
    length_s: float | None = None  # of the whole file, if it is known


@dataclass(frozen=True)
class SpectrogramJob:
    """For a store that has sound only through a network."""

    path: Path
    start_s: float
    end_s: float
    recipe: Spectrogram
    length_s: float | None = None


@dataclass(frozen=True)
class Reel:
    times_s: list[float]  # when each frame appears; the first may have appeared before the start
    frames: list[bytes]  # JPEG, upright; none if the file has only sound
    samples: bytes  # mono, 16 bits, little-endian; none if it is mute
