"""The layers of a folded network. A convolution with its bias, shortcut and ReLU is portable, or one oneDNN call.

The oneDNN calls are those that `torch.compile` would emit, without its compile time or its need for a C++ compiler.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.backbones.resnet.folding import Layer

Steps = list[Callable[..., Tensor]]


def pooling(layer: Layer) -> Callable[[Tensor], Tensor]:
    if layer["kind"] == "max_pool":
        return partial(F.max_pool2d, kernel_size=3, stride=2, padding=1)
    return partial(F.avg_pool2d, kernel_size=2, ceil_mode=layer["ceil_mode"])


class Convolution:
    def __init__(self, layer: Layer, weight: Tensor, bias: Tensor) -> None:
        self.layer = layer
        # Copies: a view would keep the whole file of float32 weights in memory.
        self.weight, self.bias = weight.clone(memory_format=torch.channels_last), bias.clone()
        self.shape = [layer[key] for key in ("stride", "padding", "dilation", "groups")]

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = F.conv2d(x, self.weight, self.bias, *self.shape)
        if shortcut is not None:
            y += shortcut
        return y.relu_() if self.layer["relu"] else y


class OneDnnConvolution(Convolution):
    """The bias is float32, which counts where an offset dwarfs the signal. With a shortcut, oneDNN's is rounded."""

    packed_for: torch.Size | None = None  # the weights' best layout depends on the input's shape, batch included

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        stride, padding, dilation, groups = self.shape
        shape = (padding, stride, dilation, groups)
        if self.packed_for != x.shape:
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *shape, x.shape)
            self.packed_for = x.shape
        activation = "relu" if self.layer["relu"] else "none"
        if shortcut is None:
            y: Tensor = torch.ops.mkldnn._convolution_pointwise(x, self.packed, self.bias, *shape, activation, [], "")
        else:  # sums into the shortcut, which nothing reads afterwards
            y = torch.ops.mkldnn._convolution_pointwise_.binary(
                shortcut, x, self.packed, self.bias.to(x.dtype), *shape, "add", 1.0, activation, [], ""
            )
        return y
