"""Training, using and comparing learned gates."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import read_csv
from scenes import LIGHT, SIZE
from stand_in import waits_in_steps

from msf.decoders import ablate_gates, track, train_gate
from msf.decoders.members import Members
from msf.decoders.tracking.frames import FrameDetections
from msf.decoders.tracking.gates.cue import LearnedCue
from msf.decoders.tracking.gates.episodes import TruthTable
from msf.decoders.tracking.gates.fit import GateSplit
from msf.decoders.tracking.gates.model import CELLS, GateConfig, TrackGate
from msf.decoders.tracking.gates.run import load_gate
from msf.decoders.tracking.gates.trials import folds_of
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline import MsfError, Store, extract_sequences
from msf.pipeline.datasets.boxes.text import read_boxes, write_boxes
from msf.pipeline.media.boxes import Boxes, centred
from msf.pipeline.sequences.cached import stored_sequences

QUICK = {"state": 64, "epochs": 2, "batches": 25, "n_max": 10, "learning_rate": 0.005}


def test_episodes_end_in_their_own_box_and_in_others_of_that_frame(crops):
    truth_table = TruthTable(list(stored_sequences(Store(crops)).values()), with_crops=False)
    split = GateSplit.of(truth_table, [2])
    people = [set(truth_table.identities(part)) for part in (split.train, split.val, split.test)]
    assert sum(map(len, people)) == len(set.union(*people)) == 18
    assert people[2] == set(truth_table.identity[truth_table.sequence == 2])
    episodes = truth_table.draw(split.train, 200, 20, 0.5, np.random.default_rng(0))
    right, rivals = episodes.candidates[0], episodes.candidates[1:]
    assert (truth_table.identity[episodes.past] == truth_table.identity[right])[episodes.shown].all()
    assert episodes.shown.any(0).all() and 0.2 < episodes.shown.mean() < 0.5
    assert (truth_table.identity[rivals] != truth_table.identity[right]).all()
    assert (truth_table.frame[rivals] == truth_table.frame[right]).all()
    assert set(truth_table.identity[rivals].ravel()) <= people[0]


@pytest.mark.parametrize("cell", CELLS)
def test_a_gate_scores_frame_by_frame_as_it_does_a_whole_episode(cell):
    gate = TrackGate(Members([0]), GateConfig.of("joint", cell=cell, state=32), 6).requires_grad_(False)
    random, one = np.random.default_rng(0), np.array([0])
    boxes, features = random.uniform(20, 90, (5, 1, 4)), random.standard_normal((5, 1, 6), np.float32)
    cue, state = LearnedCue(gate, 1, SIZE, TrackerSettings()), np.empty((0, 0))
    for at in range(5):
        state = cue.advance(state, frame := FrameDetections(at, 0, boxes[at], np.ones(1), features[at], np.zeros(4)))
        if at in (0, 1, 3):
            state = cue.extend(state, one, one) if at else cue.start(frame, one)
    shares = centred(boxes) / (SIZE * 2)
    inputs = {"appearance": features, "motion": np.dstack([shares, shares[[0, 0, 1, 1, 3]]])}
    x = {name: gate.embed(name, torch.from_numpy(values).float()[None]) for name, values in inputs.items()}
    past = {
        "appearance": x["appearance"][:, [0, 1, 3]],
        "motion": x["motion"][:, :4] * torch.tensor([1, 1, 0, 1]).view(4, 1, 1),
    }
    states = {
        name: gate.branches[name].remember(steps, torch.tensor([[steps.shape[1]]])) for name, steps in past.items()
    }
    logits = gate.logits(states, {name: steps[:, 4] for name, steps in x.items()})[-1][0, 0]
    assert cue.scores(state, one, one)[0] == pytest.approx(float(logits[1] - logits[0]), abs=1e-5)


def test_a_training_step_never_waits_for_the_gpu(crops, tmp_path, monkeypatch):
    monkeypatch.setattr("msf.decoders.tracking.gates.fit.HELD_OUT_BATCHES", 1)
    monkeypatch.setattr("msf.decoders.tracking.gates.fit.HELD_OUT_N_MAX", 3)
    monkeypatch.setattr("msf.decoders.commands.train_gate.write_gate_report", lambda *_: None)
    settings = QUICK | {"epochs": 1, "batches": 3, "n_max": 4}
    _, waits = waits_in_steps(
        monkeypatch, lambda: train_gate(crops, tmp_path, cue="joint", settings=settings, device="cuda")
    )
    assert not waits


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
    with pytest.raises(MsfError, match="results of other data"):
        ablate_gates(crops, tmp_path, sequences="scene0,scene1", **options)
    assert read_csv(tmp_path / "results.csv") == rows


def test_the_ablation_takes_no_folder_of_the_users(crops, tmp_path):
    (tmp_path / "gates").mkdir()
    (tmp_path / "gates/north.txt").touch()
    with pytest.raises(MsfError, match="--overwrite"):
        ablate_gates(crops, tmp_path)
    for command in (ablate_gates, train_gate):
        with pytest.raises(MsfError, match="would destroy the input"):
            command(crops, crops, overwrite=True)


def test_a_failing_report_loses_no_gate(crops, tmp_path, monkeypatch):
    options = {"cue": "motion", "settings": QUICK | {"epochs": 1, "batches": 2}}
    with monkeypatch.context() as patch:
        patch.setattr("msf.decoders.commands.train_gate.write_gate_report", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train_gate(crops, tmp_path, **options)
    temperature = load_gate(tmp_path).temperature
    run = train_gate(crops, tmp_path, **options)
    assert run.temperature == temperature
    assert "rests on 3 true tracks" in run.metrics["warnings"][0]
    assert "rests on 3 true tracks" in (tmp_path / "report.html").read_text()


def test_sequences_that_are_linked_through_a_third_share_a_fold():
    def sequence(footage, left):
        return SimpleNamespace(fingerprint=footage, boxes=lambda _: Boxes.of([[1, 1, left, 0, 5, 5]]))

    assert folds_of([sequence("a", 0), sequence(None, 1), sequence("a", 1), sequence(None, 2)]) == [0, 0, 0, 1]


def test_one_video_with_two_detectors_is_one_fold(scenes, crops, tmp_path):
    store, twin = shutil.copytree(crops, tmp_path / "store"), shutil.copytree(scenes / "scene1", tmp_path / "twin")
    write_boxes(twin / "det/det.txt", read_boxes(twin / "det/det.txt")[:-1])
    extract_sequences(twin, store, **LIGHT)
    stored = stored_sequences(Store(store))
    folds = dict(zip(stored, folds_of(list(stored.values())), strict=True))
    assert folds["twin"] == folds["scene1"] and len(set(folds.values())) == 3
