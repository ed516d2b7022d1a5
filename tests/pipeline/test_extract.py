"""`extract`, `inspect` and `export`."""

import json
import os
import shutil
import signal
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest
from helpers import (
    SMALL,
    SMALL_ARGS,
    assert_same_features,
    features_of,
    make_clip,
    msf,
    msf_here,
    toy_clips,
    wait_for,
    write_store,
)

from msf.decoders import StoreDataset
from msf.pipeline import MsfError, Store, export, extract
from msf.pipeline.reader import process as readers


def labels(store):
    return {clip.id: clip.clip.labels for clip in Store(store).clips}


def test_a_rerun_does_only_what_is_new(few, tmp_path):
    store = tmp_path / "store"
    assert extract(few, store, streams="rgb", **SMALL).computed == 4
    (shard,) = store.glob("streams/rgb/*.h5")
    assert extract(few, store, **SMALL).computed == 4
    assert list(store.glob("streams/rgb/*.h5")) == [shard]
    assert extract(few, store, **SMALL).computed == 0

    (few / "disc_up" / "disc_up_00.mp4").rename(few / "disc_left" / "relabelled.mp4")
    (few / "disc_left" / "disc_left_00.mp4").unlink()
    moved = few.rename(tmp_path / "moved")
    store = store.rename(tmp_path / "moved-store")
    assert extract(moved, store, **SMALL).computed == 0
    assert sorted(labels(store)) == ["disc_left/disc_left_01.mp4", "disc_left/relabelled.mp4", "disc_up/disc_up_01.mp4"]

    make_clip(moved / "disc_left" / "relabelled.mp4", seed=99)
    assert extract(moved, store, **SMALL).computed == 1


def test_a_second_source_adds_to_the_store(few, tmp_path):
    make_clip(tmp_path / "more" / "disc_left" / "disc_left_00.mp4", seed=5)
    for source in (few, tmp_path / "more"):
        extract(source, tmp_path / "store", **SMALL)
    assert len(labels(tmp_path / "store")) == 5


def test_a_manifests_correction_outlasts_a_rerun_on_the_folder(few, tmp_path, capsys):
    def label_after(source):
        extract(source, tmp_path / "store", **SMALL)
        return next(clip.clip.labels for clip in Store(tmp_path / "store").clips if clip.path.name == path.name)

    path = min(few.glob("disc_up/*"))
    (tmp_path / "fix.csv").write_text(f"path,label\n{path},fixed\n")
    assert [label_after(source) for source in (few, tmp_path / "fix.csv", few)] == [
        ("disc_up",),
        ("fixed",),
        ("fixed",),
    ]
    assert "fix.csv has relabelled 1 clip since" in capsys.readouterr().err
    (few / "moved").mkdir()
    path.rename(few / "moved" / path.name)
    assert label_after(few) == ("moved",)


def test_unreadable_files_are_listed_and_the_rest_is_usable(few, tmp_path):
    (few / "disc_up" / "junk.mp4").write_bytes(b"not a video")
    (few / "disc_up" / "empty.mp4").touch()
    (few / "disc_up" / "gone.mp4").symlink_to("nowhere")
    os.mkfifo(few / "disc_up" / "pipe.mp4")
    command = ("extract", few, "-o", tmp_path / "store", *SMALL_ARGS)
    assert "junk.mp4: Invalid data" in msf(*command, status=3).stderr
    summary = json.loads(msf("inspect", tmp_path / "store", "--json").stdout)
    assert (summary["clips"], summary["pending"], summary["partial"]) == (4, 0, [])
    assert {fault["path"]: fault["reason"][:12] for fault in summary["failed"]} == {
        "disc_up/junk.mp4": "Invalid data", "disc_up/empty.mp4": "the file is ",
        "disc_up/gone.mp4": "No such file", "disc_up/pipe.mp4": "not a regula",
    }  # fmt: skip
    msf_here(*command, "--max-failed", 0.5)


@pytest.mark.parametrize(("number", "reason"), [(signal.SIGSTOP, "hung"), (signal.SIGSEGV, "crashed")])
def test_a_decoder_that_hangs_or_crashes_costs_one_file(tmp_path, number, reason):
    clip = make_clip(tmp_path / "clip.mp4")
    readers.stop_readers()
    assert "rgb" in features_of(clip)
    (reader,) = (child for child in psutil.Process().children() if "msf.pipeline.reader.program" in child.cmdline())
    reader.suspend()
    threading.Timer(0.2, lambda: (reader.send_signal(number), number == signal.SIGSEGV and reader.resume())).start()
    assert reason in features_of(clip, timeout_s=1)
    wait_for(lambda: not reader.is_running())
    assert "rgb" in features_of(clip)


