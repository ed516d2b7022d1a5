"""The model that is handed over, and what is said about it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import read_csv, toy_clips, write_store

from msf.decoders import ablate, load_run, predict, train_decoder
from msf.decoders.catalogue import DECODERS, Entry
from msf.decoders.decoder import Output
from msf.decoders.models.ridge import Weighting, _LeaveGroupOut
from msf.decoders.selection.calibration import calibrate
from msf.decoders.selection.evidence import improve, is_clearly_lower
from msf.decoders.selection.relevance import relevances
from msf.decoders.task import SingleLabel
from msf.pipeline import MsfError

pytestmark = pytest.mark.usefixtures("no_reports")
QUICK = {"epochs": 2, "settings": {"embed": 8, "hidden": 8}}


def test_equal_options_are_seldom_told_apart_and_a_tie_keeps_the_default():
    random = np.random.default_rng(0)
    for groups in (4, 10, 50):
        assert np.mean([is_clearly_lower(*random.normal(1, 0.5, (2, groups))) for _ in range(1000)]) < 0.04
    losses = {"default": np.ones(8), "tie": np.ones(8), "lucky": np.r_[0, 0, np.full(6, 1.1)], "good": np.full(8, 0.5)}
    assert improve("default", lambda _: ["tie", "lucky"], losses.get) == "default"
    assert improve("default", lambda _: losses, losses.get) == "good"


def test_the_closed_form_equals_refitting_without_each_group():
    torch.manual_seed(0)
    x, groups = torch.randn(24, 40) / 40**0.5, np.repeat(np.arange(8), [1, 2, 3, 6, 3, 3, 2, 4])
    y = torch.eye(3)[torch.arange(24) % 3]
    x[:, :3] += y
    padded, refitted = torch.cat([x, torch.ones(24, 1)], 1), torch.empty(24, 3)
    for group in range(8):
        rest = padded[groups != group]
        weights = torch.linalg.solve(rest.T @ rest + 0.15 * torch.eye(41), rest.T @ y[groups != group])
        refitted[groups == group] = padded[groups == group] @ weights
    held_out = _LeaveGroupOut([x], np.ones(1), y, groups, SingleLabel())
    losses = held_out.group_losses(Weighting((1,), (1,), is_balanced=False))
    assert losses == pytest.approx(calibrate(12 * refitted, y, SingleLabel(), groups).group_losses, abs=1e-3)


def test_only_likeness_between_groups_makes_a_block_relevant():
    torch.manual_seed(0)
    groups = np.arange(6).repeat(8)
    y = torch.eye(3)[groups % 3]
    scene = torch.randn(6, 300)[groups]  # it tells the training clips' classes apart perfectly
    action = y @ torch.randn(3, 300) + 2 * torch.randn(48, 300)
    kernels = torch.stack([x @ x.T / 300 for x in (scene, action, 0.1 * action, 0 * action)])
    assert relevances(kernels, y, torch.ones(48), groups) == pytest.approx([0, 0.5, 0.5, 0], abs=0.02)
    for too_few in (groups % 3, groups * 0):  # one group a class, and one in all
        assert not relevances(kernels, y, torch.ones(48), too_few).any()


def test_a_stream_that_only_shows_the_scene_does_not_drag_the_rest_down(tmp_path):
    scenes = np.random.default_rng(0).normal(size=(48, 2, 1, 24)).repeat(3, 0)  # the clips of a group share theirs
    clips = [
        (clip, {"motion": x["motion"], "scene0": scene[0], "scene1": scene[1]})
        for (clip, x), scene in zip(toy_clips(groups=16, signal=0.25), scenes, strict=True)
    ]
    store = write_store(tmp_path / "store", clips)
    rows = ablate(
        store, tmp_path / "out", decoder="linear,ridge", streams=["motion", "motion,scene0,scene1"]
    ).comparison.rows
    _, alone, plain, tuned = (row.score.value for row in rows)
    assert tuned >= alone - 0.03 and tuned > plain + 0.05


def test_the_order_of_the_steps_counts(tmp_path):
    ramp = np.linspace(-1, 1, 5)[:, None]
    clips = [
        (clip, {"rgb": x["rgb"][:1] + ramp * (1 if clip.labels == ("a",) else -1)})
        for clip, x in toy_clips(classes="ab", signal=0, groups=3)
    ]
    assert train_decoder(write_store(tmp_path / "store", clips), tmp_path / "run", **QUICK).metrics["accuracy"] == 1


def test_test_clips_have_no_say_in_a_folds_choice(tmp_path):
    def choice(name, factor):
        clips = [
            (replace(c, fold="held" if "/0-" in c.file else c.file[2]), x) for c, x in toy_clips(signal=0.2, groups=3)
        ]
        clips = [(c, {k: v * (factor if c.fold == "held" else 1) for k, v in x.items()}) for c, x in clips]
        store = write_store(tmp_path / name, clips)
        return ablate(store, tmp_path / f"{name}-out", decoder="linear,ridge,separate", **QUICK).comparison.choices[-1]

    plain, distorted = choice("plain", 1), choice("distorted", -7)
    assert (plain.blend, plain.temperature) == (distorted.blend, distorted.temperature)
    assert not np.allclose(plain.result.logits, distorted.result.logits)


def test_best_is_an_ensemble_that_loads_and_keeps_a_model_for_the_test_clips(toy_store, tmp_path):
    best = ablate(toy_store, tmp_path, decoder="linear,ridge,anchored", folds=3, **QUICK).best
    assert {"anchored", "ridge"} <= {part["decoder"] for part in best.metrics["ensemble"]}
    assert predict(load_run(tmp_path), toy_store).rows == predict(best, toy_store).rows
    assert best.metrics["train_clips"] == best.metrics["test_clips"] == 72
    held_out = best.held_out()
    seen, splits = (json.loads((held_out.path / name).read_text()) for name in ("seen.json", "splits.json"))
    assert len(seen["keys"]) == 48 and not {seen["key_of"][name] for name in splits["1"]["test"]} & set(seen["keys"])


def test_with_several_test_lists_best_is_the_first_lists_model_with_its_own_score(tmp_path):
    clips = list(toy_clips(signal=0.2, groups=9))
    for number in range(3):
        names = [clip.file for clip, _ in clips if int(clip.file[2]) % 3 == number]
        (tmp_path / f"list{number}.txt").write_text("\n".join(names))
    store = write_store(tmp_path / "store", clips)
    best = ablate(store, tmp_path / "out", decoder="ridge", test_list=sorted(tmp_path.glob("list*"))).best
    tested = [row for row in predict(best, store).rows if int(row["path"][2]) % 3 == 0]
    assert (best.metrics["train_clips"], best.metrics["test_clips"]) == (54, 27)
    assert best.metrics["accuracy"] == np.mean([row["label"] == row["path"][0] for row in tested]) < 1


def test_five_people_are_all_tested_on(tmp_path):
    clips = [(replace(clip, group=clip.file[2]), x) for clip, x in toy_clips(groups=5)]
    metrics = train_decoder(write_store(tmp_path / "store", clips), tmp_path / "run", decoder="ridge").metrics
    assert (metrics["accuracy"], metrics["test_groups"]) == (1, 5)
    assert metrics["interval"][0] < 0.55  # five flawless people leave room for every second one to fail


def test_a_test_split_of_one_recording_has_no_interval(tmp_path):
    clips = [
        (replace(clip, group=clip.file[2], split="test" if "/0-" in clip.file else "train"), x)
        for clip, x in toy_clips()
    ]
    metrics = train_decoder(write_store(tmp_path / "store", clips), tmp_path / "run", decoder="ridge").metrics
    assert metrics["interval"] is None and "from one group" in metrics["warnings"][0]


def test_a_class_without_test_clips_is_named(tmp_path, capsys):
    store = write_store(tmp_path / "store", toy_clips(groups={"a": 9, "b": 9, "c": 1}))
    metrics = train_decoder(store, tmp_path / "run", decoder="ridge").metrics
    assert metrics["untested_classes"] == ["c"] and '"c"' in metrics["warnings"][0]
    assert capsys.readouterr().err.count("Warning: ") == len(metrics["warnings"])


@pytest.mark.parametrize("command", [train_decoder, ablate])
def test_one_recording_a_class_gives_a_model_and_no_score(tmp_path, command):
    store = write_store(tmp_path / "store", toy_clips(groups=1, clips=6))
    with pytest.raises(MsfError, match="--refit"):
        command(store, tmp_path / "out", **QUICK)
    command(store, tmp_path / "out", refit=True, **QUICK)
    metrics = load_run(tmp_path / "out").metrics
    assert (metrics["accuracy"], metrics["interval"]) == (None, None) and "no held-out score" in metrics["warnings"][0]
    assert all(row["label"] == row["path"][0] for row in predict(tmp_path / "out", store).rows)


def test_an_edited_decoder_is_trained_again(toy_store, tmp_path, monkeypatch):
    def trained(factor, **options):
        code = f"class Mine(Linear):\n def decode(self, batch): return Output({factor} * self.probe(batch))"
        scope = {"__name__": "notebook", "Linear": DECODERS["linear"].kind, "Output": Output}
        exec(code, scope)
        monkeypatch.setitem(DECODERS, "mine", Entry(scope["Mine"]))
        return ablate(toy_store, tmp_path, decoder="mine", folds=2, epochs=1, **options).trained

    assert [trained(1), trained(1), trained(-1), trained(-1, overwrite=True)] == [2, 0, 2, 2]


def test_clips_unlike_the_training_clips_are_marked_and_get_a_low_confidence(toy_store, tmp_path):
    run = train_decoder(toy_store, tmp_path / "run", decoder="ridge")
    strange = write_store(tmp_path / "strange", toy_clips(signal=4, seed=1, groups=2))
    assert all(row["unfamiliar"] and row["confidence"] < 0.1 for row in predict(tmp_path / "run", strange).rows)
    assert np.mean([row["unfamiliar"] == "0" for row in read_csv(run.path / "predictions.csv")]) > 0.8


def test_a_single_configuration_is_calibrated_like_any_other(toy_store, tmp_path):
    best = ablate(toy_store, tmp_path, decoder="ridge").best
    assert best.metrics["accuracy"] == 1 and best.metrics["calibration_error"] < 0.1
    assert np.mean([row["confidence"] for row in predict(best, toy_store).rows]) > 0.9


def test_rare_classes_outlast_the_sampling_of_a_large_training_set(tmp_path, monkeypatch):
    for module in ("decoder", "models.probe", "models.ridge"):
        monkeypatch.setattr(f"msf.decoders.{module}.CLIPS_FOR_STATISTICS", 60)
    monkeypatch.setattr("msf.decoders.models.ridge.CLIPS_FOR_RIDGE", 60)
    monkeypatch.setattr("msf.decoders.learning.classification.REFERENCE_CLIPS", 60)
    groups = {"a": 400, **dict.fromkeys("bcdefg", 2)}
    store = write_store(tmp_path / "store", toy_clips(classes=groups, groups=groups, clips=1, signal=2))
    rows = predict(train_decoder(store, tmp_path / "run", decoder="ridge", refit=True), store).rows
    assert all(row["label"] == row["path"][0] and not row["unfamiliar"] for row in rows if row["path"][0] != "a")


def test_two_files_of_a_run_are_enough_and_a_clip_without_the_usual_stream_is_unfamiliar(toy_store, tmp_path):
    run = train_decoder(toy_store, tmp_path / "run", decoder="ridge")
    (tmp_path / "deployed").mkdir()
    for name in ("config.json", "weights.safetensors"):
        shutil.copy(run.path / name, tmp_path / "deployed")
    clips = [(clip, x if n else {"motion": x["motion"]}) for n, (clip, x) in enumerate(toy_clips(groups=1))]
    rows = predict(tmp_path / "deployed", write_store(tmp_path / "new", clips)).rows
    assert [row["unfamiliar"] for row in rows[:3]] == [1, 0, 0]


def test_large_groups_are_left_out_on_several_threads(tmp_path):
    store, threads = (
        write_store(tmp_path / "store", toy_clips(classes="ab", groups=3, clips=150)),
        torch.get_num_threads(),
    )
    torch.set_num_threads(2)
    try:
        assert train_decoder(store, tmp_path / "run", decoder="ridge").metrics["accuracy"] == 1
    finally:
        torch.set_num_threads(threads)
