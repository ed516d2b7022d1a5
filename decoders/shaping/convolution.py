"""A convolution with taps at any offsets, whose cost does not depend on how far apart they lie."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from msf.pipeline.system.arguments import checked
from msf.pipeline.system.devices import to_device

DENSE_UP_TO = 1.7  # a dense kernel with this many places for each tap is still the quicker way
GATHERED_FROM = 5  # input channels
CACHED_BYTES = 12 << 20  # of gathered inputs at a time, on a CPU

Offsets = tuple[tuple[int, int], ...]


class ShapedConv2d(nn.Module):
    """Stands in for `nn.Conv2d(..., padding="same")`. `taps` are (row, column) offsets, and are saved with it."""

    taps: Tensor

    @checked
    def __init__(self, in_channels: int, out_channels: int, taps: ArrayLike, *, bias: bool = True) -> None:
        super().__init__()
        offsets = torch.tensor(taps.tolist() if hasattr(taps, "tolist") else taps)
        if (
            offsets.ndim != 2
            or offsets.shape[1] != 2
            or offsets.is_floating_point()
            or len(offsets.unique(dim=0)) < len(offsets)
        ):
            raise ValueError(f"taps must be distinct (row, column) pairs of integers, not {offsets.tolist()}")
        self.register_buffer("taps", offsets)
        limit = (in_channels * len(offsets)) ** -0.5  # as nn.Conv2d
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, len(offsets)).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-limit, limit)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return shaped_conv2d(x, self.weight, self.taps.tolist(), self.bias)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.weight.shape[0]}, taps={self.taps.tolist()}"


def shaped_conv2d(x: Tensor, weight: Tensor, taps: Sequence[Sequence[int]], bias: Tensor | None = None) -> Tensor:
    """y[i, j] is the sum over the taps (a, b) of weight[:, :, tap] @ x[i + a, j + b], with zeros outside x."""
    if x.ndim == 3:
        return shaped_conv2d(x[None], weight, taps, bias)[0]
    offsets = tuple((row, column) for row, column in taps)
    if _is_dense(offsets):  # a square, a dilated square or a line
        return _on_grid(x, weight, bias, offsets, offsets)
    upright = tuple(tap for tap in offsets if not tap[1])
    level = tuple(tap for tap in offsets if tap[1] and not tap[0])
    if len(upright) + len(level) == len(offsets) and _is_dense(upright) and _is_dense(level):  # a cross
        return _on_grid(x, weight, bias, offsets, upright) + _on_grid(x, weight, None, offsets, level)
    if x.shape[1] < GATHERED_FROM:
        return _on_planes(x, weight, bias, offsets)
    if torch.is_autocast_enabled(x.device.type):
        x, weight = (tensor.to(torch.get_autocast_dtype(x.device.type)) for tensor in (x, weight))
    y: Tensor = _Gathered.apply(x, weight, bias if bias is None else bias.to(x.dtype), offsets)
    return y


def _grid(offsets: Offsets) -> list[range]:
    """The rows and the columns of the smallest centred kernel, dilated or not, that has these taps."""
    axes = zip(*offsets, strict=True)
    return [range(-(reach := max(map(abs, axis))), reach + 1, math.gcd(*axis) or 1) for axis in axes]


def _is_dense(offsets: Offsets) -> bool:
    return math.prod(map(len, _grid(offsets))) <= DENSE_UP_TO * len(offsets)


def _on_grid(x: Tensor, weight: Tensor, bias: Tensor | None, offsets: Offsets, used: Offsets) -> Tensor:
    """An ordinary convolution with the `used` taps, and zeros between them."""
    rows, columns = _grid(used)
    taps = [offsets.index(place) if place in used else len(offsets) for place in product(rows, columns)]
    kernel = F.pad(weight, (0, 1)).index_select(2, to_device(torch.tensor(taps), weight.device))
    kernel = kernel.unflatten(2, (len(rows), len(columns)))
    return F.conv2d(x, kernel, bias, padding=(rows[-1], columns[-1]), dilation=(rows.step, columns.step))


def _on_planes(x: Tensor, weight: Tensor, bias: Tensor | None, offsets: Offsets) -> Tensor:
    """With so few channels, shifting whole planes is quicker than gathering places."""
    height, width = x.shape[2:]
    offsets = tuple((max(-height, min(height, row)), max(-width, min(width, column))) for row, column in offsets)
    down, across = (max(map(abs, axis)) for axis in zip(*offsets, strict=True))
    padded = F.pad(x.contiguous(), (across, across, down, down))
    planes = [padded.narrow(2, down + row, height).narrow(3, across + column, width) for row, column in offsets]
    matrix = weight.mT.flatten(1)
    if bias is not None:  # as the weights of a plane of ones, which saves a pass over the output
        planes.append(torch.ones_like(planes[0][:, :1]))
        matrix = torch.cat([matrix, bias[:, None]], dim=1)
    stacked, matrices = torch.cat(planes, dim=1).flatten(2), matrix.expand(len(x), -1, -1)
    y = torch.bmm(stacked.mT, matrices.mT).mT if x.stride(1) == 1 else torch.bmm(matrices, stacked)
    return torch.unflatten(y, 2, (height, width))


class _Gathered(torch.autograd.Function):
    """Each place's taps side by side, then a 1x1 convolution, whose kernels are better tuned than a matrix product's.

    Going back, the gradient gathered at the opposite offsets serves both the input's gradient and the weights'.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, offsets: Offsets) -> Tensor:
        context.save_for_backward(x, weight)
        context.offsets = offsets
        kernel = weight.mT.flatten(1)[..., None, None]  # (outputs, taps * inputs, 1, 1)
        y = _empty_like(x, len(weight))
        for images in _chunks(x, len(offsets)):
            y[images] = F.conv2d(_gather(x[images], offsets), kernel, bias)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_y: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        (x, weight), offsets = context.saved_tensors, context.offsets
        kernel = weight.permute(1, 2, 0).flatten(1)[..., None, None]  # (inputs, taps * outputs, 1, 1)
        d_x, d_kernel = (
            _empty_like(x, x.shape[1]),
            torch.zeros_like(kernel, dtype=torch.result_type(kernel, torch.zeros(1))),
        )
        for images in _chunks(d_y, len(offsets)):
            gathered = _gather(d_y[images], tuple((-row, -column) for row, column in offsets))
            d_x[images] = F.conv2d(gathered, kernel)
            d_kernel += conv2d_weight(gathered, kernel.shape, x[images])
        d_bias = d_y.sum((0, 2, 3)) if context.needs_input_grad[2] else None
        return d_x, d_kernel.view(x.shape[1], len(offsets), -1).permute(2, 0, 1), d_bias, None


