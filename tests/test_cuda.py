"""A GPU gives what the CPU gives."""

import numpy as np
import pytest
from helpers import SMALL, cosine, features_of, make_clip

from msf.decoders import ablate, predict, train_decoder
from msf.pipeline import extract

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
