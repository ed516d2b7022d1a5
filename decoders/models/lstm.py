"""The LSTM cell that every recurrent model here is made of, and the bilinear way to read its state.

Three things make it fast. What the inputs add to the gates is one product for all steps, before the loop. The gradient
of the recurrent weights is also one product, after the loop, where autograd would make one for each step. And a step
is one node of the graph, with its derivative written out.

A state is h and c side by side: (members, cells or 1, batch, 2 * hidden). With 1, all cells read the same state.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from msf.decoders.members import Members
from msf.pipeline.system.devices import has_onednn

PACK_FROM_STEPS = 10


class Recurrence:
    """The terms of drive[t] + h[t] @ weight, for `drive` (groups, steps, batch, outputs)."""

    def __init__(self, drive: Tensor, weight: Tensor) -> None:
        self.seen: list[Tensor] = []
        self.weight = weight.detach().to(drive.dtype)
        self.drives = _WeightGradient.apply(drive, weight, self.seen).unbind(1)

    def next_drive(self, h: Tensor) -> Tensor:
        """Call it once for each step, in order, with that step's h (groups, batch, hidden)."""
        self.seen.append(h.detach())
        drive: Tensor = self.drives[len(self.seen) - 1]
        return drive


class _WeightGradient(torch.autograd.Function):
    """The gradient of a step's drive is also that of its h @ weight, so the weight's is the sum of h^T times it."""

    @staticmethod
    def forward(context: Any, drive: Tensor, weight: Tensor, seen: list[Tensor]) -> Tensor:
        context.seen = seen
        return drive.view_as(drive)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        if not context.needs_input_grad[1]:
            return gradient, None, None
        return gradient, torch.stack(context.seen, dim=1).flatten(1, 2).mT @ gradient.flatten(1, 2), None


class Cells(nn.Module):
    """`count` LSTM cells for each member."""

    def __init__(self, members: Members, count: int, inputs: int, hidden: int) -> None:
        super().__init__()
        self.count, self.hidden = count, hidden
        self.input_weight = members.parameter(count, inputs, 4 * hidden, fan_in=hidden)
        self.state_weight = members.parameter(count, hidden, 4 * hidden, fan_in=hidden)
        self.bias = members.parameter(count, 1, 4 * hidden, fan_in=hidden)

    def start(self, x: Tensor, *, shared: bool = False) -> Callable[[Tensor], Tensor]:
        """For `x` (members, count or 1, steps, batch, inputs), the function that takes a state one step on."""
        rows = x.expand(-1, self.count, -1, -1, -1).flatten(2, 3).flatten(0, 1)
        drive = torch.baddbmm(self.bias.flatten(0, 1).to(x.dtype), rows, self.input_weight.flatten(0, 1).to(x.dtype))
        recurrence = Recurrence(drive.unflatten(1, x.shape[2:4]), self.state_weight.flatten(0, 1))
        packs = shared and len(x) == 1 and x.shape[2] >= PACK_FROM_STEPS and has_onednn(x.device)
        product = (_SharedProduct if packs else _Product)(recurrence.weight, self.count, x.shape[3])

        def step(state: Tensor) -> Tensor:
            h = state.detach()[..., : self.hidden].expand(-1, self.count, -1, -1).flatten(0, 1)
            following: Tensor = _Step.apply(recurrence.next_drive(h), state, h, product)
            return following

        return step

    def zeros(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(x), 1, x.shape[3], 2 * self.hidden)

    def states(self, x: Tensor) -> Tensor:
        """Each cell on its own state, from zero: (members, count, steps, batch, 2 * hidden)."""
        step, states = self.start(x), [self.zeros(x)]
        for _ in range(x.shape[2]):
            states.append(step(states[-1]))
        return torch.stack(states[1:], dim=2)

    def forward(self, x: Tensor) -> Tensor:
        """h alone."""
        return self.states(x)[..., : self.hidden]


class _Product:
    """h @ weight for each cell, and its derivative with respect to h."""

    def __init__(self, weight: Tensor, count: int, batch: int) -> None:
        self.weight, self.count = weight, count  # (members * count, hidden, 4 * hidden)

    def add_to(self, drive: Tensor, h: Tensor) -> Tensor:
        return torch.baddbmm(drive, h.contiguous(), self.weight).view(-1, self.count, *drive.shape[1:])

    def derivative(self, d_gates: Tensor) -> Tensor:
        return torch.bmm(d_gates.flatten(0, 1), self.weight.mT).view(*d_gates.shape[:3], -1)


