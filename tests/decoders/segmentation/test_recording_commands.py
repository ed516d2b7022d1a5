import json
import wave
from itertools import pairwise

import numpy as np
import pytest
from helpers import ffmpeg, msf, read_csv
from toy_recordings import DIM, QUICK, random_bouts, toy_recordings, write_recordings

from msf.decoders import ablate, evaluate, explain, load_run, predict, train_decoder
from msf.pipeline import extract
from msf.pipeline.system.errors import MsfError, UsageError


@pytest.fixture
def no_reports(monkeypatch):
    for name in ("train", "evaluate", "ablate"):
        monkeypatch.setattr(f"msf.decoders.commands.recordings.{name}.write_recording_report", lambda *arguments: None)


def train(store, folder, **options):
    return train_decoder(store, folder, device="cpu", **options | {"settings": QUICK | options.get("settings", {})})


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return toy_recordings(tmp_path_factory.mktemp("recordings"), 20)


@pytest.fixture(scope="module")
def trained(recordings, tmp_path_factory):
    return train(recordings, tmp_path_factory.mktemp("run"))


def test_a_run_finds_the_bouts_of_held_out_recordings(trained):
    metrics, (split,) = trained.metrics, json.loads((trained.path / "splits.json").read_text()).values()
    assert metrics["segment_f1"] > 0.95 and metrics["accuracy"] > 0.95 > 0.6 > metrics["background_share"]
    assert metrics["boundary_error_s"] < 0.03  # a step is 0.1 s
    assert metrics["interval"][0] < metrics["accuracy"] <= metrics["interval"][1]
    assert {row["path"] for row in read_csv(trained.path / "predictions.csv")} == set(split["test"])
    assert not set(split["test"]) & set(split["train"])
    assert "Ethograms" in (trained.path / "report.html").read_text()


def test_a_loaded_run_predicts_what_was_scored(trained, recordings, tmp_path):
    result = predict(load_run(trained.path), recordings, tmp_path / "out.csv", probabilities=True, bins=10)
    scored, written = read_csv(trained.path / "predictions.csv"), read_csv(tmp_path / "out.csv")
    assert list(written[0]) == ["path", "label", "start_s", "end_s", "confidence", "unfamiliar"]
    assert [row for row in written if row["path"] in {each["path"] for each in scored}] == scored
    assert len(read_csv(tmp_path / "out.summary.csv")) == 20 * 2
    assert len(read_csv(tmp_path / "out.probabilities.csv")) == 20 * 250
    assert all(path.exists() for path in result.files)
    sure = predict(trained, recordings, min_confidence=float(np.median([row["confidence"] for row in result.rows])))
    assert 0 < len(sure.rows) < len(result.rows)


def test_two_stores_with_the_same_file_names_are_both_predicted(trained, tmp_path):
    stores = [write_recordings(tmp_path / f"day{n}", {"a.mp4": random_bouts(25, n)}, 25.0, seed=n) for n in (1, 2)]
    assert {row["path"] for row in predict(trained, stores).rows} == {f"{store}/a.mp4" for store in stores}


def test_training_repeats_and_is_not_done_twice(trained, recordings, tmp_path, no_reports):
    weights = (trained.path / "weights.safetensors").read_bytes()
    assert (train(recordings, tmp_path).path / "weights.safetensors").read_bytes() == weights
    changed_at = (tmp_path / "weights.safetensors").stat().st_mtime_ns
    assert (train(recordings, tmp_path).path / "weights.safetensors").stat().st_mtime_ns == changed_at


def test_evaluate_scores_only_unseen_footage(trained, recordings, tmp_path, no_reports):
    assert evaluate(trained, recordings, tmp_path / "same")["scored_s"] == trained.metrics["scored_s"]
    other = evaluate(trained.path, toy_recordings(tmp_path / "store", 3, seed=1), tmp_path / "other")
    assert other["test_recordings"] == 3 and other["segment_f1"] > 0.95
    refitted = train(recordings, tmp_path / "run", refit=True, epochs=1)
    with pytest.raises(MsfError, match="trained on"):
        evaluate(refitted, recordings, tmp_path / "seen")


