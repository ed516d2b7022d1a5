"""The equations of lstm.py as hand-written autograd functions.

Three things make them fast. What the inputs add to the gates is one product for all steps, before the loop. The
gradient of the recurrent weights is also one product, after the loop, where autograd would make one for each step. And
a step is one node of the graph, with its derivative written out.
"""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from msf.pipeline.system.kernels import pack_linear, packed_linear, through_sigmoid, through_tanh, works

PACK_FROM_STEPS = 10  # packing the weights pays for itself from about this many steps


class Recurrence:
    """The terms of drive[t] + h[t] @ weight, for `drive` (groups, steps, batch, outputs)."""

    def __init__(self, drive: Tensor, weight: Tensor) -> None:
        self.history: list[Tensor] = []  # h at each step so far
        self.weight = weight.detach().to(drive.dtype)
        self.drives = _WeightGradient.apply(drive, weight, self.history).unbind(1)

    def next_drive(self, h: Tensor) -> Tensor:
        """Call it once for each step, in order, with that step's h (groups, batch, hidden)."""
        self.history.append(h.detach())
        drive: Tensor = self.drives[len(self.history) - 1]
        return drive


class _WeightGradient(torch.autograd.Function):
    """The gradient of a step's drive is also that of its h @ weight, so the weight's is the sum of h^T times it."""

    @staticmethod
    def forward(context: Any, drive: Tensor, weight: Tensor, history: list[Tensor]) -> Tensor:
        context.history = history
        return drive.view_as(drive)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        if not context.needs_input_grad[1]:
            return gradient, None, None
        return gradient, torch.stack(context.history, dim=1).flatten(1, 2).mT @ gradient.flatten(1, 2), None


class Product:
    """h U for each cell, and its derivative with respect to h."""

    def __init__(self, weight: Tensor, cells: int) -> None:
        self.weight, self.cells = weight, cells  # (members * cells, hidden, 4 * hidden)

    def add_to(self, drive: Tensor, h: Tensor) -> Tensor:
        return torch.baddbmm(drive, h.contiguous(), self.weight).view(-1, self.cells, *drive.shape[1:])

    def derivative(self, d_gates: Tensor) -> Tensor:
        return torch.bmm(d_gates.flatten(0, 1), self.weight.mT).view(*d_gates.shape[:3], -1)


class PackedProduct(Product):
    """One member whose cells share h, on oneDNN: a single product, whose weights are packed once for all the steps."""

    def __init__(self, weight: Tensor, cells: int, batch: int) -> None:
        super().__init__(weight, cells)
        joined = weight.transpose(0, 1).flatten(1)  # (hidden, cells * 4 * hidden)
        self.packed, self.packed_transposed = pack_linear(joined.T, batch), pack_linear(joined, batch)

    def add_to(self, drive: Tensor, h: Tensor) -> Tensor:
        gates = packed_linear(h[0].contiguous(), self.packed)
        return gates.view(1, len(gates), self.cells, -1).transpose(1, 2).add_(drive)

    def derivative(self, d_gates: Tensor) -> Tensor:
        return packed_linear(d_gates[0].transpose(0, 1).flatten(1), self.packed_transposed)[None, None]


def fastest_product(weight: Tensor, cells: int, x: Tensor, *, shared: bool) -> Product:
    """For the inputs `x` (members, cells or 1, steps, batch, inputs). `shared` cells all read one state."""
    members, _, steps, batch, _ = x.shape
    if shared and members == 1 and steps >= PACK_FROM_STEPS and x.is_cpu and works("linear"):
        return PackedProduct(weight, cells, batch)
    return Product(weight, cells)


class Step(torch.autograd.Function):
    """One step of the cells, from `drive` = x W + b. `h` is the first half of `state`, once for each cell."""

    @staticmethod
    def forward(context: Any, drive: Tensor, state: Tensor, h: Tensor, product: Product) -> Tensor:
        hidden = h.shape[-1]
        gates = product.add_to(drive, h)
        i, f, o, g = gates.chunk(4, dim=-1)
        c, following = state[..., hidden:], gates.new_empty(*gates.shape[:-1], 2 * hidden)
        new_h, new_c = following.chunk(2, dim=-1)
        # fmt: off
        gates[..., : 3 * hidden].sigmoid_()        # i, f, o = sigmoid(x W + h U + b)
        g.tanh_()                                  # g = tanh(x W + h U + b)
        torch.mul(i, g, out=new_c).addcmul_(f, c)  # c' = i g + f c
        tanh_c = new_c.tanh()
        torch.mul(o, tanh_c, out=new_h)            # h' = o tanh(c')
        # fmt: on
        context.save_for_backward(gates, c, tanh_c)
        context.product = product
        return following

    @staticmethod
    def backward(context: Any, d_state: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        gates, c, tanh_c = context.saved_tensors
        d_gates, hidden = torch.empty_like(gates), c.shape[-1]
        (i, f, o, g), (d_i, d_f, d_o, d_g), (d_h, d_c) = gates.chunk(4, -1), d_gates.chunk(4, -1), d_state.chunk(2, -1)
        d_tanh_c, d_sigmoids = d_h * o, d_gates[..., : 3 * hidden]
        d_c = through_tanh(d_tanh_c, tanh_c, out=d_tanh_c).add_(d_c)
        torch.mul(d_c, g, out=d_i)
        torch.mul(d_c, c, out=d_f)
        torch.mul(d_h, tanh_c, out=d_o)
        through_sigmoid(d_sigmoids, gates[..., : 3 * hidden], out=d_sigmoids)
        through_tanh(d_c * i, g, out=d_g)
        d_drive = d_gates.flatten(0, 1)
        if not context.needs_input_grad[1]:
            return d_drive, None, None, None
        halves = (context.product.derivative(d_gates), d_c * f)  # of the h and the c that came in
        d_before = torch.cat([half if half.shape == c.shape else _sum_cells(half) for half in halves], -1)
        return d_drive, d_before, None, None


class WeightedSum(torch.autograd.Function):
    """Of `states` (members, cells, batch, size) over the cells, with the weights `z` (members, batch, cells)."""

    @staticmethod
    def forward(context: Any, z: Tensor, states: Tensor) -> Tensor:
        weights = z.mT.unsqueeze(-1).to(states.dtype)
        context.save_for_backward(weights, states)
        return _sum_cells(weights * states)

    @staticmethod
    def backward(context: Any, d_sum: Tensor) -> tuple[Tensor, Tensor]:
        weights, states = context.saved_tensors
        return (d_sum * states).sum(-1).mT, d_sum * weights


def _sum_cells(states: Tensor) -> Tensor:
    """Several times faster than `sum`, for few cells in bfloat16."""
    total: Tensor = reduce(torch.add, states.split(1, dim=1))
    return total
