"""A convolution or a linear layer in 8 bits, written in float32 as the pattern that OpenVINO runs in integers."""

from dataclasses import astuple, dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Layer = nn.Conv2d | nn.Linear
RECTIFIED_LOW = -0.3  # ReLU, GELU and SiLU give nothing lower
TOKEN_ZERO = 32  # the level of 0 where each token has its own scale


@dataclass(frozen=True)
class Inputs:
    """What a layer was given, for each channel."""

    low: Tensor
    high: Tensor
    mean: Tensor

    @property
    def is_rectified(self) -> bool:
        return bool(self.low.min() > RECTIFIED_LOW)


class IntegerLayer:
    """Stands in for a layer's `forward`. Its inputs' levels span `headroom` times what was seen.

    In a transformer, the inputs after a GELU have tails too long for that, so there each token is scaled by its peak.
    """

    def __init__(self, layer: Layer, inputs: Inputs, headroom: float, *, of_pixels: bool = False) -> None:
        self.layer = layer
        self.by_token = isinstance(layer, nn.Linear) and inputs.is_rectified
        self.channels = (-1, 1, 1) if isinstance(layer, nn.Conv2d) else (-1,)  # the shape of a value for each channel
        low = inputs.low.clamp(max=0)
        span = inputs.high.clamp(min=0) - low
        # A channel that the samples hardly woke may be strong on real footage.
        unit = (span if of_pixels else span.clamp(min=span.quantile(0.9).item() + 1e-6)) * headroom / 255
        zero = (-low.min() / unit).ceil() if inputs.is_rectified else 127.5 - (low + span / 2) / unit
        if self.by_token:
            unit, zero = torch.ones_like(unit), torch.full_like(zero, TOKEN_ZERO)
            self.least_step = max(-low.min().item() / TOKEN_ZERO, 1e-6)
        self.per_unit, self.zero = (1 / unit).view(self.channels), zero.view(self.channels)
        self.weight, self.scales = _round_weight(layer.weight / self.per_unit, 3 if of_pixels else len(span))
        rounded = self.weight * self.scales
        self.offset = -self._summed(rounded * self.zero)
        # Most of what rounded weights get wrong is a constant for each output, which the bias takes back.
        self.bias = self._summed((layer.weight - rounded * self.per_unit) * inputs.mean.view(self.channels))
        if layer.bias is not None:
            self.bias += layer.bias.view(self.channels)

    def __call__(self, x: Tensor) -> Tensor:
        weight = self.weight.float() * self.scales
        if not self.by_token:
            return self.product(_to_levels(x * self.per_unit + self.zero), weight) + (self.offset + self.bias)
        step = (x.amax(-1, keepdim=True) / (255 - TOKEN_ZERO)).clamp(min=self.least_step)
        return (self.product(_to_levels(x * (1 / step) + TOKEN_ZERO), weight) + self.offset) * step + self.bias

    def rounding(self, x: Tensor) -> Tensor:
        """The part of its error that grows with the headroom."""
        levels = x * self.per_unit + self.zero
        return self.product((levels.round() - levels) / self.per_unit * (not self.by_token), self.layer.weight)

    def product(self, x: Tensor, weight: Tensor) -> Tensor:
        if isinstance(self.layer, nn.Conv2d):
            return F.conv2d(x, weight, None, self.layer.stride, self.layer.padding, self.layer.dilation)
        if torch.backends.cpu.get_cpu_capability() != "AVX2":
            return F.linear(x, weight)
        # With only AVX2, OpenVINO's 8-bit matrix product is no faster than float32, and its convolution twice as fast.
        places = x.reshape(1, 1, -1, x.shape[-1]).movedim(-1, 1)
        return F.conv2d(places, weight[..., None, None]).movedim(1, -1).reshape(*x.shape[:-1], -1)

    def _summed(self, weight: Tensor) -> Tensor:
        return weight.flatten(1).sum(1).view(self.channels)


class IntegerStem:
    """Stands in for the `forward` of a network's first convolution. Its levels are the pixels' own, so they are exact.

    Three channels leave the integer kernels mostly empty, so each square of a stride's side becomes one place.
    """

    def __init__(self, layer: nn.Conv2d, inputs: Inputs) -> None:
        self.layer, self.side = layer, layer.stride[0]
        self.filling = -layer.kernel_size[0] % self.side
        weight = self._squares(F.pad(layer.weight, [0, self.filling] * 2))
        unstrided = nn.Conv2d(weight.shape[1], len(weight), weight.shape[2], device="meta")
        unstrided.weight, unstrided.bias = nn.Parameter(weight, requires_grad=False), layer.bias
        repeated = Inputs(*(colours.repeat(self.side**2) for colours in astuple(inputs)))
        self.inner = IntegerLayer(unstrided, repeated, 1, of_pixels=True)

    def __call__(self, x: Tensor) -> Tensor:
        return self.inner(self._squares(self._padded(x)))

    def rounding(self, x: Tensor) -> Tensor:
        return self.inner.rounding(self._squares(self._padded(x)))

    def _padded(self, x: Tensor) -> Tensor:
        before = int(self.layer.padding[0])
        below, right = (before + self.filling - (side + 2 * before + self.filling) % self.side for side in x.shape[2:])
        return F.pad(x.movedim(1, -1), [0, 0, before, right, before, below]).movedim(-1, 1)

    def _squares(self, x: Tensor) -> Tensor:
        """(batch, 3, height, width) to (batch, side * side * 3, height / side, width / side), channels last."""
        batch, _, height, width = x.shape
        rows = x.movedim(1, -1).reshape(batch, height // self.side, self.side, width // self.side, -1)
        return rows.transpose(2, 3).flatten(3).movedim(-1, 1)


def _to_levels(x: Tensor) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(x, 1.0, 0, 0, 255)


def _round_weight(weight: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Levels, and their scale for each output.

    Neighbouring places of a channel are alike, so each tap passes its rounding error on to the next, where it cancels.

    Without VNNI, the products of two neighbouring channels are summed in 16 bits. They cannot overflow that while
    the two levels add up to at most 128, which costs far less than the usual remedy of 7 bits.
    """
    pairs = weight[:, 0::2] + weight[:, 1::2]
    peak = torch.maximum(weight.abs().flatten(1).amax(1), pairs.abs().flatten(1).amax(1))
    scales = (peak / 126).clamp(min=1e-20).view(-1, *[1] * (weight.ndim - 1))
    places = (weight / scales).movedim(1, -1)
    sums = places.reshape(len(weight), -1, channels).cumsum(1).round()  # (outputs, taps, channels)
    levels = sums.diff(dim=1, prepend=torch.zeros_like(sums[:, :1])).view(places.shape).movedim(-1, 1)
    return levels.to(torch.int8).contiguous(), scales
