"""Footage of which only a region is shown. It is cut out before any scaling."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np

from msf.pipeline.media.footage import Footage, Picture, Pixels
from msf.pipeline.media.region import Region
from msf.pipeline.system.errors import UnreadableError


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
