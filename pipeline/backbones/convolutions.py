"""A convolution with its bias, shortcut and ReLU, in three forms: portable, oneDNN's, and oneDNN's in 8 bits.

The oneDNN forms are one call each, on prepacked weights. These are the calls that `torch.compile` would emit, without
its compile time or its need for a C++ compiler.
"""

from collections.abc import Callable, Mapping, Sequence

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.backbones.folding import Layer

CEILING_DEVIATIONS = 11  # fewer saturate on noise; more leave dark frames too few levels


class Convolution:
    def __init__(self, layer: Layer, weight: Tensor, bias: Tensor) -> None:
        self.layer = layer
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias = bias
        self.shape = [layer[key] for key in ("stride", "padding", "dilation", "groups")]

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = F.conv2d(x, self.weight, self.bias, *self.shape)
        if shortcut is not None:
            y += shortcut
        return y.relu_() if self.layer["relu"] else y


class OneDnnConvolution(Convolution):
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
                shortcut, x, self.packed, self.bias, *shape, "add", 1.0, activation, [], ""
            )
        return y


class IntegerConvolution(OneDnnConvolution):
    """From bytes to bytes or, given a shortcut, into that. Either ends in ReLU."""

    def __init__(self, layer: Layer, weight: Tensor, bias: Tensor, usual_input: Tensor) -> None:
        self.scales = (weight.abs().amax((1, 2, 3)) / 127).clamp(min=1e-12)
        levels = (weight / self.scales.view(-1, 1, 1, 1)).round()
        drift = (levels * self.scales.view(-1, 1, 1, 1) - weight).sum((2, 3)) @ usual_input  # what rounding adds
        super().__init__(layer, levels.to(torch.int8), bias - drift)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if self.packed_for != x.shape:
            self.packed = torch.ops.onednn.qconv_prepack(
                self.weight.contiguous(), self.scales, 1.0, 0, *self.shape, x.shape
            )
            self.packed_for = x.shape
        inputs = (x, 1.0, 0, self.packed, self.scales, self.zeros)
        if shortcut is None:
            y: Tensor = torch.ops.onednn.qconv_pointwise(*inputs, self.bias, *self.shape, 1.0, 0, None, "relu", [], "")
        else:
            y = torch.ops.onednn.qconv2d_pointwise.binary(
                *inputs, shortcut, self.bias, *self.shape, 1.0, 0, shortcut.dtype, 1.0, 0, "sum", 1.0, "relu", [], ""
            )
        return y


def integer_bottleneck(
    path: Sequence[Callable[..., Tensor]], tensors: Mapping[str, Tensor]
) -> list[Callable[..., Tensor]]:
    """A bottleneck's last two convolutions in 8 bits, which VNNI multiplies twice as fast as bfloat16.

    The residual stream stays in bfloat16, so errors do not pile up. A channel's range comes from its batch norm: no
    calibration images are needed, and a frame's features do not depend on its batch.
    """
    layers = [convolution.layer for convolution in path if isinstance(convolution, Convolution)]
    (w1, w2, w3), (b1, b2, b3) = (
        [tensors[f"{layer['name']}.{part}"] for layer in layers] for part in ("weight", "bias")
    )
    (unit1, usual1), (unit2, usual2) = (_levels(*tensors[f"{layer['name']}.spread"]) for layer in layers[:2])
    return [
        OneDnnConvolution(layers[0], (w1 / unit1.view(-1, 1, 1, 1)).bfloat16(), (b1 / unit1).bfloat16()),
        _to_bytes,
        IntegerConvolution(layers[1], w2 * unit1.view(1, -1, 1, 1) / unit2.view(-1, 1, 1, 1), b2 / unit2, usual1),
        IntegerConvolution(layers[2], w3 * unit2.view(1, -1, 1, 1), b3, usual2),
    ]


def _to_bytes(x: Tensor) -> Tensor:
    """OpenCV rounds, saturates and narrows in one vectorised pass; torch takes three, and four times as long."""
    places = x.permute(0, 2, 3, 1)
    levels = cv2.convertScaleAbs(places.reshape(len(x), -1).float().numpy())
    return torch.from_numpy(levels).view(places.shape).permute(0, 3, 1, 2)


def _levels(mean: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
    """For channels that are normal before their ReLU: what one of 255 levels stands for, and their mean level."""
    unit = (mean + CEILING_DEVIATIONS * deviation).clamp(min=1e-3) / 255
    z = mean / deviation.clamp(min=1e-12)
    return unit, (mean * torch.special.ndtr(z) + deviation * (-(z**2) / 2).exp() / (2 * torch.pi) ** 0.5) / unit
