"""Frames in memory as footage."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.cropping import CroppedPicture, FullSizePicture
from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.media.region import Region
from msf.pipeline.media.sampling import ROUNDING_S
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import stream_of
from msf.pipeline.system.errors import MsfError

USUAL_FPS = 25
MAX_HELD_BYTES = 4e9

Frame = Mapping[Region | None, Picture]  # each part of it that some stream reads


class ShrunkPicture:
    """Copies of a picture, in just the sizes that the recipes ask for. The original may then be overwritten."""

    def __init__(self, picture: Picture, recipes: Sequence[Recipe]) -> None:
        self.size, self.original = picture.size, picture
        self.copies: dict[tuple[int, int], Pixels] = {}
        for maker in {stream_of(recipe).maker(recipe) for recipe in recipes}:
            maker.prepare(self)
        del self.original

    def rgb(self, width: int, height: int) -> Pixels:
        if (width, height) not in self.copies:
            self.copies[width, height] = self.original.rgb(width, height)
        return self.copies[width, height]


def by_region(recipes: Sequence[Recipe]) -> dict[Region | None, list[Recipe]]:
    """The recipes of pictures."""
    visual = [recipe for recipe in recipes if not recipe.is_audio]
    return {recipe.region: [other for other in visual if other.region == recipe.region] for recipe in visual}


def frame_of(picture: Picture, recipes: Sequence[Recipe], *, shrink: bool = True) -> Frame:
    """Without `shrink`, nothing is scaled until it is needed, so the picture must stay as it is."""
    whole, frame = FullSizePicture(picture), {}
    for region, readers in by_region(recipes).items():
        part = CroppedPicture(whole, region) if region else picture
        frame[region] = ShrunkPicture(part, readers) if shrink else part
    return frame


@dataclass
class HeldFootage:
    shown: Sequence[Picture]
    times_s: NDArray[np.float64]
    end_s: float
    damage: str | None = None
    frames_decoded: int = 0

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        return (self.shown[index] for index in indices)


class HeldFrames:
    """The latest frames, with their times."""

    def __init__(self) -> None:
        self.frames: deque[tuple[float, Frame]] = deque()
        self.latest_s = self.end_s = 0.0  # when the latest frame appears, and when it ends

    def add(self, frame: Frame | None, time_s: float, length_s: float) -> None:
        """None stands for a frame that is dropped, or that nothing needs."""
        self.latest_s, self.end_s = time_s, time_s + length_s
        if frame is None:
            return
        self.frames.append((time_s, frame))
        copies = (copy for part in frame.values() if isinstance(part, ShrunkPicture) for copy in part.copies.values())
        if len(self.frames) * sum(copy.nbytes for copy in copies) > MAX_HELD_BYTES:
            raise MsfError(
                f"a clip of over {len(self.frames):,} frames is past the limit of {MAX_HELD_BYTES / 1e9:g} GB; "
                "label shorter windows, or a file."
            )

    def forget_before(self, time_s: float) -> None:
        """The frame that is shown at that time stays."""
        while len(self.frames) > 2 and self.frames[1][0] <= time_s:
            self.frames.popleft()

    def known_until_s(self, gap_s: float) -> float:
        """A flow field that should end before this time has both its frames. It starts with the frame then shown."""
        too_new_s = takewhile(lambda s: s + gap_s > self.latest_s + ROUNDING_S, (s for s, _ in reversed(self.frames)))
        return min((time_s + gap_s for time_s in too_new_s), default=self.latest_s)

    def footage(self, region: Region | None) -> HeldFootage:
        times_s = np.array([time_s for time_s, _ in self.frames])
        return HeldFootage([frame[region] for _, frame in self.frames], times_s, self.end_s)
