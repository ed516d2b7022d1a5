"""A fixed region of the picture."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from msf.pipeline.system.errors import UnreadableError, UsageError


@dataclass(frozen=True)
class Region:
    """In pixels of the upright picture, from its top left corner."""

    x: int
    y: int
    w: int
    h: int

    @classmethod
    def parse(cls, given: str | Sequence[int]) -> Region:
        text = given if isinstance(given, str) else ",".join(map(str, given))
        match = re.fullmatch(r"(\d+),(\d+),([1-9]\d*),([1-9]\d*)", text.replace(" ", ""))
        if not match:
            raise UsageError(f'--region is "{text}", but must be X,Y,W,H in whole pixels, such as 100,50,640,480.')
        return cls(*map(int, match.groups()))

    @property
    def key(self) -> str:
        return str(self)

    def check_inside(self, size: tuple[int, int]) -> None:
        width, height = size
        if self.x + self.w > width or self.y + self.h > height:
            raise UnreadableError(f"the region {self} (X,Y,W,H) reaches outside the picture of {width}x{height}")

    def columns(self) -> dict[str, object]:
        return asdict(self)

    def __str__(self) -> str:
        return f"{self.x},{self.y},{self.w},{self.h}"

    def describe(self) -> str:
        return f"region {self}"
