"""The LSTM cell that every recurrent model here is made of, and the bilinear way to read its state.

Two things make it fast. What the inputs add to the gates is one product for all steps, before the loop. The gradient
of the recurrent weights is also one product, after the loop, where autograd would make one for each step.
"""

from typing import Any

import torch
from torch import Tensor, nn

from msf.decoders.members import Members


class Recurrence:
    """drive[t] + h @ weight, for `drive` (groups, steps, batch, outputs) and each step's h (groups, batch, hidden)."""

    def __init__(self, drive: Tensor, weight: Tensor) -> None:
        self.states: list[Tensor] = []
        self.weight = weight.detach().to(drive.dtype)
        self.drives = _WeightGradient.apply(drive, weight, self.states).unbind(1)

    def __call__(self, h: Tensor) -> Tensor:
        """Call it once for each step, in order."""
        self.states.append(h.detach())
        return torch.baddbmm(self.drives[len(self.states) - 1], h, self.weight)


class _WeightGradient(torch.autograd.Function):
    """The gradient of a step's drive is also that of its h @ weight, so the weight's is the sum of h^T times it."""

    @staticmethod
    def forward(context: Any, drive: Tensor, weight: Tensor, states: list[Tensor]) -> Tensor:
        context.states = states
        return drive.view_as(drive)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        if not context.needs_input_grad[1]:
            return gradient, None, None
        return gradient, torch.stack(context.states, dim=1).flatten(1, 2).mT @ gradient.flatten(1, 2), None


class Cells(nn.Module):
    """`count` LSTM cells for each member."""

    def __init__(self, members: Members, count: int, inputs: int, hidden: int) -> None:
        super().__init__()
        self.count, self.hidden = count, hidden
        self.input_weight = members.parameter(count, inputs, 4 * hidden, fan_in=hidden)
        self.state_weight = members.parameter(count, hidden, 4 * hidden, fan_in=hidden)
        self.bias = members.parameter(count, 1, 4 * hidden, fan_in=hidden)

    def start(self, x: Tensor) -> "Unrolled":
        """`x` is (members, count or 1, steps, batch, inputs)."""
        rows = x.expand(-1, self.count, -1, -1, -1).flatten(2, 3).flatten(0, 1)
        drive = torch.baddbmm(self.bias.flatten(0, 1).to(x.dtype), rows, self.input_weight.flatten(0, 1).to(x.dtype))
        return Unrolled(Recurrence(drive.unflatten(1, x.shape[2:4]), self.state_weight.flatten(0, 1)), self.count)

    def zeros(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(x), 1, x.shape[3], self.hidden)

    def forward(self, x: Tensor) -> Tensor:
        """Each cell on its own state: (members, count, steps, batch, hidden)."""
        step, states = self.start(x), []
        h = c = self.zeros(x)
        for _ in range(x.shape[2]):
            h, c = step(h, c)
            states.append(h)
        return torch.stack(states, dim=2)


class Unrolled:
    """The cells on one sequence. Each call takes the next step."""

    def __init__(self, recurrence: Recurrence, count: int) -> None:
        self.recurrence, self.count = recurrence, count

    def __call__(self, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """From (members, count or 1, batch, hidden), private or shared, to (members, count, batch, hidden)."""
        gates = self.recurrence(h.expand(-1, self.count, -1, -1).flatten(0, 1)).unflatten(0, (-1, self.count))
        h, c = _Update.apply(gates, c)
        return h, c


class _Update(torch.autograd.Function):
    """The LSTM's update with its derivative written out, which halves the passes over the gates."""

    @staticmethod
    def forward(context: Any, gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        hidden = c.shape[-1]
        gates[..., 3 * hidden :] *= 2  # tanh(x) = 2 sigmoid(2 x) - 1, so one contiguous pass serves all four
        opened = gates.sigmoid()
        i, f, o, half = opened.chunk(4, dim=-1)
        g = 2 * half - 1
        new_c = (i * g).addcmul_(f, c)
        shown = new_c.tanh()
        context.save_for_backward(opened, g, c, shown)
        return o * shown, new_c

    @staticmethod
    def backward(context: Any, d_h: Tensor, d_c: Tensor) -> tuple[Tensor, Tensor]:
        opened, g, c, shown = context.saved_tensors
        i, f, o, _ = opened.chunk(4, dim=-1)
        d_c = torch.ops.aten.tanh_backward(d_h * o, shown).add_(d_c)
        d_opened = torch.cat([d_c * g, d_c * c, d_h * shown, (d_c * i).mul_(4)], dim=-1)
        return torch.ops.aten.sigmoid_backward(d_opened, opened), d_c * f


def bilinear(h: Tensor, x: Tensor) -> Tensor:
    """ReLU(H x) as (..., rows), where H is the state `h` (..., rows * size) read as a matrix; `x` is (..., size)."""
    return (h.reshape(*h.shape[:-1], -1, x.shape[-1]) * x.unsqueeze(-2)).sum(-1).relu()