def test_segments_of_one_file(few, tmp_path):
    rows = [f"disc_up/disc_up_00.mp4,x,{start},{end}" for start, end in ((0, 0.6), (0.6, 1.2), (5, 6))]
    (few / "manifest.csv").write_text("\n".join(["path,label,start_s,end_s", *rows]))
    result = extract(few, tmp_path / "store", **SMALL)
    assert result.clips == 2
    assert "the file ends at 1.20 s" in result.failed[0].reason
    store = Store(tmp_path / "store")
    assert 0.6 <= store.index("flow_x").read(store.clips[1].key).times_s.min() < 0.7
    assert StoreDataset(store.path).groups == [0, 0]


def test_export_and_import_round_trip(store, tmp_path):
    assert len(export(store, tmp_path / "out")) == 48
    with np.load(tmp_path / "out" / "disc_up" / "disc_up_03.mp4.npz") as arrays:
        assert {name: arrays[name].shape for name in arrays} == {
            "rgb": (1, 512),
            "flow_x": (4, 768),
            "flow_y": (4, 768),
        }
    with pytest.raises(MsfError, match="--overwrite"):
        export(store, tmp_path / "out")
    extract(tmp_path / "out", tmp_path / "again")
    assert_same_features(tmp_path / "again", store)
    assert labels(tmp_path / "again") == labels(store)


def test_export_stays_inside_its_folder(tmp_path):
    clip, arrays = next(toy_clips())
    write_store(tmp_path / "store", [(replace(clip, file="../escape.mp4"), arrays)])
    with pytest.raises(MsfError, match="outside"):
        export(tmp_path / "store", tmp_path / "out")


def test_video_features_files_join_the_clips_of_a_store(few, tmp_path):
    extract(few, tmp_path / "store", **SMALL)
    (tmp_path / "npy").mkdir()
    for name, values in (
        ("disc_up_00", np.ones((3, 5))),
        ("disc_up_01", np.full((3, 5), np.nan)),
        ("disc_left_00", np.array([{}])),
    ):
        np.save(tmp_path / "npy" / f"{name}_resnet.npy", values)
        np.save(tmp_path / "npy" / f"{name}_timestamps_ms.npy", [0, 400, 800])
        np.save(tmp_path / "npy" / f"{name}_fps.npy", 25)
    result = extract(tmp_path / "npy", tmp_path / "store", streams="mine")
    assert (result.clips, len(result.failed)) == (1, 2)
    items = {item["id"]: item for item in StoreDataset(tmp_path / "store")}
    assert items["disc_up/disc_up_00.mp4"]["mine"].shape == (3, 5)
    assert items["disc_left/disc_left_01.mp4"]["mine"].shape == (0, 5)
    assert items["disc_up/disc_up_00.mp4"]["label"] == 1


def test_mistakes_get_one_line(videos, store, tmp_path):
    (tmp_path / "empty").mkdir()
    newer = shutil.copytree(store, tmp_path / "newer")
    (newer / "store.json").write_text('{"format_version": 99}')
    out = ("-o", tmp_path / "out")
    for words, status, cause in [
        (("extract", tmp_path / "empty", *out), 1, "holds no"),
        (("extract", videos, *out, "--streams", "flowx"), 2, 'Did you mean "flow_'),
        (("extract", videos, *out, "--shard", "5/4"), 2, "I from 1 to N"),
        (("extract", videos, *out, "--device", "cuda:99"), 1, "CUDA GPU"),
        (("extract", videos, "-o", store, "--preset", "default"), 1, "another recipe"),
        (("extract", videos, "-o", videos), 1, "is not a store"),
        (("inspect", tmp_path / "none"), 1, "no store at"),
        (("inspect", newer), 1, "format version 99"),
        (("predict", tmp_path / "none", videos, *out), 1, "no finished run"),
    ]:
        (line,) = msf_here(*words, status=status).stderr.splitlines()
        assert cause in line
    assert not (tmp_path / "out").exists()
