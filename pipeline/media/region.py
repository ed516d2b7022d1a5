"""A fixed region of the picture, cut out before any scaling."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from msf.pipeline.media.footage import Footage, Picture, Pixels
from msf.pipeline.system.errors import UnreadableError, UsageError


@dataclass(frozen=True)
class Region:
    """In pixels of the upright picture, from its top left corner."""

    x: int
    y: int
    w: int
    h: int

    @classmethod
    def parse(cls, given: str | Sequence[int]) -> "Region":
        text = given if isinstance(given, str) else ",".join(map(str, given))
        match = re.fullmatch(r"(\d+),(\d+),([1-9]\d*),([1-9]\d*)", text.replace(" ", ""))
        if not match:
            raise UsageError(f'--region is "{text}", but must be X,Y,W,H in whole pixels, such as 100,50,640,480.')
        return cls(*map(int, match.groups()))

    def __str__(self) -> str:
        return f"{self.x},{self.y},{self.w},{self.h}"

    def describe(self) -> str:
        return f"region {self}"


class CroppedPicture:
    def __init__(self, picture: Picture, region: Region) -> None:
        width, height = picture.size
        if region.x + region.w > width or region.y + region.h > height:
            raise UnreadableError(f"the region {region} (X,Y,W,H) reaches outside the picture of {width}x{height}")
        self.picture, self.region = picture, region
        self.size = (region.w, region.h)

    @cached_property
    def pixels(self) -> Pixels:
        region = self.region
        return self.picture.rgb(*self.picture.size)[region.y : region.y + region.h, region.x : region.x + region.w]

    def rgb(self, width: int, height: int) -> Pixels:
        return np.asarray(cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_AREA))


class CroppedFootage:
    def __init__(self, footage: Footage, region: Region) -> None:
        self.footage, self.region = footage, region
        self.times_s, self.end_s = footage.times_s, footage.end_s
        self.damage, self.frames_decoded = footage.damage, 0

    def pictures(self, indices: Sequence[int]) -> Iterator[CroppedPicture]:
        for picture in self.footage.pictures(indices):
            self.damage, self.frames_decoded = self.footage.damage, self.footage.frames_decoded
            yield CroppedPicture(picture, self.region)
