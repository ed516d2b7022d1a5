"""Training on no more threads than other programs leave cores.

Threads wait for each other at every operation, so one that lacks a core holds up them all.
"""

import time
from collections.abc import Callable, Sequence

import psutil
import torch
from torch import Tensor, nn

from msf.decoders.members import Members
from msf.pipeline.system.torch_threads import use_threads

LOOK_EVERY_S = 0.5


class FreeCores:
    def __init__(self) -> None:
        self.last = self._seconds()

    def since_last_look(self) -> float | None:
        """The cores that were idle or this process's own; None if it is too soon to tell."""
        if time.monotonic() - self.last[0] < LOOK_EVERY_S:
            return None
        before, self.last = self.last, self._seconds()
        return (self.last[1] - before[1]) / (self.last[0] - before[0])

    @staticmethod
    def _seconds() -> tuple[float, float]:
        """The clock, and the free time of the cores that this process may use."""
        cores = psutil.cpu_times(percpu=True)
        usable = psutil.Process().cpu_affinity() if psutil.LINUX else range(len(cores))
        return time.monotonic(), time.process_time() + sum(times.idle for at, times in enumerate(cores) if at in usable)


class Threads:
    """A seed must give one result, so it only takes a number of threads that gave the same gradients, bit for bit.

    That number holds within `with`; scoring, which has had no such trial, stays outside.
    """

    def __init__(self, model: nn.Module, members: Members) -> None:
        self.model, self.members, self.cores = model, members, FreeCores()
        self.most = self.chosen = torch.get_num_threads()
        self.is_exact = {self.most: True}
        self.may_vary = self.most > 1 and all(parameter.is_cpu for parameter in model.parameters())

    def __enter__(self) -> None:
        use_threads(self.chosen)

    def __exit__(self, *error: object) -> None:
        use_threads(self.most)

    def fit_to_load(self, gradients: Callable[[], Sequence[Tensor]]) -> None:
        if not self.may_vary or (free := self.cores.since_last_look()) is None:
            return
        wanted = self.most
        while wanted > max(1, round(free)):  # in halves, so that few numbers need a trial
            wanted //= 2
        if wanted not in self.is_exact:
            usual, fewer = self._try(self.most, gradients), self._try(wanted, gradients)
            self.is_exact[wanted] = all(map(torch.equal, usual, fewer, strict=True))
        self.chosen = wanted if self.is_exact[wanted] else self.most
        use_threads(self.chosen)

    def _try(self, threads: int, gradients: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """It leaves the random streams and the running statistics as they were."""
        draws = [(generator, generator.get_state()) for generator in self.members.generators]
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        use_threads(threads)
        found = gradients()
        for generator, state in draws:
            generator.set_state(state)
        for buffer, values in buffers:
            buffer.copy_(values)
        return found
