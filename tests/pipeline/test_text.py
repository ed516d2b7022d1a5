import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import CLIPTextConfig, CLIPTextModelWithProjection

from msf.pipeline.backbones.text import TextTower, text_tower
from msf.pipeline.presets import RecipeOptions


def test_the_tower_matches_transformers(tmp_path, monkeypatch):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "dog": 2, "<": 3, ">": 4}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("< $0 >", special_tokens=[("<", 3), (">", 4)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = CLIPTextConfig(vocab_size=5, projection_dim=8, bos_token_id=3, eos_token_id=4, **sizes)
    model = CLIPTextModelWithProjection(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    monkeypatch.setattr("msf.pipeline.backbones.text.hub_file", lambda _, file: tmp_path / file)
    ours = TextTower(str(tmp_path), "model.safetensors", 8, layers=2).embed(["dog", "a dog a", "a " * 100])
    for row, tokens in zip(ours, ([2], [1, 2, 1], [1] * 75), strict=True):
        theirs = model(torch.tensor([[3, *tokens, 4]])).text_embeds[0]
        assert np.allclose(row, theirs / theirs.norm(), atol=1e-5)


def test_only_whole_clip_networks_know_words():
    def knows(stream, **options):
        return bool(text_tower(RecipeOptions(**options).recipes([stream])[0]))

    assert knows("rgb") and knows("video")
    assert not knows("rgb", preset="paper") and not knows("flow_x", flow_backbone="resnet50_clip.openai")
