"""Footage of which only a part of the picture is shown. That is cut out before any scaling."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from msf.pipeline.media.footage import Footage, Picture, Pixels
from msf.pipeline.media.region import Region


class Crop(NamedTuple):
    frame: int
    region: Region | None  # None is the whole picture
    size: tuple[int, int] | None = None  # (width, height) that it passes for; None is the region's own


class FullSizePicture:
    """A picture that is converted to RGB once, however many regions are cut from it."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.size = picture, picture.size

    @cached_property
    def pixels(self) -> Pixels:
        return self.picture.rgb(*self.size)


class CroppedPicture:
    def __init__(self, whole: FullSizePicture, region: Region, size: tuple[int, int] | None = None) -> None:
        region.check_inside(whole.size)
        self.whole, self.region = whole, region
        self.size = size or (region.w, region.h)

    def rgb(self, width: int, height: int) -> Pixels:
        region = self.region
        pixels = self.whole.pixels[region.y : region.y + region.h, region.x : region.x + region.w]
        return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


class CroppedFootage:
    """One fixed region of every frame."""

    def __init__(self, footage: Footage, region: Region) -> None:
        self.footage, self.region = footage, region
        self.times_s, self.end_s = footage.times_s, footage.end_s
        self.damage, self.frames_decoded = footage.damage, 0

    def pictures(self, indices: Sequence[int]) -> Iterator[CroppedPicture]:
        for picture in self.footage.pictures(indices):
            self.damage, self.frames_decoded = self.footage.damage, self.footage.frames_decoded
            yield CroppedPicture(FullSizePicture(picture), self.region)


class Crops:
    """Footage whose frames are `crops` of other footage, in the order of its frames. Each of those is decoded once."""

    def __init__(self, footage: Footage, crops: Sequence[Crop]) -> None:
        self.footage, self.crops = footage, crops
        self.times_s, self.end_s = footage.times_s[[crop.frame for crop in crops]], footage.end_s
        self.damage, self.frames_decoded = footage.damage, 0

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        wanted = (self.crops[index] for index in indices)
        by_frame = {frame: list(crops) for frame, crops in groupby(wanted, key=lambda crop: crop.frame)}
        for crops, picture in zip(by_frame.values(), self.footage.pictures(list(by_frame)), strict=True):
            self.damage, self.frames_decoded = self.footage.damage, self.footage.frames_decoded
            whole = FullSizePicture(picture)
            yield from (CroppedPicture(whole, region, size) if region else picture for _, region, size in crops)
