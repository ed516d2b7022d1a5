"""What a released version wrote still opens, gives the same predictions, and needs no new extraction."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, read_csv

from msf.decoders import load_run, predict, track, train_decoder
from msf.pipeline import extract, extract_sequences, inspect

RUNS = [("run", "store", "videos"), ("ablation", "store", "videos"), ("sound-run", "sound-store", "sounds")]


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("c0e923b"), tmp_path / "moved"))


def probabilities(rows):
    return np.array([[float(value) for name, value in row.items() if name.startswith("p_")] for row in rows])


def test_stores_open_whole(released):
    videos, sounds, crops = (inspect(released / name) for name in ("store", "sound-store", "crops"))
    assert videos.classes == {"disc_left": 4, "disc_up": 4} and list(videos.streams) == ["rgb", "flow_x", "flow_y"]
    assert sounds.classes == {"high": 4, "low": 4}
    assert crops.sequences["scene"]["state"] == "extracted"
    assert not any(summary.damaged_shards or summary.pending for summary in (videos, sounds, crops))


def test_stores_need_no_new_extraction(released):
    assert extract(released / "videos", released / "store", **SMALL).computed == 0
    assert extract(released / "sounds", released / "sound-store").computed == 0
    assert extract_sequences(released / "scene", released / "crops", backbone=SMALL["backbone"]).computed == 0
    assert inspect(released / "store").clips == inspect(released / "sound-store").clips == 8


def test_a_store_trains_a_new_run(released):
    assert train_decoder(released / "store", released / "new", decoder="linear").classes == ["disc_left", "disc_up"]


@pytest.mark.parametrize(("run", "store", "media"), RUNS)
def test_runs_predict_the_same(released, run, store, media):
    expected = read_csv(released / f"{run}.csv")
    assert load_run(released / run).metrics["test_clips"] > 0
    # Features that are computed anew depend a little on the processor's precision.
    for source, tolerance in ((store, 1e-4), (media, 0.05)):
        rows = predict(released / run, released / source, probabilities=True).rows
        assert probabilities(rows) == pytest.approx(probabilities(expected), abs=tolerance)


def test_a_gate_tracks_the_same(released):
    track(released / "scene", released / "now.txt", store=released / "crops", gate=released / "gate")
    now, before = (np.loadtxt(released / name, delimiter=",") for name in ("now.txt", "tracks.txt"))
    assert len(before) and now[:, :6] == pytest.approx(before[:, :6], abs=0.011)
