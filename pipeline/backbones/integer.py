"""A ResNet-50's later blocks in 8-bit integers, which VNNI multiplies twice as fast as bfloat16.

A channel's range comes from the batch norms, so no calibration images are needed, and a frame's features do not depend
on its batch. The residual stream is in bytes only in the middle stages: before them it carries large offsets, and the
last stage's has the long tails that are the features.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from msf.pipeline.backbones.convolutions import OneDnnConvolution
from msf.pipeline.backbones.folding import Folded, Layer
from msf.pipeline.media.footage import Pixels

# Where level 255 lies, in deviations above a channel's mean. Lower saturates, and higher wastes levels.
CEILING_DEVIATIONS, RESIDUAL_DEVIATIONS = 10, 9
BYTE_STAGES = (2, 3)
SHORTCUT_ZERO = 128  # a projected shortcut is signed
CONTRAST = (30, 100)  # standard deviations, of 255
HARD_EDGE, HARD_EDGE_SHARE = 160, 0.02

Block = dict[str, list[Callable[..., Tensor]]]


@dataclass(frozen=True)
class Levels:
    """How a tensor is held in bytes, for each channel."""

    unit: Tensor  # what one level stands for
    mean: Tensor  # in the tensor's own units

    @classmethod
    def after_relu(cls, mean: Tensor, deviation: Tensor, *, ceiling: float) -> "Levels":
        """For channels that are normal before their ReLU."""
        z = mean / deviation.clamp(min=1e-12)
        rectified = mean * torch.special.ndtr(z) + deviation * (-(z**2) / 2).exp() / (2 * torch.pi) ** 0.5
        return cls((mean + ceiling * deviation).clamp(min=1e-3) / 255, rectified)


def fits_the_levels(picture: Pixels) -> bool:
    """Whether a picture is like a photograph. A faint one uses too few levels; text and graphics saturate them."""
    green = np.ascontiguousarray(picture[..., 1])
    if not CONTRAST[0] < cv2.meanStdDev(green)[1].item() < CONTRAST[1] or min(green.shape) < 3:
        return False
    changes = (cv2.absdiff(green[2:], green[:-2]), cv2.absdiff(green[:, 2:], green[:, :-2]))
    return sum(int(np.count_nonzero(change > HARD_EDGE)) for change in changes) < HARD_EDGE_SHARE * green.size


def integer_blocks(folded: Folded, first: int) -> list[Block]:
    """The network's blocks from number `first` on."""
    blocks, ends, tensors = folded.plan["blocks"], folded.plan["stage_ends"], folded.tensors
    built: list[Block] = []
    entering = None
    for stage in range(1, len(ends)):
        own = blocks[max(first, ends[stage - 1]) : ends[stage]]
        residuals = _residual_levels(own, tensors) if stage in BYTE_STAGES else [None] * len(own)
        for block, leaving in zip(own, residuals, strict=True):
            built.append(_bottleneck(block, tensors, entering, leaving))
            entering = leaving
    return built


def _residual_levels(stage: list[dict[str, list[Layer]]], tensors: Mapping[str, Tensor]) -> list[Levels | None]:
    """After each block. They share the widest unit, since blocks sum into one tensor."""
    mean, deviation = tensors[f"{stage[0]['shortcut'][0]['name']}.spread"]
    each = []
    for block in stage:
        added_mean, added_deviation = tensors[f"{block['main'][-1]['name']}.spread"]
        deviation = deviation.hypot(added_deviation)
        each.append(Levels.after_relu(mean + added_mean, deviation, ceiling=RESIDUAL_DEVIATIONS))
        mean = each[-1].mean
    unit = torch.stack([levels.unit for levels in each]).amax(0)
    return [Levels(unit, levels.mean) for levels in each]


def _bottleneck(
    block: dict[str, list[Layer]], tensors: Mapping[str, Tensor], entering: Levels | None, leaving: Levels | None
) -> Block:
    """None stands for bfloat16."""

    def convolution(
        layer: Layer, before: Levels | None, after: Levels | None, zero: int = 0
    ) -> list[Callable[..., Tensor]]:
        weight, bias = tensors[f"{layer['name']}.weight"], tensors[f"{layer['name']}.bias"]
        if after:
            weight, bias = weight / after.unit.view(-1, 1, 1, 1), bias / after.unit + zero
        if before:
            return [IntegerConvolution(layer, weight, bias, before, to_bytes=bool(after))]
        plain = OneDnnConvolution(layer | {"relu": layer["relu"] or bool(after)}, weight.bfloat16(), bias.bfloat16())
        return [plain, _to_bytes] if after else [plain]

    first, second, third = block["main"]
    narrow, wide = (
        Levels.after_relu(*tensors[f"{layer['name']}.spread"], ceiling=CEILING_DEVIATIONS) for layer in (first, second)
    )
    shortcut = [step for layer in block["shortcut"] for step in convolution(layer, entering, leaving, SHORTCUT_ZERO)]
    offset = -SHORTCUT_ZERO if shortcut and leaving else 0
    main = (
        convolution(first, entering, narrow)
        + convolution(second, narrow, wide)
        + convolution(third, wide, leaving, offset)
    )
    return {"main": main, "shortcut": shortcut}


class IntegerConvolution(OneDnnConvolution):
    """From bytes, to bytes or to bfloat16."""

    def __init__(self, layer: Layer, weight: Tensor, bias: Tensor, before: Levels, *, to_bytes: bool) -> None:
        weight = weight * before.unit.view(1, -1, 1, 1)
        self.scales = (weight.abs().amax((1, 2, 3)) / 127).clamp(min=1e-12)
        levels = (weight / self.scales.view(-1, 1, 1, 1)).round()
        drift = (levels * self.scales.view(-1, 1, 1, 1) - weight).sum((2, 3)) @ (before.mean / before.unit)
        super().__init__(layer, levels.to(torch.int8), bias - drift)  # less what rounding adds on average
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.output = (1.0, 0, None if to_bytes else torch.bfloat16)

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if self.packed_for != x.shape:
            self.packed = torch.ops.onednn.qconv_prepack(
                self.weight.contiguous(), self.scales, 1.0, 0, *self.shape, x.shape
            )
            self.packed_for = x.shape
        inputs, activation = (x, 1.0, 0, self.packed, self.scales, self.zeros), "relu" if self.layer["relu"] else "none"
        if shortcut is None:
            y: Tensor = torch.ops.onednn.qconv_pointwise(
                *inputs, self.bias, *self.shape, *self.output, activation, [], ""
            )
        else:
            y = torch.ops.onednn.qconv2d_pointwise.binary(
                *inputs, shortcut, self.bias, *self.shape, *self.output, 1.0, 0, "sum", 1.0, activation, [], ""
            )
        return y


def _to_bytes(x: Tensor) -> Tensor:
    """OpenCV rounds, saturates and narrows in one vectorised pass; torch takes three."""
    places = x.permute(0, 2, 3, 1)
    levels = cv2.convertScaleAbs(places.reshape(len(x), -1).float().numpy())
    return torch.from_numpy(levels).view(places.shape).permute(0, 3, 1, 2)
