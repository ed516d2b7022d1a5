"""With many clips: reduced streams, shared fits, and what a step costs a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import toy_clips, watch_progress, write_store
from stand_in import waits_in_steps
from toy_recordings import QUICK, toy_recordings

from msf.decoders import ablate, predict, train_decoder
from msf.decoders.models.ridge import RidgeProbe
from msf.pipeline.datasets.clips import Clip

pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture(scope="module")
def ordered(tmp_path_factory):
    """Both classes show the same two things, in another order. Their means are alike."""
    random = np.random.default_rng(0)
    first, second = random.standard_normal((2, 256))
    fade = np.linspace(0, 1, 5)[:, None]
    clips = []
    for number in range(1500):
        story = (fade * first + (1 - fade) * second)[:: 1 if number % 2 else -1]
        values = 0.5 * story + random.standard_normal(256) + random.standard_normal((5, 256))
        clips.append((Clip(f"{number}.mp4", labels=("ab"[number % 2],), group=str(number // 2)), {"rgb": values}))
    return write_store(tmp_path_factory.mktemp("ordered"), clips)


def test_reduced_training_learns_order_and_leaves_an_ordinary_decoder(ordered, tmp_path):
    run = train_decoder(ordered, tmp_path, decoder="single")
    assert run.config.reduce and run.config.epochs < 15
    assert run.classifier.decoder.project[0].weight.shape == (1, 256, run.config.embed)
    assert run.metrics["accuracy"] > 0.9
    rows = predict(tmp_path, ordered).rows
    assert np.mean([row["label"] == "ab"[int(row["path"].rpartition("/")[2][:-4]) % 2] for row in rows]) > 0.9


def test_given_settings_win_over_the_size(ordered, tmp_path):
    config = train_decoder(ordered, tmp_path, decoder="single", epochs=1, settings={"reduce": 0}).config
    assert (config.reduce, config.epochs, config.dropout) == (0, 1, 0)


def test_ridge_is_solved_once_for_all_its_users_and_progress_moves_within_a_trial(toy_store, tmp_path, monkeypatch):
    solved, solve = [], RidgeProbe._solve
    monkeypatch.setattr(RidgeProbe, "_solve", lambda *given: solved.append(tuple(given[2].positions)) or solve(*given))
    amounts = watch_progress(monkeypatch, "msf.decoders.learning.resumable")
    ablate(toy_store, tmp_path, decoder="ridge,anchored", epochs=3, folds=2, seed=[0, 1])
    assert len(solved) == len(set(solved)) > 2
    assert min(amounts) < 1 and sum(amounts) == pytest.approx(8)
    assert [path.name for path in tmp_path.glob("cells/.*")] == [".claimed"]


@pytest.mark.parametrize("decoder", ["anchored", "combined", "bilinear", "linear", "shaped-cnn"])
def test_a_training_step_never_waits_for_the_gpu(decoder, tmp_path, monkeypatch):
    store = write_store(
        tmp_path / "store",
        ((replace(clip, split="test" if "/0-" in clip.file else "train"), x) for clip, x in toy_clips(groups=4)),
    )
    options = {
        "decoder": decoder,
        "epochs": 1,
        "settings": {"batch_size": 12, "retrain": False, "reduce": 4, "layers": 1},
    }
    run, waits = waits_in_steps(monkeypatch, lambda: train_decoder(store, tmp_path / "run", device="cuda", **options))
    assert not waits
    assert all(tensor.device == torch.device("cpu") for tensor in run.classifier.decoder.state_dict().values())


def test_nor_does_a_step_on_recordings(tmp_path, monkeypatch):
    store = toy_recordings(tmp_path / "store", files=6, duration_s=15)
    settings = QUICK | {"epochs": 1, "batch_size": 4, "members": 1}
    _, waits = waits_in_steps(
        monkeypatch, lambda: train_decoder(store, tmp_path / "run", device="cuda", settings=settings)
    )
    assert not waits
