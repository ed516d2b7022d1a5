"""A ResNet-50 mostly in 8-bit integers, which VNNI multiplies twice as fast as bfloat16.

A channel's mean and range come from the batch norms, so no calibration images are needed, and a frame's features do not
depend on its batch. Most of what rounded weights get wrong is a constant for each channel, which the biases take back.
The residual stream is in bytes at most in the third stage: before that it carries large offsets, and the last
stage's has the long tails that are the features.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np
import torch
from torch import Tensor

from msf.pipeline.backbones.resnet.convolutions import OneDnnConvolution, Steps, pooling
from msf.pipeline.backbones.resnet.folding import Folded, LayerSpec
from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.kernels import convolve_integers, pack_integers
from msf.pipeline.weights import Backbone

# Where level 255 lies, in deviations above a channel's mean. Lower saturates, and higher wastes levels.
CEILING_DEVIATIONS, RESIDUAL_DEVIATIONS = 10, 9
SHORTCUT_ZERO = 128  # a projected shortcut is signed
MOST_CONTRAST = 100  # a standard deviation, of 255
HARD_EDGE, HARD_EDGE_SHARE = 160, 0.02


@dataclass(frozen=True)
class Tolerance:
    """How much of a network can be in bytes, and on which pictures, for a cosine of 0.995 to float32."""

    byte_stages: tuple[int, ...]  # those whose residual stream is in bytes
    least_contrast: float


TOLERANCES = {Backbone("resnet50.a1_in1k"): Tolerance((3,), 20), Backbone("resnet50_clip.openai"): Tolerance((), 0)}


@dataclass(frozen=True)
class Levels:
    """How a tensor is held, for each channel."""

    mean: Tensor
    unit: Tensor | None  # what one level of a byte stands for; None in bfloat16

    @classmethod
    def after_relu(cls, mean: Tensor, deviation: Tensor, *, ceiling: float) -> "Levels":
        """For channels that are normal before their ReLU."""
        z = mean / deviation.clamp(min=1e-12)
        rectified = mean * torch.special.ndtr(z) + deviation * (-(z**2) / 2).exp() / (2 * torch.pi) ** 0.5
        return cls(rectified, (mean + ceiling * deviation).clamp(min=1e-3) / 255)


def fits_the_levels(picture: Pixels, tolerance: Tolerance) -> bool:
    """Whether a picture is like a photograph. A faint one uses too few levels; text and graphics saturate them."""
    green = np.ascontiguousarray(picture[..., 1])
    if not tolerance.least_contrast <= cv2.meanStdDev(green)[1].item() < MOST_CONTRAST or min(green.shape) < 3:
        return False
    changes = (cv2.absdiff(green[2:], green[:-2]), cv2.absdiff(green[:, 2:], green[:, :-2]))
    return sum(int(np.count_nonzero(change > HARD_EDGE)) for change in changes) < HARD_EDGE_SHARE * green.size


def integer_blocks(folded: Folded, byte_stages: Collection[int]) -> list[dict[str, Steps]]:
    """The stem, and what reads it, stay in float32: there the signal is a thirtieth of the offsets."""
    blocks, ends, tensors = folded.plan["blocks"], folded.plan["stage_ends"], folded.tensors
    built, entering = [{"main": _path(blocks[0]["main"], tensors, None, None)}], None
    for stage in range(1, len(ends)):
        stage_blocks = blocks[ends[stage - 1] : ends[stage]]
        residuals = _residuals(stage_blocks, tensors, in_bytes=stage in byte_stages)
        for block, leaving in zip(stage_blocks, residuals, strict=True):
            zero = SHORTCUT_ZERO if block["shortcut"] and leaving.unit is not None else 0
            main = _path(block["main"], tensors, entering, leaving, zero=-zero)
            shortcut = _path(block["shortcut"], tensors, entering, leaving, zero=zero)
            if type(last := main[-1]) is OneDnnConvolution:  # its bias is rounded; the projection's is not
                projection = next(step for step in shortcut if isinstance(step, OneDnnConvolution))
                projection.bias = projection.bias + last.bias - last.bias.bfloat16()
            built.append({"main": main, "shortcut": shortcut})
            entering = leaving
    return built


def _residuals(
    stage: list[dict[str, list[LayerSpec]]], tensors: Mapping[str, Tensor], *, in_bytes: bool
) -> list[Levels]:
    """After each block. They share the widest unit, since blocks sum into one tensor."""
    mean, deviation = tensors[f"{stage[0]['shortcut'][-1]['name']}.spread"]
    each = []
    for block in stage:
        added_mean, added_deviation = tensors[f"{block['main'][-1]['name']}.spread"]
        deviation = deviation.hypot(added_deviation)
        each.append(Levels.after_relu(mean + added_mean, deviation, ceiling=RESIDUAL_DEVIATIONS))
        mean = each[-1].mean
    unit = torch.stack([levels.unit for levels in each if levels.unit is not None]).amax(0)
    return [Levels(levels.mean, unit if in_bytes else None) for levels in each]


def _path(
    layers: list[LayerSpec],
    tensors: Mapping[str, Tensor],
    before: Levels | None,
    leaving: Levels | None,
    *,
    zero: int = 0,
) -> Steps:
    """None stands for float32. `zero` is the level of 0 in the result."""
    steps: Steps = []
    is_inner_in_bytes = before is not None
    for layer, following in zip_longest(layers, layers[1:]):
        if layer["kind"] != "conv":
            steps.append(pooling(layer))
            continue
        weight, bias, spread = (tensors[f"{layer['name']}.{part}"] for part in ("weight", "bias", "spread"))
        after = leaving
        if leaving and following:
            after = Levels.after_relu(*spread, ceiling=CEILING_DEVIATIONS)
            if not is_inner_in_bytes or following["kind"] != "conv":  # torch cannot pool bytes
                after = Levels(after.mean, None)
        if after and after.unit is not None:
            weight, bias = weight / after.unit.view(-1, 1, 1, 1), bias / after.unit + (0 if following else zero)
        steps += _convolution(layer, weight, bias, before, after)
        before = after
    return steps


def _convolution(layer: LayerSpec, weight: Tensor, bias: Tensor, before: Levels | None, after: Levels | None) -> Steps:
    to_bytes = after is not None and after.unit is not None
    if before is None:
        return [OneDnnConvolution(layer, weight, bias), *([Tensor.bfloat16] if after else [])]
    if before.unit is not None:
        weight = weight * before.unit.view(1, -1, 1, 1)
        return [IntegerConvolution(layer, weight, bias, before.mean / before.unit, to_bytes=to_bytes)]
    bias = bias - _drift(rounded := weight.bfloat16(), weight, before.mean)
    if to_bytes:
        return [OneDnnConvolution(layer | {"relu": True}, rounded, bias), _to_bytes]
    return [OneDnnConvolution(layer, rounded, bias)]


def _drift(rounded: Tensor, weight: Tensor, mean: Tensor) -> Tensor:
    """What rounding the weights adds to each output, on average."""
    return (rounded - weight).sum((2, 3)) @ mean


class IntegerConvolution(OneDnnConvolution):
    """From bytes with the given `mean`, to bytes or to bfloat16."""

    def __init__(self, layer: LayerSpec, weight: Tensor, bias: Tensor, mean: Tensor, *, to_bytes: bool) -> None:
        self.scales = (weight.abs().amax((1, 2, 3)) / 126).clamp(min=1e-12)
        exact = weight / self.scales.view(-1, 1, 1, 1)
        # Neighbouring places hold much the same, so each tap makes up for the error of the one before.
        sums = exact.flatten(2).cumsum(2).round_()
        levels = sums.diff(dim=2, prepend=torch.zeros_like(sums[..., :1])).view_as(exact)
        super().__init__(layer, levels.to(torch.int8), bias - self.scales * _drift(levels, exact, mean))
        self.to_bytes = to_bytes

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if self.packed_for != x.shape:
            self.integers, self.packed_for = pack_integers(self.weight, self.scales, self.geometry, x.shape), x.shape
        relu = self.layer["relu"]
        return convolve_integers(
            x, self.integers, self.bias, self.geometry, shortcut=shortcut, relu=relu, to_bytes=self.to_bytes
        )


def _to_bytes(x: Tensor) -> Tensor:
    """OpenCV rounds, saturates and narrows in one vectorised pass; torch takes three."""
    places = x.permute(0, 2, 3, 1)
    levels = cv2.convertScaleAbs(places.reshape(len(x), -1).float().numpy())
    return torch.from_numpy(levels).view(places.shape).permute(0, 3, 1, 2)
