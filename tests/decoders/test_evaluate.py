"""`evaluate` scores only footage that the run has not seen."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL, ffmpeg, make_clip, read_csv, toy_clips, write_store

from msf.decoders import evaluate, train_decoder
from msf.decoders.runs.seen import SUMMARIES_FILE
from msf.decoders.timeline.scores import score_timelines
from msf.decoders.timeline.windows import LabelledSegment, Timeline
from msf.pipeline import MsfError, extract
from msf.pipeline.datasets.synthetic import CLASSES, draw_clip
from msf.pipeline.media.writing import write_video

pytestmark = pytest.mark.usefixtures("no_reports")
QUICK = {"decoder": "linear", "epochs": 1}
CLIP_S, LABELS = 1.2, ["still_square", "disc_left"] * 2


def another_take(clips, seed=1):
    """Other clips of the same recordings."""
    random = np.random.default_rng(seed)
    return [
        (
            replace(clip, file=f"late/{clip.file}"),
            {k: x.mean(0) + random.standard_normal(x.shape) for k, x in arrays.items()},
        )
        for clip, arrays in clips
    ]


def write_segments(path, files, shift_s=0.0, group=""):
    rows = [
        f"{file},{label},{CLIP_S * at + shift_s:.2f},{CLIP_S * (at + 1):.2f},{group and group + file.stem}"
        for file in files
        for at, label in enumerate(LABELS)
    ]
    path.write_text("\n".join(["path,label,start_s,end_s,group", *rows]))
    return path


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for number in range(6):
        random = np.random.default_rng([5, number])
        write_video(folder / f"{number}.mp4", [f for label in LABELS for f in draw_clip(CLASSES[label], random)[0]])
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def segment_run(recordings, tmp_path_factory):
    """Trained on all segments of the first four recordings."""
    folder = tmp_path_factory.mktemp("segments")
    extract(
        write_segments(folder / "labels.csv", recordings[:4], group="cage"), folder / "store", streams="rgb", **SMALL
    )
    return train_decoder(folder / "store", folder / "run", refit=True, **QUICK)


def test_the_runs_own_store_gives_its_test_clips(toy_store, tmp_path):
    run = train_decoder(toy_store, tmp_path / "run", **QUICK)
    metrics = evaluate(run, toy_store, tmp_path / "out")
    assert 0 < metrics["test_clips"] == 72 - metrics["clips_left_out_as_seen"] < 72
    trained = json.loads((run.path / "seen.json").read_text())
    scored = {trained["key_of"][row["path"]] for row in read_csv(tmp_path / "out" / "predictions.csv")}
    assert scored == set(trained["key_of"].values()) - set(trained["keys"])
    with pytest.raises(MsfError, match="has 9 values a step"):
        evaluate(run, write_store(tmp_path / "other", toy_clips(dim=9)), tmp_path / "other-out")


@pytest.mark.parametrize("option", [{"window": 2}, {"min_confidence": 0.5}, {"background": "other"}])
def test_options_of_timelines_are_not_silently_ignored(run, store, tmp_path, option):
    with pytest.raises(MsfError, match="go with --timeline"):
        evaluate(run, store, tmp_path, **option)


def test_it_fails_if_everything_was_trained_on(toy_store, tmp_path):
    run = train_decoder(toy_store, tmp_path / "run", refit=True, **QUICK)
    with pytest.raises(MsfError, match=r"nothing is left to score.*72 clips trained on"):
        evaluate(run, toy_store, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_new_clips_of_trained_recordings_are_left_out_in_another_store(tmp_path, named, is_released):
    clips = list(toy_clips(scene=1.5, dim=256, named=named))
    is_trained = [clip.file[2] < "6" for clip, _ in clips]
    first = [pair for pair, trained in zip(clips, is_trained, strict=True) if trained]
    run = train_decoder(write_store(tmp_path / "store", first), tmp_path / "run", refit=True, **QUICK)
    # A released run has only keys, and needs its store. A later one does not.
    (run.path / SUMMARIES_FILE).unlink() if is_released else shutil.rmtree(tmp_path / "store")
    evaluate(run, write_store(tmp_path / "other", another_take(clips), source="other"), tmp_path / "out")
    scored = {row["path"] for row in read_csv(tmp_path / "out" / "predictions.csv")}
    assert scored == {f"late/{clip.file}" for clip, _ in clips if clip.file[2] >= "6"}


def test_a_recording_is_known_by_its_file_name_in_any_store(tmp_path):
    def named(take):
        return [
            (replace(clip, file=f"v_{clip.labels[0]}_g{at // 3:02}_c{take}{at % 3}.avi", group=None), arrays)
            for at, (clip, arrays) in enumerate(toy_clips(seed=take))
            if take or clip.file[2] < "6"
        ]

    run = train_decoder(write_store(tmp_path / "store", named(0)), tmp_path / "run", refit=True, **QUICK)
    metrics = evaluate(run, write_store(tmp_path / "other", named(1), source="other"), tmp_path / "out")
    assert (metrics["test_clips"], metrics["clips_left_out_as_seen"]) == (18, 54)


def test_a_released_run_without_its_store_says_what_it_cannot_know(tmp_path):
    run = train_decoder(write_store(tmp_path / "store", toy_clips()), tmp_path / "run", **QUICK)
    (run.path / SUMMARIES_FILE).unlink()
    shutil.rmtree(tmp_path / "store")
    other = write_store(tmp_path / "other", toy_clips(seed=1, named=False), source="other")
    assert "cannot be told from new footage" in " ".join(evaluate(run, other, tmp_path / "out")["warnings"])


def test_equal_group_numbers_in_another_store_may_be_chance(tmp_path):
    def numbered(seed):
        clips = toy_clips(signal=0.3, scene=1.5, dim=256, seed=seed)
        return [(replace(clip, group=str(at // 3)), arrays) for at, (clip, arrays) in enumerate(clips)]

    run = train_decoder(write_store(tmp_path / "store", numbered(0)), tmp_path / "run", refit=True, **QUICK)
    metrics = evaluate(run, write_store(tmp_path / "other", numbered(1), source="other"), tmp_path / "out")
    assert metrics["test_clips"] == 72
    assert "group numbers" in metrics["warnings"][0]
    with pytest.raises(MsfError, match="nothing is left"):
        evaluate(run, write_store(tmp_path / "same", another_take(numbered(0)), source="same"), tmp_path / "out2")


def test_a_given_split_that_leaks_is_scored_with_a_warning(tmp_path):
    clips = [(replace(clip, split="test" if "-0." in clip.file else "train"), x) for clip, x in toy_clips()]
    store = write_store(tmp_path / "store", clips)
    metrics = evaluate(train_decoder(store, tmp_path / "run", **QUICK), store, tmp_path / "out")
    assert metrics["test_clips"] == 24
    assert "24 clips in a group that was trained on" in metrics["warnings"][0]


def test_a_test_list_keeps_relatives_of_trained_clips_with_a_warning(tmp_path):
    clips = list(toy_clips())
    run = train_decoder(write_store(tmp_path / "store", clips), tmp_path / "run", refit=True, **QUICK)
    store = write_store(tmp_path / "store", another_take(clips), source="late")
    (tmp_path / "test.txt").write_text("late/a/0-0.mp4\nlate/b/1-0.mp4\n")
    metrics = evaluate(run, store, tmp_path / "out", test_list=tmp_path / "test.txt")
    assert metrics["test_clips"] == 2
    assert "may flatter" in metrics["warnings"][0]


def test_trained_files_cut_a_little_later_are_not_scored(segment_run, recordings, tmp_path):
    extract(write_segments(tmp_path / "later.csv", recordings[:5], 0.1), tmp_path / "store", streams="rgb", **SMALL)
    metrics = evaluate(segment_run, tmp_path / "store", tmp_path / "out")
    assert (metrics["test_clips"], metrics["clips_left_out_as_seen"]) == (4, 16)


def test_a_timeline_of_the_training_segments_fails(segment_run, tmp_path):
    for source in (segment_run.store_path, segment_run.store_path.with_name("labels.csv")):
        with pytest.raises(MsfError, match="nothing is left to score"):
            evaluate(segment_run, source, tmp_path / "out", timeline=True)


def test_a_timeline_scores_only_new_recordings(segment_run, recordings, tmp_path):
    copy = ffmpeg("-i", recordings[0], "-vf", "scale=160:120", "-crf", 28, tmp_path / "copy.mp4")
    labels = write_segments(tmp_path / "labels.csv", [recordings[1], copy, *recordings[4:]], group="other")
    metrics = evaluate(segment_run, labels, tmp_path / "out", timeline=True, stride=CLIP_S)
    assert (metrics["recordings"], metrics["recordings_left_out_as_seen"]) == (2, 2)
    assert {row["path"] for row in read_csv(tmp_path / "out" / "predictions.csv")} == set(map(str, recordings[4:]))
    assert metrics["interval"][0] < metrics["accuracy"] <= metrics["interval"][1]


def test_reencoded_and_rescaled_copies_are_not_scored(run, videos, tmp_path):
    trained = json.loads((run.path / "seen.json").read_text())
    originals = [name for name, key in trained["key_of"].items() if key in trained["keys"]][::8]
    changes = [("-crf", 30), ("-vf", "scale=112:84"), ("-vf", "scale=448:336", "-r", 15, "-c:v", "mpeg4", "-q:v", 5)]
    for number, name in enumerate(originals):
        (folder := tmp_path / "new" / name.partition("/")[0]).mkdir(parents=True, exist_ok=True)
        ffmpeg("-i", videos / name, *changes[number % 3], folder / f"copy{number}.avi")
        make_clip(folder / f"fresh{number}.mp4", folder.name, seed=100 + number)
    extract(tmp_path / "new", tmp_path / "store", **SMALL)
    evaluate(run, tmp_path / "store", tmp_path / "out")
    scored = [row["path"] for row in read_csv(tmp_path / "out" / "predictions.csv")]
    assert len(scored) == len(originals) > 3
    assert all("fresh" in path for path in scored)


def test_timeline_scores_by_hand():
    found = [LabelledSegment(label, start_s, end_s, np.zeros(2)) for label, start_s, end_s in [(0, 0, 3), (1, 3, 10)]]
    timeline = Timeline("a", np.array([0.0, 10.0]), np.zeros((1, 2)), None, found)
    metrics = score_timelines([timeline], [[(0, 0, 4), (1, 4, 6), (0, 6, 8)]], np.array([0]), ["x", "y"], None)
    assert (metrics["accuracy"], metrics["segment_f1"], metrics["interval"]) == (5 / 8, 2 / 5, None)


def test_a_run_on_whole_recordings_knows_their_copies(recordings, tmp_path):
    options = {"streams": "rgb", "recordings": True, **SMALL}
    extract(write_segments(tmp_path / "labels.csv", recordings[:3]), tmp_path / "store", **options)
    run = train_decoder(tmp_path / "store", tmp_path / "run", refit=True, epochs=1)
    copy = ffmpeg("-i", recordings[0], "-vf", "scale=160:120", "-crf", 28, tmp_path / "copy.mp4")
    extract(write_segments(tmp_path / "new.csv", [copy, recordings[5]]), tmp_path / "new", **options)
    assert evaluate(run, tmp_path / "new", tmp_path / "out")["scored_s"] == pytest.approx(CLIP_S * len(LABELS))


def test_labelled_files_score_as_their_store_does(run, tmp_path, monkeypatch):
    monkeypatch.setattr("msf.decoders.commands.evaluate.write_run_report", lambda *arguments: None)
    for seed, label in enumerate(("disc_left", "disc_up", "still_square"), 900):
        make_clip(tmp_path / "new" / label / "clip.mp4", label, seed)
    extract(tmp_path / "new", tmp_path / "store", device="cpu", **SMALL)
    of_files, of_store = (evaluate(run, tmp_path / name, tmp_path / f"of-{name}") for name in ("new", "store"))
    assert of_files["test_clips"] == 3 and of_files["accuracy"] == of_store["accuracy"]
    assert read_csv(tmp_path / "of-new/predictions.csv") == read_csv(tmp_path / "of-store/predictions.csv")
    with pytest.raises(MsfError, match="no labels"):
        evaluate(run, tmp_path / "new/disc_up", tmp_path / "scores")
