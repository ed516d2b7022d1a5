"""Detection for a fixed camera: whatever differs from the empty scene. It needs no weights."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from msf.pipeline.datasets.boxes.conventions import Size
from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.sampling import spread_over
from msf.pipeline.sequences.frames import read_frames
from msf.pipeline.system.errors import MsfError

LONG_SIDE_PX = 960
SAMPLED_FRAMES = 40
LEAST_THRESHOLD, NOISE_DEVIATIONS = 12, 5  # in levels of 255, and in standard deviations of the picture's noise
ONE_SIDED = 3  # if this many times more places are ever darker than ever lighter, the animals are dark; and vice versa
RESTING_SHARE = 0.85  # of the time, for which such an animal may then lie in one place and still be found
LEAST_AREA_PX, LEAST_AREA_SHARE, SURE_AREA_SHARE = 6, 0.1, 0.4  # the shares are of a usual blob
GAP_SHARE = 0.15  # of a usual blob's side: gaps as narrow as this are closed
MOST_FOREGROUND = 0.25  # of the picture

Levels = NDArray[np.int16]


@dataclass(frozen=True)
class BackgroundDetector:
    """The scene and every limit are measured on a sample of the frames, so no frame depends on the one before."""

    ground: Levels = field(repr=False)  # (height, width, 3)
    sign: int = 0  # -1 if the animals are darker than the ground, 1 if lighter, and 0 if they may be either
    threshold: float = 0
    usual_area_px: float = 0
    classes: dict[int, str] = field(default_factory=dict)
    looks_a_second: float = math.inf
    frames_a_task: int = 1000

    @classmethod
    def of(cls, footage: Path, frames: int, picture_size: Size, side_px: int | None) -> BackgroundDetector:
        scale = side_px / min(picture_size) if side_px else LONG_SIDE_PX / max(picture_size)
        width, height = (max(2, round(side * min(1, scale))) for side in picture_size)
        numbers = spread_over(range(1, frames + 1), SAMPLED_FRAMES)
        samples = np.stack([_blurred(pixels) for pixels in read_frames(footage, numbers, (width, height))])
        detector = cls(_quantile(samples, 0.5))._with_threshold(samples)
        darker, lighter = (replace(detector, sign=sign)._places_ever_covered(samples) for sign in (-1, 1))
        if max(darker, lighter) > ONE_SIDED * min(darker, lighter):
            sign, share = (-1, RESTING_SHARE) if darker > lighter else (1, 1 - RESTING_SHARE)
            lit_alike = np.stack([sample - _light(sample - detector.ground) for sample in samples])
            detector = cls(_quantile(lit_alike, share), sign)._with_threshold(samples)
        areas = [detector._blobs(sample)[:, 4] for sample in samples]
        if np.median([each.sum() for each in areas]) > MOST_FOREGROUND * width * height:
            raise MsfError(f"too much of {footage.name} changes for --detector background, which needs a fixed camera.")
        ordered = np.sort(np.concatenate([[0], *areas]))  # half of all the foreground is in larger blobs than the usual
        return replace(detector, usual_area_px=float(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]))

    @property
    def size(self) -> Size:
        return self.ground.shape[1], self.ground.shape[0]

    def __call__(self, frames: Iterable[Pixels], device: str) -> Iterator[Floats]:
        for pixels in frames:
            blobs = self._blobs(_blurred(pixels))
            scores = np.sqrt(blobs[:, 4] / max(1, SURE_AREA_SHARE * self.usual_area_px)).clip(max=1)
            yield np.column_stack([blobs[:, :4] / (self.size * 2), scores, np.ones(len(blobs))])

    def _contrast(self, levels: Levels) -> Pixels:
        """How far each place departs from the ground, in the colour that departs most."""
        change = levels - self.ground
        change -= _light(change)
        red, green, blue = cv2.split(self.sign * change if self.sign else np.abs(change))
        return np.asarray(np.maximum(np.maximum(red, green), blue).clip(0, 255), np.uint8)

    def _with_threshold(self, samples: Levels) -> BackgroundDetector:
        """Half the usual contrast of what stands out from the noise, which is where a blurred edge lies."""
        contrasts = np.stack([self._contrast(sample)[::2, ::2] for sample in samples])
        noise = 1.4826 * float(np.median(np.abs(np.diff(samples[:, ::8, ::8], axis=0)))) / 2**0.5
        floor = max(LEAST_THRESHOLD, NOISE_DEVIATIONS * noise)
        foreground = contrasts[contrasts > floor]
        return replace(self, threshold=max(floor, float(np.median(foreground)) / 2 if len(foreground) else 0))

    def _places_ever_covered(self, samples: Levels) -> int:
        return int(np.any([self._contrast(sample) > self.threshold for sample in samples], axis=0).sum())

    def _blobs(self, levels: Levels) -> Floats:
        """(blobs, 5): left, top, width, height and area."""
        mask = (self._contrast(levels) > self.threshold).view(np.uint8)
        gap = 1 + 2 * round(GAP_SHARE * self.usual_area_px**0.5 / 2)
        closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8))
        blobs = np.asarray(cv2.connectedComponentsWithStats(closed)[2][1:], np.float64)
        return blobs[blobs[:, 4] >= max(LEAST_AREA_PX, LEAST_AREA_SHARE * self.usual_area_px)]


def _blurred(pixels: Pixels) -> Levels:
    return cv2.GaussianBlur(pixels, (3, 3), 0).astype(np.int16)


def _light(change: Levels) -> np.int16:
    """What the whole picture has gained, as when a lamp flickers or the exposure drifts."""
    return np.int16(np.median(change[::8, ::8]))


def _quantile(samples: Levels, share: float) -> Levels:
    rank = round(share * (len(samples) - 1))
    return np.array(np.partition(samples, rank, axis=0)[rank], np.int16)
