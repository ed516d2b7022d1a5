"""The text towers of CLIP and X-CLIP, which put words into the space of a stream's features.

Both are the same small transformer. Written out, it starts in a tenth of the time that its libraries take to import.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.recipes import Recipe
from msf.pipeline.weights import hub_file

HEAD_DIM, MOST_TOKENS, TEXTS_AT_ONCE = 64, 77, 64

# From the parts of the tower to their names in a file of weights. {} is the number of a layer.
OPEN_CLIP = {
    "tokens": ["token_embedding.weight"],
    "positions": ["positional_embedding"],
    "attention_norm": ["transformer.resblocks.{}.ln_1."],
    "queries_keys_values": ["transformer.resblocks.{}.attn.in_proj_"],
    "attention_out": ["transformer.resblocks.{}.attn.out_proj."],
    "mlp_norm": ["transformer.resblocks.{}.ln_2."],
    "mlp_in": ["transformer.resblocks.{}.mlp.c_fc."],
    "mlp_out": ["transformer.resblocks.{}.mlp.c_proj."],
    "final_norm": ["ln_final."],
    "projection": ["text_projection"],
}
TRANSFORMERS = {
    "tokens": ["text_model.embeddings.token_embedding.weight"],
    "positions": ["text_model.embeddings.position_embedding.weight"],
    "attention_norm": ["text_model.encoder.layers.{}.layer_norm1."],
    "queries_keys_values": [f"text_model.encoder.layers.{{}}.self_attn.{part}_proj." for part in "qkv"],
    "attention_out": ["text_model.encoder.layers.{}.self_attn.out_proj."],
    "mlp_norm": ["text_model.encoder.layers.{}.layer_norm2."],
    "mlp_in": ["text_model.encoder.layers.{}.mlp.fc1."],
    "mlp_out": ["text_model.encoder.layers.{}.mlp.fc2."],
    "final_norm": ["text_model.final_layer_norm."],
    "projection": ["text_projection.weight"],
}


@dataclass(frozen=True)
class TextTower:
    repository: str
    weights_file: str
    dim: int  # it shares this many of the stream's first columns
    layers: int = 12

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(texts, dim), of unit length. Of a long text, the first 75 tokens count."""
        encoder = _load(self)
        chunks = [encoder(texts[start : start + TEXTS_AT_ONCE]) for start in range(0, len(texts), TEXTS_AT_ONCE)]
        return F.normalize(torch.cat(chunks)).numpy()


TOWERS = {
    "resnet50_clip.openai": TextTower("timm/resnet50_clip.openai", "open_clip_model.safetensors", 1024),
    "microsoft/xclip-base-patch32": TextTower("microsoft/xclip-base-patch32", "model.safetensors", 512),
}


def text_tower(recipe: Recipe) -> TextTower | None:
    """The tower that goes with a stream. Flow, a network cut short and a user's own weights have none."""
    encoding = recipe.encoding
    if not encoding or recipe.flow or recipe.is_of_sequences or encoding.stage or encoding.backbone.weights_digest:
        return None
    return TOWERS.get(encoding.backbone.name)


class _Encoder:
    def __init__(self, tower: TextTower) -> None:
        from tokenizers import Tokenizer

        self.layers = tower.layers
        self.tokenizer = Tokenizer.from_file(str(hub_file(tower.repository, "tokenizer.json")))
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.tokenizer.enable_padding()
        with safe_open(hub_file(tower.repository, tower.weights_file), "pt") as file:
            self.names: Mapping[str, list[str]] = OPEN_CLIP if "ln_final.weight" in file.offset_keys() else TRANSFORMERS
            starts = tuple(name.partition("{")[0] for names in self.names.values() for name in names)
            self.tensors = {key: file.get_tensor(key).float() for key in file.offset_keys() if key.startswith(starts)}

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Tensor:
        encodings = self.tokenizer.encode_batch([text.encode(errors="replace").decode() for text in texts])
        tokens = torch.tensor([encoding.ids for encoding in encodings])
        x = self._tensor("tokens")[tokens] + self._tensor("positions")[: tokens.shape[1]]  # (texts, tokens, width)
        for layer in range(self.layers):
            mixed = self._linear("queries_keys_values", self._norm("attention_norm", x, layer), layer)
            query, key, value = mixed.view(*tokens.shape, 3, -1, HEAD_DIM).permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + self._linear("attention_out", attended.transpose(1, 2).flatten(2), layer)
            hidden = self._linear("mlp_in", self._norm("mlp_norm", x, layer), layer)
            x = x + self._linear("mlp_out", hidden * torch.sigmoid(1.702 * hidden), layer)
        ends = self._norm("final_norm", x[range(len(x)), [sum(encoding.attention_mask) - 1 for encoding in encodings]])
        projection = self._tensor("projection")
        return torch.mm(ends, projection if self.names is OPEN_CLIP else projection.T)

    def _tensor(self, part: str) -> Tensor:
        tensor: Tensor = self.tensors[self.names[part][0]]
        return tensor

    def _parameters(self, part: str, layer: int) -> list[list[Tensor]]:
        return [[self.tensors[name.format(layer) + kind] for kind in ("weight", "bias")] for name in self.names[part]]

    def _linear(self, part: str, x: Tensor, layer: int) -> Tensor:
        return torch.cat([F.linear(x, weight, bias) for weight, bias in self._parameters(part, layer)], dim=-1)

    def _norm(self, part: str, x: Tensor, layer: int = 0) -> Tensor:
        ((weight, bias),) = self._parameters(part, layer)
        return F.layer_norm(x, x.shape[-1:], weight, bias)


_load = cache(_Encoder)