def test_a_trained_group_is_known_in_another_store_unless_it_is_a_number(tmp_path, no_reports):
    def store(seed, groups):
        columns = {
            f"{seed}-{n}.mp4": {"group": group, "split": "train" if n else "test"} for n, group in enumerate(groups)
        }
        return toy_recordings(tmp_path / str(seed), len(groups), seed=seed, columns=columns)

    run = train(store(0, ["ann", "bob", "7"]), tmp_path / "run", epochs=1)
    metrics = evaluate(run, store(1, ["bob", "7", "eve"]), tmp_path / "scores")
    assert metrics["test_recordings"] == 2 and "may flatter" in " ".join(metrics["warnings"])


def test_new_footage_of_a_trained_scene_is_scored_with_a_warning(tmp_path, no_reports):
    bouts = {f"{number}.mp4": random_bouts(25, number) for number in range(12)}
    run = train(write_recordings(tmp_path / "store", bouts, 25.0, scene=3.0), tmp_path / "run", epochs=1, refit=True)
    # The offset of the first trained file, as a multiple of what seed 1 draws.
    scene = 3.0 * np.divide(*(np.random.default_rng(seed).standard_normal(DIM) for seed in (0, 1)))
    again = write_recordings(tmp_path / "again", {"again.mp4": random_bouts(25, 99)}, 25.0, seed=1, scene=scene)
    assert "the scene of again.mp4" in " ".join(evaluate(run, again, tmp_path / "scores")["warnings"])


def test_few_groups_are_all_tested(tmp_path, no_reports):
    metrics = train(toy_recordings(tmp_path / "store", 5), tmp_path / "run", epochs=1).metrics
    assert metrics["test_groups"] == metrics["folds"] == 5 and metrics["interval"]
    assert metrics["refit"]  # so that none of the few recordings is lost to the model


def test_one_recording_is_tested_in_blocks_with_a_margin(tmp_path, no_reports):
    store = toy_recordings(tmp_path / "store", 1, 400.0)
    run = train(store, tmp_path / "run")
    (split,) = json.loads((run.path / "splits.json").read_text()).values()
    spans = sorted(tuple(map(float, name.partition("@")[2].split("-"))) for name in split["train"] + split["test"])
    assert min(after[0] - before[1] for before, after in pairwise(spans)) > 1.9
    assert run.metrics["segment_f1"] > 0.9 and "blocks of time" in " ".join(run.metrics["warnings"])
    scored_s = evaluate(run, store, tmp_path / "again")["scored_s"]
    assert run.metrics["scored_s"] - 0.01 < scored_s < run.metrics["scored_s"] + 8  # two test blocks may be neighbours


def test_groups_that_each_hold_a_class_alone_are_tested_in_blocks(tmp_path, no_reports):
    bouts = {"a": random_bouts(100, 0, ["groom"]), "b": random_bouts(100, 1, ["rear"])}
    run = train(write_recordings(tmp_path / "store", bouts, 100.0), tmp_path / "run", epochs=1)
    assert "blocks of time" in " ".join(run.metrics["warnings"])


def test_groups_that_are_never_held_out_are_named(tmp_path, no_reports):
    labels = {"ann": ["walk"], "bob": ["walk"], "eve": ["jump"]}
    bouts = {name: random_bouts(25, number, labels[name]) for number, name in enumerate(labels)}
    metrics = train(write_recordings(tmp_path / "store", bouts, 25.0), tmp_path / "run", epochs=1).metrics
    assert 'eve (for "jump"). So the score rests on 2 groups of 3' in " ".join(metrics["warnings"])


def test_unfamiliar_bouts_are_marked_and_get_a_low_confidence(trained, tmp_path, capsys):
    rows = predict(load_run(trained.path), toy_recordings(tmp_path / "store", 2, seed=1, scene=3.0)).rows
    assert rows and all(row["unfamiliar"] and row["confidence"] < 0.5 for row in rows)
    assert "as unfamiliar" in capsys.readouterr().err
    assert not predict(trained, tmp_path / "store", min_confidence=0.5).rows
    assert trained.metrics["unfamiliar_share"] < 0.15


