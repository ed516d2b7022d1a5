"""The LSTM cell that every recurrent model here is made of, and two ways to read its state.

    i, f, o = sigmoid(x W + h U + b)    the input, forget and output gates, each with its columns of W, U and b
    g       = tanh(x W + h U + b)       the candidate, with the last quarter of the columns
    c'      = f c + i g
    h'      = o tanh(c')

A state is h and c side by side: (members, cells or 1, batch, 2 * hidden). With 1, all cells read the same state.
The arithmetic and its derivatives are written out for speed in lstm_kernels.py.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from msf.decoders.members import Members
from msf.decoders.models.lstm_kernels import Recurrence, Step, WeightedSum, fastest_product


class Cells(nn.Module):
    """`count` LSTM cells for each member."""

    def __init__(self, members: Members, count: int, inputs: int, hidden: int) -> None:
        super().__init__()
        self.count, self.hidden = count, hidden
        self.input_weight = members.parameter(count, inputs, 4 * hidden, fan_in=hidden)  # W
        self.state_weight = members.parameter(count, hidden, 4 * hidden, fan_in=hidden)  # U
        self.bias = members.parameter(count, 1, 4 * hidden, fan_in=hidden)  # b

    def start(self, x: Tensor, *, shared: bool = False) -> Callable[[Tensor], Tensor]:
        """For `x` (members, count or 1, steps, batch, inputs), the function that takes a state one step on."""
        weights = (self.input_weight, self.state_weight, self.bias)
        w, u, b = (weight.flatten(0, 1) for weight in weights)  # (members * count, ...)
        rows = x.expand(-1, self.count, -1, -1, -1).flatten(2, 3).flatten(0, 1)
        drive = torch.baddbmm(b.to(x.dtype), rows, w.to(x.dtype)).unflatten(1, x.shape[2:4])  # x W + b, at all steps
        recurrence = Recurrence(drive, u)
        times_u = fastest_product(recurrence.weight, self.count, x, shared=shared)

        def step(state: Tensor) -> Tensor:
            h = state.detach()[..., : self.hidden].expand(-1, self.count, -1, -1).flatten(0, 1)
            following: Tensor = Step.apply(recurrence.next_drive(h), state, h, times_u)  # h' and c'
            return following

        return step

    def zeros(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(x), 1, x.shape[3], 2 * self.hidden)

    def states(self, x: Tensor) -> Tensor:
        """Each cell on its private state, from zero: (members, count, steps, batch, 2 * hidden)."""
        step, states = self.start(x), [self.zeros(x)]
        for _ in range(x.shape[2]):
            states.append(step(states[-1]))
        return torch.stack(states[1:], dim=2)

    def forward(self, x: Tensor) -> Tensor:
        """h alone."""
        return self.states(x)[..., : self.hidden]


def fuse(z: Tensor, states: Tensor) -> Tensor:
    """h = sum over k of z_k h_k, and the same for c (Eq 4). `z` is (members, batch, cells)."""
    fused: Tensor = WeightedSum.apply(z, states)
    return fused


def bilinear(h: Tensor, x: Tensor) -> Tensor:
    """ReLU(H x) as (..., rows), where H is `h` (..., rows * size) read as a matrix and `x` is (..., size)."""
    return (h.reshape(*h.shape[:-1], -1, x.shape[-1]) * x.unsqueeze(-2)).sum(-1).relu()