class _SharedProduct(_Product):
    """One member whose cells share h, on oneDNN: a single product, whose weights are packed once for all the steps."""

    def __init__(self, weight: Tensor, count: int, batch: int) -> None:
        super().__init__(weight, count, batch)
        joined = weight.transpose(0, 1).flatten(1)  # (hidden, count * 4 * hidden)
        self.ahead, self.back = (torch.ops.mkldnn._reorder_linear_weight(w, batch) for w in (joined.T, joined))

    def add_to(self, drive: Tensor, h: Tensor) -> Tensor:
        gates: Tensor = torch.ops.mkldnn._linear_pointwise(h[0].contiguous(), self.ahead, None, "none", [], "")
        return gates.view(1, len(gates), self.count, -1).transpose(1, 2).add_(drive)

    def derivative(self, d_gates: Tensor) -> Tensor:
        rows = d_gates[0].transpose(0, 1).flatten(1)
        d_h: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.back, None, "none", [], "")
        return d_h[None, None]


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, drive: Tensor, state: Tensor, h: Tensor, product: _Product) -> Tensor:
        hidden = h.shape[-1]
        gates = product.add_to(drive, h)
        gates[..., : 3 * hidden].sigmoid_()
        i, f, o, g = gates.chunk(4, dim=-1)
        c, following = state[..., hidden:], gates.new_empty(*gates.shape[:-1], 2 * hidden)
        new_h, new_c = following.chunk(2, dim=-1)
        shown = torch.mul(i, g.tanh_(), out=new_c).addcmul_(f, c).tanh()  # c = i g + f c
        torch.mul(o, shown, out=new_h)  # h = o tanh(c)
        context.save_for_backward(gates, c, shown)
        context.product = product
        return following

    @staticmethod
    def backward(context: Any, d_state: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        gates, c, shown = context.saved_tensors
        d_gates, hidden = torch.empty_like(gates), c.shape[-1]
        (i, f, o, g), (d_i, d_f, d_o, d_g), (d_h, d_c) = gates.chunk(4, -1), d_gates.chunk(4, -1), d_state.chunk(2, -1)
        d_c = torch.ops.aten.tanh_backward(d_h * o, shown).add_(d_c)
        for out, outer, inner in ((d_i, d_c, g), (d_f, d_c, c), (d_o, d_h, shown)):
            torch.mul(outer, inner, out=out)
        d_opened = d_gates[..., : 3 * hidden]
        torch.ops.aten.sigmoid_backward.grad_input(d_opened, gates[..., : 3 * hidden], grad_input=d_opened)
        torch.ops.aten.tanh_backward.grad_input(d_c * i, g, grad_input=d_g)
        d_drive = d_gates.flatten(0, 1)
        if not context.needs_input_grad[1]:
            return d_drive, None, None, None
        halves = (context.product.derivative(d_gates), d_c * f)
        return (
            d_drive,
            torch.cat([half if half.shape == c.shape else _sum_cells(half) for half in halves], -1),
            None,
            None,
        )


def fuse(z: Tensor, states: Tensor) -> Tensor:
    """The cells' states weighted by `z` (members, batch, cells), as one state."""
    fused: Tensor = _Fuse.apply(z, states)
    return fused


class _Fuse(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: Tensor, states: Tensor) -> Tensor:
        weights = z.mT.unsqueeze(-1).to(states.dtype)
        context.save_for_backward(weights, states)
        return _sum_cells(weights * states)

    @staticmethod
    def backward(context: Any, d_fused: Tensor) -> tuple[Tensor, Tensor]:
        weights, states = context.saved_tensors
        return (d_fused * states).sum(-1).mT, d_fused * weights


def _sum_cells(states: Tensor) -> Tensor:
    """Several times faster than `sum`, for few cells in bfloat16."""
    total: Tensor = reduce(torch.add, states.split(1, dim=1))
    return total


def bilinear(h: Tensor, x: Tensor) -> Tensor:
    """ReLU(H x) as (..., rows), where H is `h` (..., rows * size) read as a matrix and `x` is (..., size)."""
    return (h.reshape(*h.shape[:-1], -1, x.shape[-1]) * x.unsqueeze(-2)).sum(-1).relu()
