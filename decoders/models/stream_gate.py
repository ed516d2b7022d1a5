"""The gate that picks a state at each step (Eq 7-8)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.decoders.config import Config
from msf.decoders.members import Linear, Members
from msf.decoders.models.lstm_kernels import Recurrence

IMPOSSIBLE = -1e4  # the logit of a stream that the clip lacks; finite, so that the entropy stays finite


class StreamGate(nn.Module):
    """Linear in [h, x], or with Eq 8's sigmoid layer in between if `gate_hidden` is set."""

    def __init__(self, members: Members, config: Config, streams: int, inputs: int, states: int) -> None:
        super().__init__()
        width, fan_in = config.gate_hidden or states, config.hidden + streams * inputs
        self.input_weight = members.parameter(streams, inputs, width, fan_in=fan_in)
        self.state_weight = members.parameter(config.hidden, width, fan_in=fan_in)
        self.bias = members.parameter(1, 1, width, fan_in=fan_in)
        self.output = Linear(members, width, states) if config.gate_hidden else None

    def start(self, x: Tensor, allowed: Tensor | None) -> Callable[[Tensor], Tensor]:
        """A function from the fused state to the next step's logits (members, clips, states)."""
        drive = (x.flatten(2, 3) @ self.input_weight.to(x.dtype)).float().sum(1).unflatten(1, x.shape[2:4]) + self.bias
        recurrence = Recurrence(drive, self.state_weight)

        def logits(state: Tensor) -> Tensor:
            h = state[:, 0, :, : recurrence.weight.shape[1]].float()
            result = torch.baddbmm(recurrence.next_drive(h), h, recurrence.weight)
            if self.output:
                result = self.output(result.sigmoid())
            return result if allowed is None else result.masked_fill(~allowed, IMPOSSIBLE)

        return logits


def temperature_at(epoch: int, config: Config) -> float:
    return max(config.temperature_min, config.temperature_start * math.exp(-config.temperature_decay * epoch))


def gumbel(uniform: Tensor) -> Tensor:
    return -(-uniform.clamp(min=1e-10).log()).log()


def select(logits: Tensor, noise: Tensor, mode: str, temperature: float) -> Tensor:
    """z, with the shape of `logits`."""
    if mode in ("softmax", "probabilities"):
        return logits.softmax(-1)
    if mode == "argmax":
        return _one_hot(logits)
    if mode == "sampled":
        return _one_hot(logits + noise)
    soft = ((logits + noise) / temperature).softmax(-1)
    if mode == "hard":  # gradients pass straight through
        return _one_hot(soft) + (soft - soft.detach())
    return soft


def _one_hot(scores: Tensor) -> Tensor:
    return F.one_hot(scores.argmax(-1), scores.shape[-1]).to(torch.float32)
