"""The layers of a folded network. A convolution with its bias, shortcut and ReLU is portable, or one oneDNN call."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.backbones.resnet.folding import LayerSpec
from msf.pipeline.system.kernels import Geometry, convolve, pack_convolution

Steps = list[Callable[..., Tensor]]


def pooling(layer: LayerSpec) -> Callable[[Tensor], Tensor]:
    if layer["kind"] == "max_pool":
        return partial(F.max_pool2d, kernel_size=3, stride=2, padding=1)
    return partial(F.avg_pool2d, kernel_size=2, ceil_mode=layer["ceil_mode"])


class Convolution:
    def __init__(self, layer: LayerSpec, weight: Tensor, bias: Tensor) -> None:
        self.layer = layer
        # Copies: a view would keep the whole file of float32 weights in memory.
        self.weight, self.bias = weight.clone(memory_format=torch.channels_last), bias.clone()
        self.geometry = Geometry(*(layer[key] for key in Geometry._fields))

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = F.conv2d(x, self.weight, self.bias, *self.geometry)
        if shortcut is not None:
            y += shortcut
        return y.relu_() if self.layer["relu"] else y


class OneDnnConvolution(Convolution):
    """The bias is float32, which counts where an offset dwarfs the signal. With a shortcut, oneDNN's is rounded."""

    packed_for: torch.Size | None = None  # the weights' best layout depends on the input's shape, batch included

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The result overwrites `shortcut`, which nothing reads afterwards."""
        if self.packed_for != x.shape:
            self.packed, self.packed_for = pack_convolution(self.weight, self.geometry, x.shape), x.shape
        return convolve(x, self.packed, self.bias, self.geometry, shortcut=shortcut, relu=self.layer["relu"])
