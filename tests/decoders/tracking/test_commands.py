"""`msf track`, from footage."""

import shutil

import av
import numpy as np
import pytest
from helpers import ffmpeg, msf, msf_here, real_data
from scenes import LIGHT, SIZE, detected, walkers, write_sequence

from msf.decoders import track
from msf.decoders.tracking.metrics import score_tracks
from msf.pipeline import MsfError, Store, export, extract_sequences, inspect
from msf.pipeline.datasets.boxes.text import read_boxes, write_boxes
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.sequences.cached import stored_sequences


def test_only_new_crops_are_computed(scenes, crops, tmp_path):
    store, scene = shutil.copytree(crops, tmp_path / "store"), shutil.copytree(scenes / "scene0", tmp_path / "moved")
    assert {facts["state"] for facts in inspect(store).sequences.values()} == {"extracted"}
    assert extract_sequences([scenes, scene], store, **LIGHT).computed == 0
    boxes = read_boxes(scene / "det/det.txt")
    exported = np.load(export(store, tmp_path / "npz")[0])
    assert exported["detections_boxes"] == pytest.approx(boxes.rows) and len(exported["detections"]) == len(boxes)
    boxes.rows[0, 2] += 3
    write_boxes(scene / "det/det.txt", boxes)
    assert extract_sequences(scene, store, **LIGHT).computed == (boxes.frames <= 10).sum()
    with pytest.raises(MsfError, match="another recipe"):
        extract_sequences(scene, store, preset="paper")

    before = track(scene, store=store).tracks
    (scene / "seqinfo.ini").write_text(f"[Sequence]\nimWidth={SIZE[0]}\nimHeight={SIZE[1]}\nframeRate=10\nseqLength=35")
    (scene / "video.mp4").unlink()
    assert track(scene, store=store).tracks.rows.tolist() == before.rows.tolist()


def test_appearance_tells_apart_people_who_meet_unseen_and_turn_back(crops, tmp_path):
    rows = [
        [frame, person, 150 + side * 3 * abs(frame - 30.5), 70, 20, 48, 1, 1, abs(frame - 30.5) > 4]
        for frame in range(1, 61)
        for person, side in ((1, -1), (2, 1))
    ]
    truth = Boxes.of(
        rows + [[frame, 3 + at, 30 + 80 * at, 140, 20, 48, 1, 1, 1] for frame in range(1, 61) for at in range(3)]
    )
    scene = write_sequence(tmp_path / "meeting", truth, detected(truth[truth.visibility > 0], missed=0))
    store = shutil.copytree(crops, tmp_path / "store")
    seeing, blind = (track(scene, store=store, settings={"appearance": flag}).scores for flag in (True, False))
    assert seeing["IDF1"] > blind["IDF1"] + 0.05


def test_the_cameras_motion_is_measured_in_videos_and_in_folders_of_frames(tmp_path):
    shifts, truth = np.random.default_rng(0).integers(-4, 5, 14).cumsum(), walkers(14)
    scene = write_sequence(tmp_path / "video", truth, detected(truth), shifts=shifts)
    (folder := shutil.copytree(scene, tmp_path / "frames", ignore=shutil.ignore_patterns("*.mp4")) / "IMG1").mkdir()
    ffmpeg("-i", scene / "video.mp4", folder / "%06d.png")
    extract_sequences(tmp_path, tmp_path / "store", **LIGHT)
    stored = stored_sequences(Store(tmp_path / "store"))
    assert list(stored) == ["frames", "video"]
    for cached in stored.values():
        assert cached.camera()[1:, 2] == pytest.approx(np.diff(shifts), abs=0.6)


def test_a_video_with_detections_gives_text_and_a_video(scenes, crops, tmp_path):
    scene, out = scenes / "scene1", tmp_path / "out.txt"
    (det := tmp_path / "det.txt").write_text(
        (scene / "det/det.txt").read_text() + "2,-1,-9,-9,20,20,1\n3,-1,900,900,5,5,1\n"
    )
    words = ("track", "run", scene / "video.mp4", "--detections", det, "-o", out)
    msf(*words, "--store", shutil.copytree(crops, tmp_path / "store"), "--video", tmp_path / "out.mp4")
    assert {len(line.split(",")) for line in out.read_text().splitlines()} == {10}
    truth = read_boxes(scene / "gt/gt.txt", is_truth=True)
    assert score_tracks(read_boxes(out, is_truth=True), truth).summary()["IDF1"] > 0.95
    with av.open(str(tmp_path / "out.mp4")) as video:
        assert len(list(video.decode())) == 35
    assert "--overwrite" in msf_here(*words, status=1).stderr
    det.write_text("1,-1,1,1,9,9,1\n36,-1,1,1,9,9,1\n")
    assert "row 2: frame 36 is past the end" in msf_here(*words, "--overwrite", status=1).stderr
    det.write_text("")
    assert not len(track(scene / "video.mp4", detections=det, store=tmp_path / "store").tracks)


def test_the_detector_finds_the_people_in_a_video(tmp_path):
    scene = real_data("mot") / "TUD-Campus"
    video = ffmpeg("-i", scene / "video.mp4", "-frames:v", 2, tmp_path / "campus.mp4")
    result = track(video, tmp_path / "out.txt", settings={"appearance": False, "camera": False, "shortest_s": 0})
    truth = read_boxes(scene / "gt/gt.txt", is_truth=True)
    assert score_tracks(result.tracks, truth[truth.frames <= 2]).summary()["IDF1"] > 0.6
    assert len(read_boxes(tmp_path / "out.det.txt")) >= len(result.tracks)


@pytest.mark.parametrize(
    "options",
    [
        {"output": "scene/gt/gt.txt"},
        {"output": "scene/det/det.txt", "detections": "copy.txt"},
        {"output": "scene/seqinfo.ini"},
        {"output": "link.txt"},
        {"output": "copy.txt", "detections": "copy.txt"},
        {"output": "labels/video_1.txt", "detections": "labels"},
        {"output": "store/kept.json", "store": "store"},
        {"video": "scene/video.mp4"},
    ],
)
def test_no_output_replaces_an_input(scenes, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    scene = shutil.copytree(scenes / "scene0", tmp_path / "scene")
    for name in ("scene/seqinfo.ini", "copy.txt", "labels/video_1.txt", "store/kept.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n")
    (tmp_path / "link.txt").symlink_to(scene / "gt/gt.txt")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    with pytest.raises(MsfError, match="would destroy the input"):
        track("scene", **options, overwrite=True)
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def test_a_drawn_video_does_not_become_the_footage(scenes, tmp_path):
    scene = shutil.copytree(scenes / "scene0", tmp_path / "scene", ignore=shutil.ignore_patterns("*.mp4"))
    with pytest.raises(MsfError, match="taken for the sequence's footage"):
        track(scene, video=scene / "tracks.mp4")


def test_footage_without_detections_is_not_extracted_and_sparse_ones_are_tracked(tmp_path):
    truth = walkers(260, people=3)
    shown = truth[(truth.frames > 210) | (truth.frames <= 50)]
    scene = write_sequence(tmp_path / "scene", shown, detected(shown[shown.frames % 4 == 1], missed=0))
    extract_sequences(scene, tmp_path / "store", **LIGHT)
    (cached,) = stored_sequences(Store(tmp_path / "store")).values()
    assert len(cached.keys("camera")) == 10 and cached.camera().shape == (260, 4)
    result = track(scene, store=tmp_path / "store")
    assert len(set(result.tracks.ids)) == 6 and result.scores["MOTA"] > 0.85
