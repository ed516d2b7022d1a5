"""The fast form of a folded ResNet, for inference."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.backbones.resnet.convolutions import Convolution, OneDnnConvolution, Steps, pooling
from msf.pipeline.backbones.resnet.folding import Folded, LayerSpec
from msf.pipeline.backbones.resnet.integer import integer_blocks
from msf.pipeline.backbones.timm_network import moments

# The stem and the first bottleneck carry offsets of 30 beside a signal of 1. They make nine tenths of bfloat16's error.
DELICATE_BLOCKS = 2


class FastBackbone:
    """Takes normalised images (batch, 3, height, width) to features (batch, dim). `byte_stages` asks for 8 bits."""

    def __init__(
        self,
        folded: Folded,
        stage: int | None,
        device: torch.device,
        dtype: torch.dtype,
        *,
        onednn: bool,
        byte_stages: Collection[int] | None = None,
    ) -> None:
        self.mean: list[float] = folded.plan["mean"]
        self.std: list[float] = folded.plan["std"]
        self.dtype = dtype
        self.stage = stage
        self.heads: int = folded.plan["heads"]
        head = {name: tensor for name, tensor in folded.tensors.items() if name.startswith("head.")}
        self.head = {name.removeprefix("head."): tensor.to(device, dtype, copy=True) for name, tensor in head.items()}
        self.blocks = (
            _float_blocks(folded, stage, device, dtype, onednn=onednn)
            if byte_stages is None
            else integer_blocks(folded, byte_stages)
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self.pool(self.maps(x))

    def maps(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            *first, last = block["main"]
            y = _chain(first, x)
            x = last(y, _chain(block["shortcut"], x)) if "shortcut" in block else last(y)
        return x

    def pool(self, maps: Tensor) -> Tensor:
        """Differentiable, as `maps` is not."""
        if self.stage is not None:
            return moments(maps)
        return self._attention_pool(maps) if self.heads else maps.float().mean((2, 3))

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


def _float_blocks(
    folded: Folded, stage: int | None, device: torch.device, dtype: torch.dtype, *, onednn: bool
) -> list[dict[str, Steps]]:
    def build(layer: LayerSpec, dtype: torch.dtype) -> Callable[..., Tensor]:
        if layer["kind"] != "conv":
            return pooling(layer)
        weight, bias = (folded.tensors[f"{layer['name']}.{part}"].to(device) for part in ("weight", "bias"))
        return (OneDnnConvolution if onednn else Convolution)(
            layer, weight.to(dtype), bias if onednn else bias.to(dtype)
        )

    plan = folded.plan["blocks"][: folded.plan["stage_ends"][stage or -1]]
    is_delicate = dtype == torch.bfloat16 and [layer["kind"] for layer in plan[1]["main"]].count("conv") == 3
    exact = DELICATE_BLOCKS if is_delicate else 0
    blocks = [
        {
            path: [build(layer, torch.float32 if at < exact else dtype) for layer in layers]
            for path, layers in block.items()
        }
        for at, block in enumerate(plan)
    ]
    blocks.insert(exact, {"main": [lambda x: x.to(dtype)]})
    return blocks


def _chain(layers: Steps, x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x
