"""Batches that span clips, and shrink when the device runs out of memory."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.errors import MsfError


class Batcher:
    """Collects inputs, runs `function` on many at once, and hands each output to the receiver given with its input."""

    def __init__(self, function: Callable[[Sequence[Pixels]], NDArray[Any]], size: int) -> None:
        self.function = function
        self.size = size
        self.waiting: list[tuple[Pixels, Callable[[NDArray[Any]], None]]] = []

    def add(self, pixels: Pixels, receiver: Callable[[NDArray[Any]], None]) -> None:
        self.waiting.append((pixels, receiver))
        if len(self.waiting) >= self.size:
            self.flush()

    def flush(self) -> None:
        while batch := self.waiting[: self.size]:
            try:
                outputs = self.function([pixels for pixels, _ in batch])
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise MsfError(
                        "the device lacks the memory for even one image; free some, or use --device cpu."
                    ) from error
                self.size = len(batch) // 2
                continue
            del self.waiting[: len(batch)]
            for (_, receiver), output in zip(batch, outputs, strict=True):
                receiver(output)
