"""Training on individuals, and a label for each."""

import json

import av
import pytest
from helpers import SMALL, read_csv
from individuals import write_manifest, write_scene
from toy_recordings import QUICK

from msf.decoders import evaluate, predict, train_decoder
from msf.decoders.data.examples import Examples
from msf.decoders.segmentation.plan import RecordingPlan
from msf.decoders.splits.groups import find_groups
from msf.pipeline import MsfError, Store, extract
from msf.pipeline.recordings.stored import stored_recordings

pytestmark = pytest.mark.usefixtures("no_reports")
FLOW = {**SMALL, "streams": "flow_x", "size": 64}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("individuals")
    write_manifest(folder / "train.csv", write_scene(folder, "old", seconds=24))
    write_manifest(folder / "test.csv", write_scene(folder, "new", seconds=12, seen={7: [(0, 4), (8, 12)]}, seed=1))
    return folder


def shares(output):
    return {(row["track"], row["label"]): float(row["share"]) for row in read_csv(output.with_suffix(".summary.csv"))}


def test_a_run_on_clips_labels_each_track(data, tmp_path):
    extract(data / "train.csv", tmp_path / "store", **FLOW)
    store = Store(tmp_path / "store")
    assert len(store.clips) == 24 and not find_groups(Examples.of(store, store.clips)).known.any()
    run = train_decoder(store.path, tmp_path / "run", decoder="ridge", refit=True)
    rows, truth = predict(run, data / "test.csv", tmp_path / "clips.csv").rows, read_csv(data / "test.csv")
    assert [(row["track"], row["label"]) for row in rows] == [(row["track"], row["label"]) for row in truth]
    assert extract(tmp_path / "clips.csv", tmp_path / "again", **FLOW).clips == len(truth)

    options = {"tracks": data / "new.txt", "window": 1, "stride": 0.5}
    predict(run, data / "new.mp4", out := tmp_path / "out.csv", video=tmp_path / "out.mp4", bins=4, **options)
    assert not [row for row in read_csv(out) if row["track"] == "7" and 4.2 < float(row["end_s"]) < 8]
    assert shares(out) == pytest.approx({(t, label): 0.5 for t in "37" for label in ("walk", "stand")}, abs=0.15)
    assert {row["bin_start_s"] for row in read_csv(tmp_path / "out.bins.csv") if row["track"] == "7"} == {"0.0", "8.0"}
    assert "track 7: walk" in (tmp_path / "out.srt").read_text()
    with av.open(tmp_path / "out.mp4") as drawn:
        assert drawn.streams.video[0].frames == 120
    with pytest.raises(MsfError, match="input"):
        predict(run, data / "new.mp4", data / "new.txt", overwrite=True, **options)
    with pytest.raises(MsfError, match="one video"):
        predict(run, [data / "new.mp4", data / "old.mp4"], **options)
    write_manifest(
        data / "named.csv",
        [row + ",b\n" for row in (data / "test.csv").read_text().splitlines()[1:]],
        "path,tracks,track,start_s,end_s,label,group",
    )
    (tmp_path / "list.txt").write_text("new.mp4\n")
    scores = evaluate(
        run, data / "named.csv", tmp_path / "e", timeline=True, window=1, stride=0.5, test_list=tmp_path / "list.txt"
    )
    assert (scores["recordings"], scores["labelled_s"]) == (2, pytest.approx(20, abs=0.1)) and scores["accuracy"] > 0.8


def test_a_run_on_recordings_labels_each_track(data, tmp_path, monkeypatch):
    monkeypatch.setattr("msf.decoders.commands.recordings.train.write_recording_report", lambda *arguments: None)
    extract(data / "train.csv", tmp_path / "store", recordings=True, rate=5, **FLOW)
    plan = RecordingPlan.of(stored_recordings(Store(tmp_path / "store")))
    blocks = {(e.truth.start_s, e.truth.end_s, group) for e, group in zip(plan.excerpts, plan.groups, strict=True)}
    assert len(plan.excerpts) == 2 * len(blocks) == 2 * len(set(plan.groups))  # both are cut at the same times
    run = train_decoder(tmp_path / "store", tmp_path / "run", decoder="linear", settings=QUICK)
    predict(run, data / "new.mp4", out := tmp_path / "out.csv", tracks=data / "new.txt", annotations="boris,elan")
    assert shares(out) == pytest.approx({(t, label): 0.5 for t in "37" for label in ("walk", "stand")}, abs=0.15)
    assert {row["track"]: row["recording_s"] for row in read_csv(tmp_path / "out.summary.csv")} == {
        "3": "12.0",
        "7": "8.0",
    }
    after_a_gap = [row for row in read_csv(tmp_path / "out.transitions.csv") if row["track"] == "7"]
    assert sum(int(row["count"]) for row in after_a_gap) == sum(row["track"] == "7" for row in read_csv(out)) - 2
    (observation,) = json.loads((tmp_path / "out.boris").read_text())["observations"].values()
    assert {event[1] for event in observation["events"]} == {"track 3", "track 7"}
    assert len(list((tmp_path / "out.elan").iterdir())) == 2
