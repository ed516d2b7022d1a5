"""Networks that take a stack of frames. They give features for each frame, so that decoders see the order in time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.pipeline.backbones.network import Network, OnClassToken, as_maps, last_layer_of
from msf.pipeline.recipes import Encoding


class XClip(Network):
    """A frame's features are its share of the video embedding, its class token, and the mean of its patches.

    The mean of the shares over a stack is the embedding that X-CLIP's text tower is matched to. The patches
    skip the last MLP, whose output for them no loss ever read.
    """

    def __init__(self, model: Any, encoding: Encoding) -> None:
        super().__init__()
        self.vision, self.projection, self.integration = model.vision_model, model.visual_projection, model.mit
        block: Any = self.last_block()
        block.mlp = OnClassToken(block.mlp)

    def forward(self, stacks: Tensor) -> Tensor:
        tokens = self.vision(pixel_values=stacks.flatten(0, 1)).last_hidden_state
        tokens = self.vision.post_layernorm(tokens).unflatten(0, stacks.shape[:2])  # (batch, frames, tokens, channels)
        embedding = self.integration(self.projection(tokens[:, :, 0])).last_hidden_state
        return torch.cat([embedding, tokens[:, :, 0], tokens[:, :, 1:].mean(2)], dim=-1)

    def last_block(self) -> nn.Module:
        return last_layer_of(self.vision)


class Tubelets(Network):
    """VideoMAE and V-JEPA 2, whose tokens span a few frames. A frame's features are the mean of its tokens."""

    def __init__(self, model: Any, encoding: Encoding) -> None:
        super().__init__()
        self.encoder = model.encoder if model.config.model_type == "vjepa2" else model  # without its predictor
        self.frames_per_token: int = model.config.tubelet_size
        self.times = (encoding.frames or 0) // self.frames_per_token

    def forward(self, stacks: Tensor) -> Tensor:
        tokens = self.encoder(stacks).last_hidden_state
        tokens = F.layer_norm(tokens, tokens.shape[-1:])  # a fine-tuned VideoMAE keeps its last norm in its head
        means: Tensor = tokens.unflatten(1, (self.times, -1)).mean(2)
        return means.repeat_interleave(self.frames_per_token, dim=1)

    def places(self, hidden: Tensor, size: tuple[int, int]) -> Tensor:
        by_time = hidden.unflatten(1, (self.times, -1)).flatten(0, 1)
        return as_maps(by_time, size).repeat_interleave(self.frames_per_token, dim=0)
