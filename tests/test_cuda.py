"""A GPU gives what the CPU gives."""

import numpy as np
import pytest
import torch
from helpers import SMALL, cosine, features_of, make_clip
from scenes import detected, walkers, write_sequence

from msf.decoders import ShapedConv2d, ablate, predict, train_decoder, train_gate
from msf.pipeline import extract, extract_sequences

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize(
    "options", [{"backbone": None, "size": None}, {"preset": "paper", "steps": 4}, {"flow": "tvl1-torch"}]
)
def test_features(tmp_path, options):
    clip = make_clip(tmp_path / "clip.mp4")
    gpu, cpu = (features_of(clip, device=device, **options) for device in ("cuda", "cpu"))
    assert min(cosine(gpu[name].values, cpu[name].values) for name in cpu) > 0.995


def test_a_store_made_on_a_gpu_and_a_prediction_made_on_a_cpu_agree(videos, tmp_path):
    extract(videos, tmp_path / "store", device="cuda", **SMALL)
    run = train_decoder(tmp_path / "store", tmp_path / "run", device="cuda")
    cached, fresh = (predict(run, source, device="cpu").rows for source in (tmp_path / "store", videos))
    assert np.allclose(*(sorted(row["confidence"] for row in rows) for rows in (cached, fresh)), atol=0.05)


def test_an_ablation(toy_store, tmp_path):
    gpu, cpu = (ablate(toy_store, tmp_path / device, device=device).comparison.rows for device in ("cuda", "cpu"))
    assert [row.score.value for row in gpu] == pytest.approx([row.score.value for row in cpu], abs=0.05)


@pytest.mark.parametrize("channels", [1, 16])
def test_a_shaped_layer(channels):
    layer, x = ShapedConv2d(channels, 8, [(0, 0), (0, 9), (-7, 2)]).double(), torch.randn(2, channels, 20, 20).double()
    results = []
    for device in ("cpu", "cuda"):
        y = layer.to(device)(moved := x.to(device).requires_grad_())
        results.append([each.cpu() for each in (y, *torch.autograd.grad(y.square().sum(), [moved, layer.weight]))])
    torch.testing.assert_close(*results)


def test_a_cnn(toy_store, tmp_path):
    assert train_decoder(toy_store, tmp_path, decoder="shaped-cnn", epochs=30, device="cuda").metrics["accuracy"] > 0.8


def test_a_gate(tmp_path):
    truth = walkers(35, people=8)
    extract_sequences(write_sequence(tmp_path / "scene", truth, detected(truth)), tmp_path / "store", device="cuda")
    losses = train_gate(tmp_path / "store", tmp_path / "gate", cue="joint", device="cuda").metrics["losses"]
    assert losses[-1] < losses[0] / 2
