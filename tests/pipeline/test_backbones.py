import os
import shutil

import av
import cv2
import numpy as np
import pytest
import timm
import torch
from helpers import SMALL, SMALL_ARGS, cosine, features_of, make_clip, msf, real_data
from safetensors.torch import save_file

from msf.pipeline import MsfError, extract, fetch_weights
from msf.pipeline.backbones.timm_network import PlainBackbone
from msf.pipeline.encoder.batcher import Batcher
from msf.pipeline.weights import Backbone

CPU = torch.device("cpu")


def test_paper_features_match_plain_timm():
    path = next(real_data("ucf-original").glob("Lunges/*.avi"))
    with av.open(path) as container:
        frames = [cv2.resize(frame.to_ndarray(format="rgb24"), (224, 224)) for frame in container.decode(video=0)][:28]
    network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    images = (np.stack(frames) / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    with torch.no_grad():
        expected = network(torch.from_numpy(images).float().permute(0, 3, 1, 2))
    assert cosine(features_of(path, ["rgb"], preset="paper", backbone=None, size=None)["rgb"].values, expected) > 0.995


def test_names_and_local_files(tmp_path):
    assert Backbone.named("resnet18") == Backbone("resnet18.a1_in1k")
    assert Backbone.named("ResNet50_Weights.IMAGENET1K_V2") == Backbone("resnet50.tv2_in1k")
    with pytest.raises(MsfError, match=r'Did you mean "resnet50\.a1_in1k"'):
        Backbone.named("resnet50.a1_in1kk")
    (tmp_path / "weights.pth").touch()
    with pytest.raises(MsfError, match="pickles"):
        Backbone.named("resnet18", tmp_path / "weights.pth")
    local, clip = (
        shutil.copy(Backbone("resnet18.a1_in1k").locate(), tmp_path / "w.safetensors"),
        make_clip(tmp_path / "a.mp4"),
    )
    assert np.array_equal(features_of(clip, weights=local)["rgb"].values, features_of(clip)["rgb"].values)


def test_weights_that_cannot_be_downloaded(videos, tmp_path):
    offline = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    (line,) = msf("extract", videos, "-o", tmp_path / "store", status=1, env=offline).stderr.splitlines()
    assert "cannot download the weights" in line
    assert not (tmp_path / "store").exists()


def test_fetched_weights_let_extract_run_offline(tmp_path, monkeypatch):
    cached, asked = Backbone("resnet18.a1_in1k").locate(), []

    def download(repository, filename):
        """Stands in for the hub, and fills an empty cache as its client would."""
        asked.append(repository)
        shutil.copytree(cached.parents[2], tmp_path / "home/hub" / cached.parents[2].name)
        return cached

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", tmp_path / "home/hub")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert fetch_weights(**SMALL) == ["resnet18.a1_in1k"] and asked == ["timm/resnet18.a1_in1k"]
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "home/hub"), "HF_HUB_OFFLINE": "1"}
    msf("extract", make_clip(tmp_path / "a.mp4"), "-o", tmp_path / "store", *SMALL_ARGS, env=offline)
    (line,) = msf("fetch-weights", status=1, env=offline).stderr.splitlines()
    assert "cannot download the weights of resnet50_clip.openai" in line


def test_the_batch_halves_when_memory_runs_out():
    def double(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return 2 * np.array(batch)

    batcher, outputs = Batcher(double, 8), []
    for number in range(11):
        batcher.add(number, outputs.append)
    batcher.flush()
    assert outputs == list(range(0, 22, 2))
    assert batcher.size == 2


def test_features_that_are_not_finite_are_a_failure(tmp_path):
    state = timm.create_model("resnet18").state_dict()
    state["conv1.weight"] *= 1e9
    save_file(state, tmp_path / "w.safetensors")
    assert "not finite" in features_of(make_clip(tmp_path / "clip.mp4"), ["rgb"], weights=tmp_path / "w.safetensors")


@pytest.mark.parametrize("classes", [0, 7])
def test_fine_tuned_weights_load_whatever_their_classifier_but_no_others(tmp_path, classes):
    tuned = timm.create_model("resnet18", num_classes=classes).eval()
    save_file(tuned.state_dict(), tmp_path / "w.safetensors")
    images = torch.randn(1, 3, 64, 64)
    ours = PlainBackbone(Backbone.named("resnet18", tmp_path / "w.safetensors"))(images)
    torch.testing.assert_close(ours, tuned.forward_head(tuned.forward_features(images), pre_logits=True))
    with pytest.raises(MsfError, match="does not hold weights for resnet34"):
        PlainBackbone(Backbone.named("resnet34", tmp_path / "w.safetensors"))


def test_a_size_that_the_network_refuses_claims_no_stream(videos, tmp_path):
    with pytest.raises(MsfError, match=r"250x250 cannot run.*multiples of 32"):
        extract(videos, tmp_path / "store", size=250)
    assert not (tmp_path / "store").exists()
