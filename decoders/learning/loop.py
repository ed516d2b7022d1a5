"""The one training loop. It takes a model, batches, a loss and a metric, and knows nothing else about them."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.optim.adam import adam

from msf.decoders.learning.threads import Threads
from msf.decoders.members import Members
from msf.pipeline.system.allocator import keep_freed_memory
from msf.pipeline.system.kernels import lerp_all
from msf.pipeline.system.tensors import read_tensors, write_tensors

CHECKPOINT_EVERY_S = 20.0


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    batches: int  # an epoch
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    cosine: bool = False  # the rate warms up for one epoch, then falls to zero
    averaging: float = 0.0  # the share of the steps that a running average of the weights looks back over
    stop_after: int | None = None  # end early, as the same schedule did on validation clips

    def rate_at(self, step: int) -> float:
        if not self.cosine:
            return self.learning_rate
        warm = min(1.0, (step + 1) / self.batches)
        return self.learning_rate * warm * (1 + math.cos(math.pi * step / (self.epochs * self.batches))) / 2


@dataclass
class History:
    """Lists are indexed [epoch][member]."""

    losses: list[list[float]] = field(default_factory=list)
    scores: list[list[list[float]]] = field(default_factory=list)
    best_epochs: list[int] = field(default_factory=list)  # counted from 1
    seconds: float = 0.0  # without evaluation and checkpoints

    def diverged(self, member: int) -> bool:
        return not all(math.isfinite(losses[member]) for losses in self.losses)


def train[Batch](
    model: nn.Module,
    members: Members,
    batches: Callable[[], Iterable[Batch]],
    loss: Callable[[Batch, int], Tensor],
    metric: Callable[[], Tensor] | None,
    schedule: Schedule,
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[int], None] = lambda epochs: None,
) -> History:
    """Train with AdamW, and leave each member as it was after its best epoch.

    `loss(batch, epoch)` gives (members,). `metric()` gives (members, scores), whose first column chooses the epoch:
    higher is better, and the later epoch wins a tie. Without a metric the last epoch is kept.
    """
    keep_freed_memory()
    state = _State(model, averaged=schedule.averaging > 0)
    history = state.resume(checkpoint) or History(best_epochs=[0] * len(members))
    on_epoch(len(history.losses))
    saved_at, threads = time.monotonic(), Threads(model, members)
    for epoch in range(len(history.losses), schedule.stop_after or schedule.epochs):
        started = time.monotonic()
        members.restart(epoch=epoch)
        model.train()
        losses = []
        with threads:
            for step, batch in enumerate(batches(), epoch * schedule.batches):
                differentiate = partial(_loss_and_gradients, partial(loss, batch, epoch), state.parameters)
                threads.fit_to_load(differentiate)
                each, *gradients = differentiate()
                state.step(gradients, schedule, step)
                losses.append(each)
        history.losses.append(torch.stack(losses).mean(0).tolist())
        history.seconds += time.monotonic() - started

        model.eval()
        state.swap_average()
        with torch.no_grad():
            history.scores.append(metric().tolist() if metric else [[0.0]] * len(members))
        better = [
            not best or scores[0] >= history.scores[best - 1][member][0]
            for member, (best, scores) in enumerate(zip(history.best_epochs, history.scores[-1], strict=True))
        ]
        history.best_epochs = [
            epoch + 1 if flag else best for flag, best in zip(better, history.best_epochs, strict=True)
        ]
        state.keep(better)
        state.swap_average()
        on_epoch(1)
        if all(map(history.diverged, range(len(members)))):
            break
        if checkpoint and time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            state.save(checkpoint, history)
            saved_at = time.monotonic()
    if checkpoint and checkpoint.exists():  # the caller removes it, once the result is safe
        state.save(checkpoint, history)
    model.load_state_dict(state.best)
    model.eval()
    return history


def _loss_and_gradients(loss: Callable[[], Tensor], parameters: list[Tensor]) -> list[Tensor]:
    each = loss()
    return [each.detach(), *torch.autograd.grad(each.sum(), parameters, materialize_grads=True)]


class _State:
    """All that a checkpoint holds. `torch.optim`'s classes would import the compiler, which takes seconds."""

    def __init__(self, model: nn.Module, *, averaged: bool) -> None:
        self.current = model.state_dict()
        self.best = {name: tensor.clone() for name, tensor in self.current.items()}
        self.parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.means, self.squares = ([torch.zeros_like(tensor) for tensor in self.parameters] for _ in range(2))
        self.steps = [tensor.new_zeros(()) for tensor in self.parameters]
        self.average = [tensor.detach().clone() for tensor in self.parameters] if averaged else []

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], schedule: Schedule, step: int) -> None:
        adam(
            self.parameters, [each.contiguous() for each in gradients], self.means, self.squares, [], self.steps,
            fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.999, eps=1e-8,
            lr=schedule.rate_at(step), weight_decay=schedule.weight_decay, decoupled_weight_decay=True,
        )  # fmt: skip
        if self.average:
            lerp_all(self.average, self.parameters, 1 / (1 + schedule.averaging * step))

    @torch.no_grad()
    def swap_average(self) -> None:
        for average, parameter in zip(self.average, self.parameters, strict=False):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)

    def keep(self, members: list[bool]) -> None:
        for name, tensor in self.current.items():
            if all(members):  # so a plain model, which is one member without the axis, works too
                self.best[name].copy_(tensor)
            elif any(members):
                self.best[name][members] = tensor[members]

    def tensors(self) -> dict[str, Tensor]:
        groups = [self.current.values(), self.best.values(), self.means, self.squares, self.steps, self.average]
        return {
            f"{group}.{index}": tensor for group, tensors in enumerate(groups) for index, tensor in enumerate(tensors)
        }

    def save(self, path: Path, history: History) -> None:
        write_tensors(path, self.tensors(), vars(history))

    def resume(self, path: Path | None) -> History | None:
        with suppress(FileNotFoundError, SafetensorError):
            if path:
                saved, history = read_tensors(path)
                for name, tensor in self.tensors().items():
                    tensor.copy_(saved[name])
                return History(**history)
        return None
