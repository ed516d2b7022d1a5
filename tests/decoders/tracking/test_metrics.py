"""The tracking scores."""

import json
import subprocess

import pytest
from helpers import ROOT, real_data, require
from scenes import walkers

from msf.decoders import track
from msf.decoders.tracking.metrics import score_tracks
from msf.pipeline.datasets.boxes.text import read_boxes, write_boxes
from msf.pipeline.media.boxes import Boxes


def test_the_scores_equal_trackevals(tmp_path):
    python = ROOT / "build/peers/bin/python"
    require(python.exists(), "run `make peers`")
    words, ours = [], []
    for name, benchmark in (("MOT17-02", "MOT17"), ("MOT17-05", "MOT17"), ("PETS09-S2L1", "MOT15")):
        folder = real_data("mot") / name
        truth = read_boxes(folder / "gt/gt.txt", is_truth=True)
        good = track(folder, settings={"appearance": False, "camera": False}).tracks
        holed = good[good.frames % 17 != 0]  # with empty frames, and with many switches
        holed.rows[:, 1] += 1000 * (holed.frames // 23 % 2)
        for tracks in (good, holed):
            write_boxes(path := tmp_path / f"{len(ours)}.txt", tracks)
            ours.append(score_tracks(read_boxes(path, is_truth=True), truth).summary())
            words += [benchmark, truth.frames.max(), folder / "gt/gt.txt", path]
    result = subprocess.run(
        [python, ROOT / "tests/support/reference_scores.py", *map(str, words)], capture_output=True, check=True
    )
    assert ours == [pytest.approx(scores, abs=1e-9) for scores in json.loads(result.stdout)]


def test_no_tracks_score_zero():
    assert score_tracks(Boxes.of([]), walkers(5)).summary() | {"FN": 0, "ML": 0} == dict.fromkeys(
        ("HOTA", "MOTA", "IDF1", "IDSW", "MT", "ML", "FP", "FN", "Frag"), 0
    )


def test_ground_truth_on_every_nth_frame_scores_only_those_frames():
    truth = walkers(50)
    assert score_tracks(truth, truth[truth.frames % 10 == 0]).summary()["MOTA"] == 1
