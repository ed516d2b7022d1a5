"""Batches that span clips, and shrink when the device runs out of memory."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from numpy.typing import NDArray

from msf.pipeline.cluster.compute import TASKS_AT_ONCE_ON_GPU
from msf.pipeline.system.devices import CPU, exclusive, is_out_of_memory
from msf.pipeline.system.errors import MsfError

_gpu_turns = threading.Semaphore(TASKS_AT_ONCE_ON_GPU)  # a batch for each of a worker's threads could fill the GPU


class Batcher:
    """Collects inputs, runs `function` on many at once, and hands each output to the receiver given with its input."""

    def __init__(
        self, function: Callable[[Sequence[NDArray[Any]]], NDArray[Any]], size: int, device: torch.device = CPU
    ) -> None:
        self.function = function
        self.size = size
        self.device = device
        self.waiting: list[tuple[NDArray[Any], Callable[[NDArray[Any]], None]]] = []

    def add(self, pixels: NDArray[Any], receiver: Callable[[NDArray[Any]], None]) -> None:
        self.waiting.append((pixels, receiver))
        if len(self.waiting) >= self.size:
            self.flush()

    def flush(self) -> None:
        while batch := self.waiting[: self.size]:
            try:
                with nullcontext() if self.device.type == "cpu" else _gpu_turns, exclusive(self.device):
                    outputs = self.function([pixels for pixels, _ in batch])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise MsfError(
                        "the device lacks the memory for even one image; free some, or use --device cpu."
                    ) from error
                self.size = len(batch) // 2
                continue
            del self.waiting[: len(batch)]
            for (_, receiver), output in zip(batch, outputs, strict=True):
                receiver(output)
