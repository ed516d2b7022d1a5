"""A network of transformers that takes pictures."""

import inspect
from typing import Any

from torch import Tensor

from msf.pipeline.backbones.network import Network, OnClassToken, as_maps, last_layer_of
from msf.pipeline.backbones.timm_network import moments
from msf.pipeline.recipes import Encoding

POOLED_BY_CLASS_TOKEN = ("clip", "dinov2", "dinov2_with_registers")


class PictureNetwork(Network):
    """The features are its projection, if it has a text tower; else its pool; else its class token, or its mean."""

    def __init__(self, model: Any, encoding: Encoding) -> None:
        super().__init__()
        self.stage, self.size = encoding.stage, (encoding.height_px, encoding.width_px)
        self.model, self.has_projection = model, hasattr(model, "get_image_features")
        self.has_class_token = any(name.endswith("embeddings.cls_token") for name, _ in model.named_parameters())
        if hasattr(model, "text_model"):
            del model.text_model
        if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide patches at random
            model.config.mask_ratio = 0
        vision = getattr(model, "vision_model", model)
        self.options = {"output_hidden_states": self.stage is not None}
        is_resized = self.size != (getattr(vision.config, "image_size", None),) * 2
        if is_resized and "interpolate_pos_encoding" in inspect.signature(vision.forward).parameters:
            self.options["interpolate_pos_encoding"] = True
        if self.stage is None and model.config.model_type in POOLED_BY_CLASS_TOKEN:
            block: Any = last_layer_of(vision)
            block.mlp = OnClassToken(block.mlp)

    def forward(self, images: Tensor) -> Tensor:
        if self.stage is not None:
            return moments(self._stage_maps(images, self.stage))
        output = self._encode(images)
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None:
            return pooled.flatten(1)
        hidden: Tensor = output.last_hidden_state
        return hidden[:, 0] if self.has_class_token else as_maps(hidden, self.size).mean((2, 3))

    def traced(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if self.stage is None:
            return super().traced(inputs)
        maps = self._stage_maps(inputs, self.stage).detach().requires_grad_()
        return maps, moments(maps)

    def _encode(self, images: Tensor) -> Any:
        encode = self.model.get_image_features if self.has_projection else self.model
        return encode(pixel_values=images, **self.options)

    def _stage_maps(self, images: Tensor, stage: int) -> Tensor:
        """As in timm, the four stages are counted back from the last."""
        return as_maps(self._encode(images).hidden_states[stage - 5], self.size)