def _empty_like(x: Tensor, channels: int) -> Tensor:
    layout = torch.channels_last if x.stride(1) == 1 else torch.contiguous_format
    return torch.empty(len(x), channels, *x.shape[2:], dtype=x.dtype, device=x.device, memory_format=layout)


def _chunks(x: Tensor, taps: int) -> list[slice]:
    each = taps * math.prod(x.shape[1:]) * x.element_size()
    size = max(1, CACHED_BYTES // each if x.device.type == "cpu" else len(x))
    return [slice(start, start + size) for start in range(0, len(x), size)]


def _gather(x: Tensor, offsets: Offsets) -> Tensor:
    """(images, taps * channels, height, width), channels last in memory."""
    places = x.permute(0, 2, 3, 1)
    rows = x.new_empty(1 + math.prod(places.shape[:3]), x.shape[1])
    rows[0] = 0
    rows[1:].view(places.shape).copy_(places)
    gathered = rows.index_select(0, _sources(places.shape[:3], offsets, x.device))
    return gathered.view(*places.shape[:3], -1).permute(0, 3, 1, 2)


@lru_cache(maxsize=32)
def _sources(shape: tuple[int, int, int], offsets: Offsets, device: torch.device) -> Tensor:
    """For each place and tap, the place that it reads, counted from 1; 0 is outside."""
    with torch.inference_mode(False):
        (down, across), (_, height, width) = torch.tensor(offsets, device=device).T, shape
        rows = torch.arange(height, device=device)[:, None, None] + down
        columns = torch.arange(width, device=device)[:, None] + across
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        starts = torch.arange(shape[0], device=device).view(-1, 1, 1, 1) * height * width
        return torch.flatten((1 + starts + rows * width + columns) * inside).int()
