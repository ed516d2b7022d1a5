"""search, suggest and --describe on recordings."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import read_csv
from toy_recordings import QUICK, random_bouts, toy_recordings, write_recordings

from msf.decoders import evaluate, predict, search, suggest, train_decoder
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.peaks import best_stretches
from msf.decoders.labelling.recording_learner import RecordingLearner
from msf.decoders.scores.segments import Agreement, SegmentScores
from msf.decoders.segmentation.excerpts import scored_excerpts
from msf.pipeline import Store
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.system.spreadsheets import write_table

LONG_BOUTS = [(("groom", "rear")[n % 2], 10.0 + 20 * n, 16.0 + 20 * n) for n in range(8)]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    from msf.decoders.labelling import step_model

    monkeypatch.setattr(step_model, "SCHEDULE", replace(step_model.SCHEDULE, epochs=4))
    monkeypatch.setattr("msf.decoders.commands.recordings.train.write_recording_report", lambda *arguments: None)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return MomentPool(Store(toy_recordings(tmp_path_factory.mktemp("recordings"), files=14)))


@pytest.fixture(scope="module")
def long_store(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp("long"), {"day.mp4": LONG_BOUTS}, 170.0)


def overlaps(row, label):
    return any(
        name == label and row["start_s"] < end_s and row["end_s"] > start_s for name, start_s, end_s in LONG_BOUTS
    )


def test_guesses_score_and_doubts(pool):
    first, *others = pool.recordings[:6]
    slip = replace(first.bouts[2], label="groom" if first.bouts[2].label == "rear" else "rear")
    learner = RecordingLearner(pool, [replace(first, bouts=(*first.bouts[:2], slip, *first.bouts[3:])), *others])
    (unseen,) = scored_excerpts(pool.recordings[-1:], {"groom": 0, "rear": 1})
    assert SegmentScores([Agreement(unseen.truth, learner.bouts(13), 2)]).segment_f1()[0] > 0.9
    assert learner.probabilities(13).shape == (250, 2)
    assert learner.score.interval.value > 0.85 and learner.score.groups == 6 and not learner.score.is_random
    doubt = learner.doubts[0]
    assert (doubt.recording, doubt.reason) == (0, first.bouts[2].label) and abs(doubt.start_s - slip.start_s) < 0.3


def test_lone_bouts_teach_but_do_not_score(pool):
    bouts = [recording.bouts[1] for recording in pool.recordings[:4]]
    lone = [
        replace(r, bouts=(b,), scored=((b.start_s, b.end_s),)) for r, b in zip(pool.recordings, bouts, strict=False)
    ]
    learner = RecordingLearner(pool, lone)
    assert learner.score is None and 0 < learner.bouts(0).lengths_s.sum() < 18


def test_suggested_stretches_count_once_they_are_edited(pool, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("path,label\n")
    suggest(pool.store, tmp_path / "next.csv", manifest=labels, number=14)
    asked = read_csv(tmp_path / "next.csv")
    assert not any(recording.scored for recording in stored_recordings(pool.store, tmp_path / "next.csv", quiet=True))
    rows = [
        row | {"label": bout.label, "start_s": bout.start_s, "end_s": bout.end_s}
        for row in asked
        for bout in pool.recordings[pool.positions[row["path"]]].bouts
    ]
    write_table(labels, list(asked[0]), rows)
    again, tests = suggest(pool.store, manifest=labels), {row["path"] for row in asked if row["split"] == "test"}
    assert again.score.is_random and again.score.groups == len(tests) == 2
    assert not {(r["path"], str(r["start_s"])) for r in again.rows} & {(r["path"], r["start_s"]) for r in asked}
    run = train_decoder(pool.store, tmp_path / "run", manifest=labels, decoder="linear", epochs=2)
    assert {row["path"] for row in read_csv(run.path / "predictions.csv")} == tests


def test_adding_suggestions_keeps_earlier_labels(tmp_path):
    store = write_recordings(tmp_path / "store", {"day.mp4": random_bouts(30, 0)}, 120.0)
    (before,), result = stored_recordings(Store(store), quiet=True), suggest(store, number=2)
    rows = [{"path": "day.mp4", "label": b.label, "start_s": b.start_s, "end_s": b.end_s} for b in before.bouts]
    write_table(tmp_path / "labels.csv", result.columns, [*rows, *result.rows])
    (after,) = stored_recordings(Store(store), tmp_path / "labels.csv", quiet=True)
    assert len(after.bouts) == len(before.bouts) and np.allclose(after.scored, before.scored, atol=1e-3)


def test_search_finds_each_bout_once(long_store, words):
    assert sorted(round(row["start_s"] / 20) for row in search(long_store, "rearing", number=4)) == [2, 4, 6, 8]
    hits = search(long_store, like="day.mp4@0:09-17", number=4)
    assert sorted(round(row["start_s"]) for row in hits) == [9, 49, 89, 129]
    assert all(overlaps(row, "groom") for row in hits)


def test_stretches_stay_in_their_recordings():
    scores = [np.array([0, 1, 5, 5], "f4"), np.array([4, 4, 0, 0, 3], "f4")]
    hits = best_stretches(scores, 1, 3)
    assert [(hit.recording, hit.start_s, hit.end_s) for hit in hits] == [(0, 2, 4), (1, 0, 2), (1, 4, 5)]


def test_words_alone_give_a_run_that_labels_recordings(long_store, tmp_path, words):
    (tmp_path / "none.csv").write_text("path,label\n")
    how = {"describe": {"groom": "grooming", "rear": "rearing"}, "settings": QUICK}
    run = train_decoder(long_store, tmp_path / "run", manifest=tmp_path / "none.csv", **how)
    assert run.metrics["accuracy"] is None and (run.path / "report.html").exists()
    assert sum(overlaps(row, row["label"]) for row in predict(run.path, long_store).rows) == 8
    assert evaluate(run.path, long_store, tmp_path / "scores")["segment_f1"] > 0.8


def test_words_add_a_class_to_scored_recordings(tmp_path, words):
    bouts = {f"{n}.mp4": random_bouts(25, n) for n in range(5)} | {"new.mp4": [("walk", 5.0, 12.0)]}
    store = write_recordings(tmp_path / "store", bouts, 25.0)
    rows = [
        {"path": file, "label": label, "start_s": start_s, "end_s": end_s, "split": "test" if file < "1" else ""}
        for file in list(bouts)[:-1]
        for label, start_s, end_s in bouts[file]
    ]
    write_table(tmp_path / "labels.csv", list(rows[0]), rows)
    run = train_decoder(
        store, tmp_path / "run", manifest=tmp_path / "labels.csv", describe={"walk": ""}, settings=QUICK
    )
    assert run.classes == ["groom", "rear", "walk"] and run.metrics["test_recordings"] == 1
    assert [row["path"] for row in predict(run, store).rows if row["label"] == "walk"] == ["new.mp4"]


def test_random_stretches_without_a_bout_do_not_stop_training(pool, tmp_path):
    rows = [
        {"path": recording.id, "label": bout.label, "start_s": bout.start_s, "end_s": bout.end_s}
        for recording in pool.recordings[:3]
        for bout in recording.bouts
    ]
    empty = {"path": pool.recordings[5].id, "scored_from_s": 0, "scored_to_s": 0.9, "split": "test"}
    write_table(tmp_path / "labels.csv", list(rows[0] | empty), [*rows, empty])
    run = train_decoder(pool.store, tmp_path / "run", manifest=tmp_path / "labels.csv", decoder="linear", epochs=1)
    assert run.metrics["segment_f1"] is not None and "no test stretch has a bout" in run.metrics["warnings"][0]
