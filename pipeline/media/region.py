"""A fixed region of the picture."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msf.pipeline.system.errors import UsageError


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
