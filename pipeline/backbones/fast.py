"""The fast form of a folded ResNet, for inference.

On x86 each convolution runs with its bias, shortcut and ReLU in one oneDNN call on prepacked weights. These are the
calls that `torch.compile` would emit, without its compile time or its need for a C++ compiler.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.backbones.folding import Folded, Layer
from msf.pipeline.backbones.plain import moments


class FastBackbone:
    """Takes normalised images (batch, 3, height, width) to features (batch, dim)."""

    def __init__(
        self, folded: Folded, stage: int | None, device: torch.device, dtype: torch.dtype, *, onednn: bool
    ) -> None:
        self.mean: list[float] = folded.plan["mean"]
        self.std: list[float] = folded.plan["std"]
        self.dtype = dtype
        self.stage = stage
        self.heads: int = folded.plan["heads"]
        tensors = {name: tensor.to(device, dtype) for name, tensor in folded.tensors.items()}
        self.head = {name.removeprefix("head."): tensor for name, tensor in tensors.items() if name.startswith("head.")}

        def build(layer: Layer) -> Callable[..., Tensor]:
            if layer["kind"] == "max_pool":
                return _max_pool
            if layer["kind"] == "average_pool":
                return partial(_average_pool, ceil_mode=layer["ceil_mode"])
            kind = OneDnnConvolution if onednn else Convolution
            return kind(layer, tensors[f"{layer['name']}.weight"], tensors[f"{layer['name']}.bias"])

        self.blocks = [
            {path: [build(layer) for layer in layers] for path, layers in block.items()}
            for block in folded.plan["blocks"][: folded.plan["stage_ends"][stage or -1]]
        ]

    def __call__(self, images: Tensor) -> Tensor:
        x = images.to(self.dtype)
        for block in self.blocks:
            *first, last = block["main"]
            y = _chain(first, x)
            x = last(y, _chain(block["shortcut"], x)) if "shortcut" in block else last(y)
        if self.stage is not None:
            return moments(x)
        return self._attention_pool(x) if self.heads else x.float().mean((2, 3))

    def _attention_pool(self, maps: Tensor) -> Tensor:
        """CLIP's pool. It has one query, so keys and values are projected after the sums over places, not before."""
        head = self.head
        tokens = maps.flatten(2).mT  # (batch, places, channels)
        tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], dim=1) + self._positions(maps)
        query = F.linear(tokens[:, 0], head["q.weight"], head["q.bias"]).unflatten(1, (self.heads, -1))
        keys, values = (head[name].unflatten(0, (self.heads, -1)) for name in ("k.weight", "v.weight"))
        probes = (query.transpose(0, 1) @ keys).transpose(0, 1) / query.shape[-1] ** 0.5  # (batch, heads, channels)
        attention = (probes.float() @ tokens.float().mT).softmax(-1)  # (batch, heads, places)
        pooled = (attention.to(self.dtype) @ tokens).transpose(0, 1) @ values.mT  # (heads, batch, channels / heads)
        return F.linear(pooled.transpose(0, 1).flatten(1) + head["v.bias"], head["proj.weight"], head["proj.bias"])

    def _positions(self, maps: Tensor) -> Tensor:
        """The position embedding, resampled to the maps' size as timm does it."""
        positions = self.head["pos_embed"]
        side = round((len(positions) - 1) ** 0.5)
        if maps.shape[2:] == (side, side):
            return positions
        grid = positions[1:].T.reshape(1, -1, side, side).float()
        grid = F.interpolate(grid, maps.shape[2:], mode="bicubic", antialias=True)
        return torch.cat([positions[:1], grid[0].flatten(1).T.to(self.dtype)])


class Convolution:
    """Convolution, plus the shortcut if there is one, then ReLU if the layer has one."""

    def __init__(self, layer: Layer, weight: Tensor, bias: Tensor) -> None:
        self.layer = layer
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias = bias

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        shape = (self.layer[key] for key in ("stride", "padding", "dilation", "groups"))
        y = F.conv2d(x, self.weight, self.bias, *shape)
        if shortcut is not None:
            y += shortcut
        return y.relu_() if self.layer["relu"] else y


class OneDnnConvolution(Convolution):
    packed_for: torch.Size | None = None

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        shape = [self.layer[key] for key in ("padding", "stride", "dilation", "groups")]
        if self.packed_for != x.shape[1:]:  # the best weight layout depends on the image size
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *shape, x.shape)
            self.packed_for = x.shape[1:]
        activation = "relu" if self.layer["relu"] else "none"
        if shortcut is None:
            y: Tensor = torch.ops.mkldnn._convolution_pointwise(x, self.packed, self.bias, *shape, activation, [], "")
        else:  # sums into the shortcut, which nothing reads afterwards
            y = torch.ops.mkldnn._convolution_pointwise_.binary(
                shortcut, x, self.packed, self.bias, *shape, "add", 1.0, activation, [], ""
            )
        return y


def _chain(layers: list[Callable[..., Tensor]], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def _max_pool(x: Tensor) -> Tensor:
    return torch.max_pool2d(x, 3, 2, 1)


def _average_pool(x: Tensor, *, ceil_mode: bool) -> Tensor:
    return F.avg_pool2d(x, 2, 2, ceil_mode=ceil_mode)
