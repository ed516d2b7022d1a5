import shutil

import numpy as np
import pytest
import torch
from helpers import SMALL, msf, msf_here, read_csv

from msf.decoders import evaluate, predict, train_decoder
from msf.decoders.data.alignment import Aligned
from msf.decoders.runs.shots import split_at_cuts
from msf.decoders.timeline.scores import score_timelines
from msf.decoders.timeline.subtitles import subtitles
from msf.decoders.timeline.windows import LabelledSegment, Timeline
from msf.pipeline import extract
from msf.pipeline.datasets.synthetic import CLASSES, draw_clip
from msf.pipeline.media.writing import write_video


def probabilities(rows, classes):
    return np.array([[float(row[f"p_{name}"]) for name in classes] for row in rows])


def recording(path, labels, seed):
    random = np.random.default_rng(seed)
    write_video(path, [frame for label in labels for frame in draw_clip(CLASSES[label], random)[0]])
    return path


def test_predicting_a_test_clip_equals_evaluating_its_cached_features(run, videos, store, tmp_path):
    cached = read_csv(run.path / "predictions.csv")
    alone = tmp_path / "alone"
    alone.mkdir()
    for name in ("config.json", "weights.safetensors"):
        shutil.copy(run.path / name, alone)
    msf("predict", alone, *(videos / row["path"] for row in cached), "-o", tmp_path / "out.csv", "--probabilities")
    assert probabilities(read_csv(tmp_path / "out.csv"), run.classes) == pytest.approx(
        probabilities(cached, run.classes), abs=2e-3
    )
    stored = {row["path"]: row for row in predict(run, store, probabilities=True).rows}
    assert probabilities([stored[row["path"]] for row in cached], run.classes) == pytest.approx(
        probabilities(cached, run.classes), abs=1e-5
    )


def test_an_unreadable_file_costs_its_own_row_and_output_is_not_replaced(run, videos, tmp_path):
    (tmp_path / "junk.mp4").write_text("junk")
    command = (
        "predict",
        run.path,
        videos / "disc_up" / "disc_up_00.mp4",
        tmp_path / "junk.mp4",
        "-o",
        tmp_path / "out.csv",
    )
    assert "junk.mp4" in msf_here(*command, status=3).stderr
    assert [row["label"] for row in read_csv(tmp_path / "out.csv")] == ["disc_up"]
    assert "--overwrite" in msf_here(*command, status=1).stderr


def test_a_timeline_finds_the_segments(run, tmp_path):
    labels = ["disc_left", "disc_left", "disc_down", "disc_down", "disc_right", "disc_right"]
    video = recording(tmp_path / "long.mp4", labels, seed=7)
    rows = predict(run, video, tmp_path / "out.csv", timeline=True).rows
    assert (rows[0]["start_s"], rows[-1]["end_s"]) == (0, 7.2)
    assert (tmp_path / "out.srt").read_text().startswith("1\n00:00:00,000 --> ")
    assert "stream use" in (tmp_path / "out.html").read_text()
    assert not predict(run, video, timeline=True, stride=2, min_confidence=1).rows
    lines = [f"long.mp4,{label},{1.2 * n},{1.2 * n + 1.2}" for n, label in enumerate(labels)]
    (tmp_path / "truth.csv").write_text("\n".join(["path,label,start_s,end_s", *lines]))
    assert evaluate(run, tmp_path / "truth.csv", tmp_path / "scores", timeline=True)["accuracy"] > 0.8
    (tmp_path / "late.csv").write_text("path,label,start_s,end_s\nlong.mp4,disc_up,1,99")
    assert (
        "before 1 labelled segment"
        in msf_here("evaluate", run.path, tmp_path / "late.csv", "-o", tmp_path / "late", "--timeline").stderr
    )


@pytest.mark.usefixtures("no_reports")
def test_background_is_learned_from_the_gaps(tmp_path):
    labels, lines = ["still_square", "disc_up", "still_triangle", "disc_right"], ["path,label,start_s,end_s"]
    for seed in range(6):
        recording(tmp_path / f"{seed}.mp4", labels, seed)
        lines += [f"{seed}.mp4,up,1.2,2.4", f"{seed}.mp4,right,3.6,4.8"]
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    extract(tmp_path / "manifest.csv", tmp_path / "store", background="nothing", **SMALL)
    run = train_decoder(tmp_path / "store", tmp_path / "run")
    rows = predict(run, recording(tmp_path / "new.mp4", labels, 99), timeline=True).rows
    assert [row["label"] for row in rows] == ["nothing", "up", "nothing", "right"]


def test_a_window_is_parted_at_a_cut_and_nowhere_else(run):
    decoder = run.classifier.decoder
    scale, shift = decoder.standardise[0].scale, decoder.standardise[0].shift
    restless = torch.randn(6, decoder.dims[0], generator=torch.Generator().manual_seed(0))
    for steps, expected in ((restless, [6]), (restless[[0, 0, 1, 1, 1, 1]] + 0.3 * restless, [2, 4])):
        shots = split_at_cuts(Aligned([(steps - shift) / scale, None, None], np.arange(6.0)), decoder)
        assert [len(shot.times_s) for shot in shots] == expected


def test_timeline_scores_and_subtitles():
    segments = [LabelledSegment(0, 0, 3, np.array([1, 0, 0.0])), LabelledSegment(1, 3, 5, np.array([0, 1, 0.0]))]
    timeline = Timeline("v", np.array([0, 10.0]), np.empty(0), None, segments)
    scores = score_timelines([timeline], [[(0, 0, 4), (1, 4, 8)]], np.zeros(1, int), ["a", "b", "none"], None)
    assert (scores["accuracy"], scores["segment_f1"], scores["iou"]) == (0.5, 0.5, {"a": 0.75, "b": 0.2})
    assert (
        score_timelines([timeline], [[(0, 0, 4), (1, 4, 8)]], np.zeros(1, int), ["a", "b", "none"], 2)["accuracy"]
        == 0.6
    )
    assert "<i>" not in subtitles([timeline], ["<i>a", "b"])
