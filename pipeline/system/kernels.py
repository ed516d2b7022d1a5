"""Every private call into torch. They are faster than the public ones, but any release or CPU may lack them.

`works` tries a group of them once on a tiny input. That asks oneDNN itself, which may be held below what the CPU's
flags promise. Where the answer is no, public calls take their place.

The oneDNN calls are those that `torch.compile` would emit, without its compile time or its need for a C++ compiler.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal

import torch
from torch import Tensor

Group = Literal["bfloat16", "linear", "elementwise"]


@cache
def works(group: Group) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")  # elsewhere oneDNN's kernels are not faster
    if group != "elementwise" and not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return TRIALS[group]()
    except AttributeError, RuntimeError, TypeError:
        return False


def pack_linear(weight: Tensor, rows: int) -> Tensor:
    """`weight` is (outputs, inputs), for inputs of `rows` rows."""
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return packed


def packed_linear(x: Tensor, packed: Tensor) -> Tensor:
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], "")
    return y


def through_sigmoid(gradient: Tensor, y: Tensor, *, out: Tensor) -> Tensor:
    """The gradient of x, from that of y = sigmoid(x)."""
    if not works("elementwise"):
        return torch.mul(gradient, y * (1 - y), out=out)
    torch.ops.aten.sigmoid_backward.grad_input(gradient, y, grad_input=out)
    return out


def through_tanh(gradient: Tensor, y: Tensor, *, out: Tensor) -> Tensor:
    """The gradient of x, from that of y = tanh(x)."""
    if not works("elementwise"):
        return torch.mul(gradient, 1 - y * y, out=out)
    torch.ops.aten.tanh_backward.grad_input(gradient, y, grad_input=out)
    return out


def lerp_all(tensors: list[Tensor], goals: list[Tensor], weight: float) -> None:
    """Move each tensor, in place, `weight` of the way to its goal."""
    if works("elementwise"):
        torch._foreach_lerp_(tensors, goals, weight)
    else:
        for tensor, goal in zip(tensors, goals, strict=True):
            tensor.lerp_(goal, weight)


def _try_bfloat16() -> bool:
    """oneDNN also emulates it, more slowly than float32. Only the real instructions take a subnormal number for 0."""
    x, weight = (torch.full((32, 32), value).bfloat16() for value in (2.0**-130, 2.0**100))
    return not packed_linear(x, pack_linear(weight, len(x))).any()


def _try_linear() -> bool:
    x = torch.ones(2, 2)
    return packed_linear(x, pack_linear(x, 2)).flatten().tolist() == [2] * 4


def _try_elementwise() -> bool:
    x, half = torch.ones(1), torch.full((1,), 0.5)
    torch.ops.aten.sigmoid_backward.grad_input(x, half, grad_input=x)  # 0.25
    torch.ops.aten.tanh_backward.grad_input(x, half, grad_input=x)  # 0.1875
    torch._foreach_lerp_([x], [half], 0.5)
    return x.item() == 0.34375


TRIALS: dict[Group, Callable[[], bool]] = {
    "bfloat16": _try_bfloat16,
    "linear": _try_linear,
    "elementwise": _try_elementwise,
}