def write_cuts(folder, cuts_s):
    """Each file is a span of one recording of tones in noise."""
    folder.mkdir()
    times_s, bouts = np.arange(16_000 * 80) / 16_000, random_bouts(80, 0, ["low", "high"])
    samples, rows = 0.01 * np.random.default_rng(0).standard_normal(len(times_s)), ["path,label,start_s,end_s"]
    for label, start_s, end_s in bouts:
        span = (times_s >= start_s) & (times_s < end_s)
        samples[span] += 0.3 * np.sin(2 * np.pi * (500 if label == "low" else 3000) * times_s[span])
    for name, (from_s, to_s) in cuts_s.items():
        with wave.open(str(folder / name), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((32_767 * samples[(times_s >= from_s) & (times_s < to_s)]).astype("<i2").tobytes())
        rows += [f"{name},{label},{a - from_s},{b - from_s}" for label, a, b in bouts if from_s < a and b < to_s]
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def test_an_excerpt_of_trained_footage_is_not_tested_on(tmp_path, no_reports, capsys):
    labels = write_cuts(tmp_path / "media", {"night.wav": (0, 60), "part.wav": (20.013, 35)})
    extract(labels, tmp_path / "store", recordings=True, rate=100, workers=1)
    run = train(tmp_path / "store", tmp_path / "run", epochs=1, refit=True)
    assert "part.wav" not in (run.path / "splits.json").read_text()
    capsys.readouterr()
    labels = write_cuts(tmp_path / "new", {"inside.wav": (7.77, 19), "later.wav": (45.05, 80)})
    metrics = evaluate(run, labels, tmp_path / "scores")
    assert metrics["test_recordings"] == 1 and metrics["scored_s"] == pytest.approx(20, abs=1)
    assert "inside.wav, part of later.wav" in capsys.readouterr().err


def test_a_test_without_bouts_is_refused(tmp_path):
    columns = {"a": {"scored_from_s": 0.0, "scored_to_s": 100.0}}
    store = write_recordings(tmp_path / "store", {"a": [("jump", 51.0, 52.0)]}, 100.0, columns=columns)
    with pytest.raises(MsfError, match="no footage that can be held out has a bout"):
        train(store, tmp_path / "run")


def test_unscored_time_is_neither_learned_nor_scored(tmp_path, no_reports):
    every = {f"{n}.mp4": random_bouts(90, n) for n in range(6)}
    early = {file: [bout for bout in bouts if bout[2] < 25] for file, bouts in every.items()}
    late = {file: bouts[len(early[file]) :] for file, bouts in every.items()}
    store = write_recordings(tmp_path / "store", early, 90.0, hidden=late)
    run = train(store, tmp_path / "run")
    assert run.metrics["scored_s"] <= 25 * run.metrics["test_recordings"]
    assert len(predict(run, store).rows) == pytest.approx(sum(map(len, every.values())), rel=0.05)


def test_overlapping_labels_are_predicted_together(tmp_path, no_reports):
    bouts = {f"{n}": random_bouts(25, n, ["walk"]) + random_bouts(25, 99 + n, ["call"])[1:] for n in range(10)}
    metrics = train(write_recordings(tmp_path / "store", bouts, 25.0), tmp_path / "run").metrics
    assert metrics["segment_f1"] > 0.9 and metrics["accuracy"] > 0.9


def test_a_class_in_a_300th_of_the_time_is_found(tmp_path, no_reports):
    bouts = {f"{n}": [("jump", 20.0 + 30 * n, 21.0 + 30 * n)] for n in range(8)}
    scored = {"scored_from_s": 0.0, "scored_to_s": 300.0}
    columns = {file: scored | {"split": "test" if file < "3" else "train"} for file in bouts}
    store = write_recordings(tmp_path / "store", bouts, 300.0, columns=columns)
    metrics = train(store, tmp_path / "run", epochs=1).metrics
    assert metrics["segment_f1"] == 1 and metrics["background_share"] > 0.99


def test_a_given_split_is_kept_and_its_leak_named(tmp_path, no_reports):
    sides = ["train", "train", "val", "test"]
    columns = {f"0-{n}.mp4": {"split": side, "group": f"mouse{n % 3}"} for n, side in enumerate(sides)}
    run = train(toy_recordings(tmp_path / "store", 4, columns=columns), tmp_path / "run")
    assert {row["path"] for row in read_csv(run.path / "predictions.csv")} == {"0-3.mp4"}
    assert run.metrics["interval"] is None and run.metrics["val_score"] is not None
    assert "may flatter" in " ".join(run.metrics["warnings"])


def test_an_ablation_resumes_and_hands_over_the_default(recordings, tmp_path):
    options = {"decoder": "linear,stochastic,conv-lstm", "folds": 2, "settings": QUICK, "device": "cpu", "workers": 1}
    result = ablate(recordings, tmp_path, **options)
    assert result.trained == len(result.results) == 6
    assert load_run(tmp_path).config.decoder == "conv-lstm"
    assert result.best.metrics["test_recordings"] == 20 and result.best.metrics["refit"]
    assert min(row["accuracy"] for row in result.results) > 0.8
    assert "The gate of stochastic" in (tmp_path / "report.html").read_text()
    assert ablate(recordings, tmp_path, **options).trained == 0


def test_with_test_lists_the_first_ones_model_is_handed_over(recordings, tmp_path, no_reports):
    lists = [tmp_path / f"testlist0{number}.txt" for number in (1, 2)]
    for number, path in enumerate(lists):
        path.write_text(f"0-{number}.mp4\n0-{number + 5}.mp4\n")
    options = {"decoder": "linear", "epochs": 1, "test_list": lists, "device": "cpu", "workers": 1}
    best = ablate(recordings, tmp_path / "ablation", **options).best
    assert {row["path"] for row in read_csv(best.path / "predictions.csv")} == {"0-0.mp4", "0-5.mp4"}
    assert evaluate(best, recordings, tmp_path / "scores")["accuracy"] == pytest.approx(best.metrics["accuracy"])


def test_what_does_not_fit_recordings_is_refused(trained, recordings, toy_store, tmp_path):
    for options, message in (
        ({"decoder": "anchored"}, "decoder for recordings"),
        ({"decoder": "shaped-cnn"}, "needs a spectrogram"),
        ({"settings": {"pooling": "mean"}}, "setting for recordings"),
    ):
        with pytest.raises(UsageError, match=message):
            train(recordings, tmp_path / "run", **options)
    with pytest.raises(UsageError, match="--window"):
        predict(trained, recordings, timeline=True, window=1)
    with pytest.raises(MsfError, match="holds clips"):
        predict(trained, toy_store)
    with pytest.raises(MsfError, match="labels clips"):
        explain(trained.path, output=tmp_path / "explained")


def test_sound_from_media_to_bouts(tmp_path):
    rows, times_s = ["path,label,start_s,end_s,split"], np.arange(16_000 * 12) / 16_000
    for number in range(6):
        samples = 0.01 * np.random.default_rng(number).standard_normal(len(times_s))
        for label, start_s, end_s in random_bouts(12, number, ["low", "high"]):
            tone = np.sin(2 * np.pi * (500 if label == "low" else 3000) * times_s)
            samples += 0.3 * tone * ((times_s >= start_s) & (times_s < end_s))
            rows.append(f"{number}.wav,{label},{start_s},{end_s},{'test' if number > 3 else 'train'}")
        with wave.open(str(tmp_path / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((32_767 * samples).astype("<i2").tobytes())
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    extract(tmp_path / "labels.csv", tmp_path / "store", recordings=True, rate=100, workers=1)
    run = train(tmp_path / "store", tmp_path / "run", decoder="shaped-cnn", settings={"channels": 2, "crop": 64})
    assert run.metrics["segment_f1"] > 0.85
    ffmpeg("-i", tmp_path / "0.wav", tmp_path / "copy.flac")
    (tmp_path / "copy.csv").write_text("path,label,start_s,end_s\ncopy.flac,low,1,11\n")
    with pytest.raises(MsfError, match="trained on"):
        evaluate(run, tmp_path / "copy.csv", tmp_path / "scores")
    result = msf("predict", "run", "0.wav", "broken.wav", "-o", "out.csv", "--workers", 1, cwd=tmp_path, status=3)
    assert "Failed: broken.wav" in result.stderr
    stored = [row for row in predict(run, tmp_path / "store").rows if row["path"] == "0.wav"]
    assert read_csv(tmp_path / "out.csv") == [{key: str(value) for key, value in row.items()} for row in stored]
