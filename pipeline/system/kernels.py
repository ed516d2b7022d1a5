"""Every private call into torch. They are faster than the public ones, but any release or CPU may lack them.

`works` tries a group of them once on a tiny input. That asks oneDNN itself, which may be held below what the CPU's
flags promise. Where the answer is no, public calls take their place.

The oneDNN calls are those that `torch.compile` would emit, without its compile time or its need for a C++ compiler.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Group = Literal["convolution", "bfloat16", "integers", "linear", "elementwise"]


class Geometry(NamedTuple):
    """Of a convolution, in the order of `F.conv2d`'s arguments."""

    stride: Sequence[int] = (1, 1)
    padding: Sequence[int] = (0, 0)
    dilation: Sequence[int] = (1, 1)
    groups: int = 1


@cache
def works(group: Group) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")  # elsewhere oneDNN's kernels are not faster
    if group != "elementwise" and not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return TRIALS[group]()
    except (AttributeError, RuntimeError, TypeError):
        return False


def pack_convolution(weight: Tensor, geometry: Geometry, input_shape: torch.Size) -> Tensor:
    stride, padding, dilation, groups = geometry
    packed: Tensor = torch.ops.mkldnn._reorder_convolution_weight(
        weight, padding, stride, dilation, groups, input_shape
    )
    return packed


def convolve(
    x: Tensor, packed: Tensor, bias: Tensor, geometry: Geometry, *, shortcut: Tensor | None, relu: bool
) -> Tensor:
    """The sum goes into `shortcut`, if there is one, and the bias is then rounded to the type of `x`."""
    stride, padding, dilation, groups = geometry
    shape, activation = (padding, stride, dilation, groups), "relu" if relu else "none"
    if shortcut is None:
        y: Tensor = torch.ops.mkldnn._convolution_pointwise(x, packed, bias, *shape, activation, [], "")
    else:
        y = torch.ops.mkldnn._convolution_pointwise_.binary(
            shortcut, x, packed, bias.to(x.dtype), *shape, "add", 1.0, activation, [], ""
        )
    return y


class IntegerWeight(NamedTuple):
    packed: Tensor
    scales: Tensor  # what one level stands for, for each output channel
    zeros: Tensor


def pack_integers(levels: Tensor, scales: Tensor, geometry: Geometry, input_shape: torch.Size) -> IntegerWeight:
    packed = torch.ops.onednn.qconv_prepack(levels.contiguous(), scales, 1.0, 0, *geometry, input_shape)
    return IntegerWeight(packed, scales, torch.zeros(len(levels), dtype=torch.int64))


def convolve_integers(
    x: Tensor,
    weight: IntegerWeight,
    bias: Tensor,
    geometry: Geometry,
    *,
    shortcut: Tensor | None,
    relu: bool,
    to_bytes: bool,
) -> Tensor:
    """From bytes, to bytes or to bfloat16."""
    inputs, output = (x, 1.0, 0, *weight), (1.0, 0, None if to_bytes else torch.bfloat16)
    activation = "relu" if relu else "none"
    if shortcut is None:
        y: Tensor = torch.ops.onednn.qconv_pointwise(*inputs, bias, *geometry, *output, activation, [], "")
    else:
        y = torch.ops.onednn.qconv2d_pointwise.binary(
            *inputs, shortcut, bias, *geometry, *output, 1.0, 0, "sum", 1.0, activation, [], ""
        )
    return y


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


def _filled(value: float, dtype: torch.dtype) -> Tensor:
    """A batch of images, or the weights of a 1x1 convolution, with four channels."""
    return torch.full((4, 4, 1, 1), value, dtype=dtype).contiguous(memory_format=torch.channels_last)


def _try_convolution(dtype: torch.dtype = torch.float32) -> bool:
    x, bias = _filled(1, dtype), torch.zeros(4)
    packed = pack_convolution(x, Geometry(), x.shape)
    y = convolve(x, packed, bias, Geometry(), shortcut=None, relu=True)
    return convolve(x, packed, bias, Geometry(), shortcut=y, relu=True).flatten().tolist() == [8] * 16


def _try_bfloat16() -> bool:
    """oneDNN also emulates it, but that is slower than float32."""
    return torch.cpu._is_avx512_bf16_supported() and _try_convolution(torch.bfloat16)


def _try_integers() -> bool:
    """Without VNNI, the sum of two products this large saturates at 16 bits."""
    x, bias = _filled(200, torch.uint8), torch.zeros(4)
    weight = pack_integers(_filled(125, torch.int8), torch.full((4,), 1e-3), Geometry(), x.shape)
    y = convolve_integers(x, weight, bias, Geometry(), shortcut=None, relu=True, to_bytes=False)
    y = convolve_integers(x, weight, bias, Geometry(), shortcut=y, relu=True, to_bytes=False)
    return y.flatten().tolist() == [200] * 16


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
    "convolution": _try_convolution,
    "bfloat16": _try_bfloat16,
    "integers": _try_integers,
    "linear": _try_linear,
    "elementwise": _try_elementwise,
}
