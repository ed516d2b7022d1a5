"""A backbone as timm defines it: float32, differentiable, with its spatial maps in reach."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from msf.pipeline.backbones.configuration import timm_config
from msf.pipeline.backbones.network import Network, as_maps
from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.weights import WEIGHTS_FILE, Backbone


class PlainBackbone(Network):
    """Takes normalised images (batch, 3, height, width) to features (batch, dim).

    With a `stage` from 1 to 4, the network stops there and the features are the `moments` of its maps.
    A network with a fixed input is fitted to `size`, which is (height, width).
    """

    def __init__(
        self, backbone: Backbone, stage: int | None = None, size: tuple[int, int] | None = None, projected: bool = False
    ) -> None:
        import timm
        from timm.layers.attention_pool2d import AttentionPool2d

        super().__init__()
        name, config, arguments = timm_config(backbone)
        path = backbone.locate() / WEIGHTS_FILE if backbone.has_config else backbone.locate()
        if projected and name.replace("_clip_", "_clip_quickgelu_") in timm.list_pretrained():
            name = name.replace("_clip_", "_clip_quickgelu_")  # the activation that these weights were trained with
        # CLIP's ResNets resample their positions as they run, and timm could not load them at another size.
        is_fixed = config.get("fixed_input_size") and not name.startswith("resnet")
        if is_fixed and size and size != tuple(config["input_size"][1:]):
            arguments["img_size"] = size
        try:
            # Told of another number of classes than its configuration has, timm would overlook any missing weight.
            source = {"file": str(path), "custom_load": False, "num_classes": _classes_in(path, config)}
            self.network: Any = timm.create_model(name, pretrained=True, pretrained_cfg=config | source, **arguments)
        except (RuntimeError, SafetensorError) as error:
            raise MsfError(f"{path} does not hold weights for {backbone.name}: {first_line(error)}") from error
        # CLIP's last layer is its embedding; any other network's is an ImageNet classifier.
        head = getattr(self.network, "head", None)
        self.has_embedding = projected or isinstance(head, AttentionPool2d)
        self.has_clip_pool = isinstance(head, AttentionPool2d) and head.qkv is None and head.cls_token is None
        self.mean, self.std, self.stage = list(config["mean"]), list(config["std"]), stage
        self.eval().requires_grad_(False)

    def maps(self, images: Tensor) -> Tensor:
        """(batch, channels, rows, columns), or a transformer's own layout."""
        if self.stage is None:
            maps: Tensor = self.network.forward_features(images)
        else:  # timm counts the four stages back from the last
            (maps,) = self.network.forward_intermediates(
                images, indices=[self.stage - 5], stop_early=True, intermediates_only=True
            )
        return maps

    def pool(self, maps: Tensor) -> Tensor:
        if self.stage is not None:
            return moments(maps)
        if self.has_clip_pool:
            return attention_pool(self.network.head, maps)
        features: Tensor = self.network.forward_head(maps, pre_logits=not self.has_embedding)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.maps(images))

    @property
    def is_cut_at_maps(self) -> bool:
        """Whether `traced` gives the `maps`. With a class token, they no longer reach the features."""
        return self.stage is not None or not (hasattr(self.network, "blocks") and hasattr(self.network, "cls_token"))

    def traced(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if not self.is_cut_at_maps:
            return super().traced(inputs)
        maps = self.maps(inputs).detach().requires_grad_()
        return maps, self.pool(maps)

    def last_block(self) -> nn.Module:
        block: nn.Module = self.network.blocks[-1]
        return block

    def places(self, hidden: Tensor, size: tuple[int, int]) -> Tensor:
        has_channels_last = self.stage is None and hidden.ndim == 4 and hidden.shape[1] != self.network.num_features
        return hidden.permute(0, 3, 1, 2) if has_channels_last else as_maps(hidden, size)


def _classes_in(path: Path, config: dict[str, Any]) -> int:
    """A fine-tuned network has its own classes, or no classifier."""
    if not isinstance(config.get("classifier"), str) or config.get("label_offset"):
        return int(config["num_classes"])
    with safe_open(path, "pt") as file:
        key = f"{config['classifier']}.weight"
        return int(file.get_slice(key).get_shape()[0]) if key in file.offset_keys() else 0


def attention_pool(head: Any, maps: Tensor) -> Tensor:
    """What timm's `AttentionPool2d` gives. It has one query, so no place needs a key or a value of its own."""
    from timm.layers.pos_embed import resample_abs_pos_embed

    places = maps.flatten(2).mT  # (batch, places, channels)
    positions = resample_abs_pos_embed(head.pos_embed[None], list(maps.shape[2:]), head.feat_size)
    places = torch.cat([places.mean(1, keepdim=True), places], dim=1) + positions
    to_key, to_value = (layer.weight.unflatten(0, (head.num_heads, -1)) for layer in (head.k, head.v))
    query = head.q(places[:, 0]).unflatten(1, (head.num_heads, -1)).transpose(0, 1)  # (heads, batch, head_dim)
    sought = (query * head.scale @ to_key).transpose(0, 1)  # (batch, heads, channels); the key's bias cancels
    attended = (sought @ places.mT).softmax(-1) @ places
    values = (attended.transpose(0, 1) @ to_value.mT).transpose(0, 1).flatten(1) + head.v.bias
    embedding: Tensor = head.proj(values)
    return embedding


def moments(maps: Tensor) -> Tensor:
    """Of each channel over the image: its mean, its spread, and how much higher it is at the top than at the bottom."""
    places = maps.permute(0, 2, 3, 1).float()  # (batch, rows, columns, channels)
    rows = places.mean(2)
    mean, half = rows.mean(1), max(1, rows.shape[1] // 2)
    spread = ((places - mean[:, None, None]).square().mean((1, 2)) + 1e-8).sqrt()
    return torch.cat([mean, spread, rows[:, :half].mean(1) - rows[:, -half:].mean(1)], dim=1)


def normalise(pixels: Tensor, mean: list[float], std: list[float]) -> Tensor:
    """(batch, height, width, 1 or 3) in 0..255 to (batch, 3, height, width), channels last in memory."""
    scale = 1 / (255 * torch.tensor(std, device=pixels.device))
    shift = -255 * scale * torch.tensor(mean, device=pixels.device)
    width = pixels.shape[2]
    rows = pixels.expand(-1, -1, -1, 3).flatten(2).float()  # whole rows vectorise; three channels do not
    return (
        torch.addcmul(shift.repeat(width), rows, scale.repeat(width))
        .view(*rows.shape[:2], width, 3)
        .permute(0, 3, 1, 2)
    )
