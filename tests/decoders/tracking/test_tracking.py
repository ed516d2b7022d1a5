"""`msf track`, from footage."""

import shutil

import av
import numpy as np
import pytest
import torch
from helpers import ffmpeg, msf, read_csv, real_data
from scenes import SIZE, detected, walkers, write_sequence

from msf.decoders import ablate_gates, track, train_gate
from msf.decoders.commands.ablate_gates import folds_of
from msf.decoders.members import Members
from msf.decoders.tracking.frames import Frame
from msf.decoders.tracking.gates.cue import LearnedCue
from msf.decoders.tracking.gates.episodes import Material
from msf.decoders.tracking.gates.fit import Sides
from msf.decoders.tracking.gates.model import CELLS, Gate, GateConfig
from msf.decoders.tracking.metrics import score_tracks
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline import MsfError, Store, export, extract_sequences, inspect
from msf.pipeline.media.boxes import Boxes, centred
from msf.pipeline.sequences.cached import stored_sequences
from msf.pipeline.sequences.text import read_boxes, write_boxes

LIGHT = {"backbone": "resnet18.a1_in1k", "device": "cpu"}
QUICK = {"state": 64, "epochs": 2, "batches": 25, "n_max": 10, "learning_rate": 0.005}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for seed in range(3):
        truth = walkers(35, people=6, seed=seed)
        write_sequence(folder / f"scene{seed}", truth, detected(truth, seed=seed), seed=seed)
    return folder


@pytest.fixture(scope="module")
def crops(scenes, tmp_path_factory):
    extract_sequences(scenes, path := tmp_path_factory.mktemp("crops"), **LIGHT)
    return path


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
    assert "--overwrite" in msf(*words, status=1).stderr
    det.write_text("1,-1,1,1,9,9,1\n36,-1,1,1,9,9,1\n")
    assert "row 2: frame 36 is past the end" in msf(*words, "--overwrite", status=1).stderr
    det.write_text("")
    assert not len(track(scene / "video.mp4", detections=det, store=tmp_path / "store").tracks)


def test_the_detector_finds_the_people_in_a_video(tmp_path):
    scene = real_data("mot") / "TUD-Campus"
    video = ffmpeg("-i", scene / "video.mp4", "-frames:v", 2, tmp_path / "campus.mp4")
    result = track(video, tmp_path / "out.txt", settings={"appearance": False, "camera": False, "shortest_s": 0})
    truth = read_boxes(scene / "gt/gt.txt", is_truth=True)
    assert score_tracks(result.tracks, truth[truth.frames <= 2]).summary()["IDF1"] > 0.6
    assert len(read_boxes(tmp_path / "out.det.txt")) >= len(result.tracks)


def test_episodes_end_in_their_own_box_and_in_others_of_that_frame(crops):
    material = Material(list(stored_sequences(Store(crops)).values()), with_crops=False)
    sides = Sides.of(material, [2])
    people = [set(material.people(side)) for side in (sides.train, sides.val, sides.test)]
    assert sum(map(len, people)) == len(set.union(*people)) == 18
    assert people[2] == set(material.identity[material.sequence == 2])
    episodes = material.draw(sides.train, 200, 20, 0.5, np.random.default_rng(0))
    own, rivals = episodes.candidates[0], episodes.candidates[1:]
    assert (material.identity[episodes.past] == material.identity[own])[episodes.shown].all()
    assert episodes.shown.any(0).all() and 0.2 < episodes.shown.mean() < 0.5
    assert (material.identity[rivals] != material.identity[own]).all()
    assert (material.frame[rivals] == material.frame[own]).all()
    assert set(material.identity[rivals].ravel()) <= people[0]


@pytest.mark.parametrize("cell", CELLS)
def test_a_gate_scores_frame_by_frame_as_it_does_a_whole_episode(cell):
    gate = Gate(Members([0]), GateConfig.of("joint", cell=cell, state=32), 6).requires_grad_(False)
    random, one = np.random.default_rng(0), np.array([0])
    boxes, features = random.uniform(20, 90, (5, 1, 4)), random.standard_normal((5, 1, 6), np.float32)
    cue, state = LearnedCue(gate, 1, SIZE, TrackerSettings()), np.empty((0, 0))
    for at in range(5):
        state = cue.advance(state, frame := Frame(at, 0, boxes[at], np.ones(1), features[at], np.zeros(4)))
        if at in (0, 1, 3):
            state = cue.extend(state, one, one) if at else cue.start(frame, one)
    shares = centred(boxes) / (SIZE * 2)
    inputs = {"appearance": features, "motion": np.dstack([shares, shares[[0, 0, 1, 1, 3]]])}
    x = {name: gate.embed(name, torch.from_numpy(values).float()[None]) for name, values in inputs.items()}
    past = {
        "appearance": x["appearance"][:, [0, 1, 3]],
        "motion": x["motion"][:, :4] * torch.tensor([1, 1, 0, 1]).view(4, 1, 1),
    }
    states = {name: gate.branches[name].remember(own, torch.tensor([[own.shape[1]]])) for name, own in past.items()}
    logits = gate.logits(states, {name: own[:, 4] for name, own in x.items()})[-1][0, 0]
    assert cue.scores(state, one, one)[0] == pytest.approx(float(logits[1] - logits[0]), abs=1e-5)


@pytest.mark.parametrize("cue", ["appearance", "motion", "joint"])
def test_a_trained_gate_tracks_a_sequence_that_it_never_saw(scenes, crops, tmp_path, cue):
    run = train_gate(crops, tmp_path, cue=cue, sequences="scene0,scene1", settings=QUICK, device="cpu")
    assert run.metrics["losses"][-1] < run.metrics["losses"][0]
    assert track(scenes / "scene2", store=crops, gate=tmp_path).scores["IDF1"] > 0.7
    assert track(scenes / "scene0", store=crops, gate=tmp_path).scores is None
    with pytest.raises(MsfError, match="other settings"):
        train_gate(crops, tmp_path, cue=cue, settings=QUICK)


def test_the_ablation_scores_every_sequence_and_resumes(scenes, crops, tmp_path):
    options = {"cue": "appearance", "tables": "cell", "seed": 0, "settings": QUICK, "device": "cpu", "workers": 1}
    assert ablate_gates(crops, tmp_path, **options).trained == 5
    rows = read_csv(tmp_path / "results.csv")
    assert {row["model"] for row in rows} == {*CELLS, "least squares", "motion alone"}
    assert [(row["sequence"], row["fold"]) for row in rows] == [(f"scene{at}", str(at)) for at in range(3)] * 5
    assert "The bilinear gate" in (tmp_path / "report.html").read_text()
    assert ablate_gates(crops, tmp_path, **options).trained == 0
    with pytest.raises(MsfError, match="two or more"):
        ablate_gates(crops, tmp_path, sequences="scene0")


def test_one_video_with_two_detectors_is_one_fold(scenes, crops, tmp_path):
    store, twin = shutil.copytree(crops, tmp_path / "store"), shutil.copytree(scenes / "scene1", tmp_path / "twin")
    write_boxes(twin / "det/det.txt", read_boxes(twin / "det/det.txt")[:-1])
    extract_sequences(twin, store, **LIGHT)
    stored = stored_sequences(Store(store))
    folds = dict(zip(stored, folds_of(list(stored.values())), strict=True))
    assert folds["twin"] == folds["scene1"] and len(set(folds.values())) == 3
