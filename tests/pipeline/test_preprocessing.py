"""The same picture gives the same features, and what was stored or trained keeps the preprocessing that it had."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from helpers import ROOT, SMALL, cosine, features_of, ffmpeg, make_clip, real_data
from scipy.io import wavfile

from msf.decoders import predict, track
from msf.pipeline import MsfError, Store, extract, extract_sequences
from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import PRESETS
from msf.pipeline.reader.decode import open_footage
from msf.pipeline.reader.protocol import FileJob

CLIP = {"backbone": None, "size": None, "sampling": "first", "steps": 3}
FIRST_RGB = replace(PRESETS["fast"]["rgb"], version=1)


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests/released/c0e923b", tmp_path / "released")


def versions(store):
    return {name: recipe.version for name, recipe in Store(store).recipes.items()}


@pytest.mark.parametrize("name", ["input_3sec.mp4", "input_3sec_rotation_90deg.mp4", "sampleMKV.mkv"])
def test_a_video_gives_the_features_of_its_exported_frames_and_of_an_upright_copy(name, tmp_path):
    path = real_data("odd-videos") / name
    (tmp_path / "frames").mkdir()
    ffmpeg("-i", path, "-frames:v", 3, "-fps_mode", "passthrough", tmp_path / "frames/%d.png")
    ffmpeg("-i", path, "-frames:v", 3, "-fps_mode", "passthrough", "-an", "-c:v", "ffv1", tmp_path / "upright.mkv")
    ours = features_of(path, ["rgb"], **CLIP)["rgb"].values
    for copy in ("frames", "upright.mkv"):
        assert cosine(ours, features_of(tmp_path / copy, ["rgb"], **CLIP)["rgb"].values) > 0.985


def test_version_1_reads_the_top_byte_of_a_stacks_first_page(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", values := np.arange(5 * 8 * 8, dtype=np.uint16).reshape(5, 8, 8) * 12)
    footage = open_footage(path, [FIRST_RGB])
    assert len(footage.times_s) == 1
    assert np.array_equal(next(footage.pictures([0])).rgb(8, 8)[..., 0], values[0] >> 8)


def test_a_released_store_keeps_its_version_for_new_clips_and_views(released, tmp_path):
    store, before = released / "store", Store(released / "store")
    twin = ffmpeg("-i", released / "videos" / before.clips[0].clip.file, "-c", "copy", tmp_path / "twin.mkv")
    assert extract(twin, store, views="mirror", overwrite=True, **SMALL).computed == 1
    assert set(versions(store).values()) == {1} and "rgb.mirror" in versions(store)
    key = next(clip.key for clip in Store(store).clips if "twin" in clip.id)
    stored, added = (Store(store).index("flow_x").read(each).values for each in (before.clips[0].key, key))
    assert cosine(stored, added) > 0.995


def test_new_and_replaced_streams_get_the_newest_version(released):
    extract(released / "videos", released / "store", streams="rgb", overwrite=True, **SMALL | {"size": 64})
    assert versions(released / "store") == {"rgb": PREPROCESSING_VERSION, "flow_x": 1, "flow_y": 1}


def test_a_released_run_can_read_a_new_store(released, tmp_path):
    extract(released / "sounds", tmp_path / "newest")
    with pytest.raises(MsfError, match="version 2, not 1, which `msf extract --preprocessing 1` gives"):
        predict(released / "sound-run", tmp_path / "newest")
    extract(released / "sounds", tmp_path / "first", preprocessing=1)
    new, old = (predict(released / "sound-run", store).rows for store in (tmp_path / "first", released / "sound-store"))
    assert [row["confidence"] for row in new] == pytest.approx([row["confidence"] for row in old], abs=1e-3)


def test_one_job_serves_both_versions(tmp_path):
    clip, old, new = (
        make_clip(tmp_path / "a.mp4"),
        replace(PRESETS["fast"]["flow_x"], version=1),
        PRESETS["fast"]["flow_y"],
    )
    jobs = tuple(FileJob(clip, (Segment(),), recipes) for recipes in ((old, new), (old,), (new,)))
    (both,), (only_old,), (only_new,) = encode_task(WorkerTask(jobs, "cpu", 60))
    for name, alone in (only_old | only_new).items():
        assert np.array_equal(both[name].values, alone.values)


def test_a_released_run_still_averages_the_channels(released, tmp_path):
    samples = np.sin(np.arange(8000), dtype=np.float32)
    wavfile.write(tmp_path / "opposed.wav", 8000, np.column_stack([samples, -samples]))
    wavfile.write(tmp_path / "silent.wav", 8000, 0 * samples)
    opposed, silent = predict(released / "sound-run", [tmp_path / "opposed.wav", tmp_path / "silent.wav"]).rows
    assert (opposed["label"], opposed["confidence"]) == (silent["label"], silent["confidence"])


def test_a_version_from_the_future_is_refused(released):
    for recipe in (released / "store").glob("streams/*/recipe.json"):
        recipe.write_text(recipe.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(MsfError, match="made by a newer msf"):
        extract(make_clip(released / "new.mp4"), released / "store", **SMALL)


def test_a_released_gate_tracks_from_a_new_store(released):
    extract_sequences(released / "scene", released / "new", backbone=SMALL["backbone"])
    track(released / "scene", released / "now.txt", store=released / "new", gate=released / "gate")
    now, before = (np.loadtxt(released / name, delimiter=",") for name in ("now.txt", "tracks.txt"))
    assert now[:, :6] == pytest.approx(before[:, :6], abs=0.5)
