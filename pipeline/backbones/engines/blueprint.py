"""What an engine is made from, and what it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from torch import Tensor, nn

Subject = Literal["photographs", "flow", "sound"]


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """`build` gives a frozen float32 module from one tensor to one tensor, with features along its last axis.

    Its input is a batch of pixels from 0 to 255, each (height, width, 3) or (frames, height, width, 3), or of sound,
    each (samples,). What it does may depend on the input's shape, but not on its values.
    """

    name: str
    identity: Any  # as JSON, all that fixes the module; a CPU never builds it again
    shape: tuple[int, ...]  # of one input
    build: Callable[[], nn.Module]
    shows: Subject  # what its inputs are like, which the samples that it is prepared on must match
    allows_integers: bool = True

    @property
    def takes_pixels(self) -> bool:
        return self.shows != "sound"


class Engine(Protocol):
    precision: str  # the lowest that it uses: int8, bfloat16, float16 or float32

    def __call__(self, batch: Tensor) -> Tensor:
        """From uint8 pixels (grey ones too) or float32 sound to float32, both on the CPU. Threads may share it."""
