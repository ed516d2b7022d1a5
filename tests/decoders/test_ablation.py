from dataclasses import replace

import numpy as np
import pytest
from helpers import msf, read_csv, toy_clips, write_store
from toy_recordings import toy_recordings

from msf.decoders import ablate, predict, train_decoder
from msf.decoders.catalogue import DECODERS
from msf.decoders.segmentation.trials import RecordingGrid
from msf.pipeline import MsfError, Store
from msf.pipeline.datasets.clips import Clip

pytestmark = pytest.mark.usefixtures("no_reports")
VIDEO_DECODERS = [name for name in DECODERS if not name.endswith("cnn")]


def test_a_widened_grid_goes_on_and_changed_labels_train_again(toy_store, tmp_path, capsys):
    (tmp_path / "grid.toml").write_text('decoder = "stochastic"\nhidden = [8]\nepochs = 2\nfolds = 3\nseeds = [0, 1]')
    assert ablate(toy_store, tmp_path / "out", grid=tmp_path / "grid.toml").trained == 6
    wider = {"grid": tmp_path / "grid.toml", "settings": {"hidden": [8, 12]}}
    assert ablate(toy_store, tmp_path / "out", **wider).trained == 6
    rows = read_csv(tmp_path / "out" / "results.csv")
    assert len({(row["hidden"], row["seed"], row["fold"]) for row in rows}) == len(rows) == 12
    assert len(read_csv(tmp_path / "out" / "predictions.csv")) == 4 * 72
    (tmp_path / "new.csv").write_text(
        "path,label\n" + "\n".join(f"{c.file},{c.labels == ('a',)}" for c, _ in toy_clips())
    )
    assert ablate(toy_store, tmp_path / "out", manifest=tmp_path / "new.csv", **wider).trained == 12
    assert "of 12 finished trials have changed" in capsys.readouterr().err


def test_a_packed_trial_equals_training_it_alone(tmp_path):
    store = write_store(tmp_path / "store", toy_clips(signal=0.15, groups=20))
    result = ablate(store, tmp_path / "out", decoder="anchored", epochs=4, seed=[3, 4])
    alone = read_csv(train_decoder(store, tmp_path / "run", epochs=4, seed=4).path / "predictions.csv")
    packed = [row for row in read_csv(result.path / "predictions.csv") if (row["seed"], row["fold"]) == ("4", "1")]
    assert [row["path"] for row in packed] == [row["path"] for row in alone]
    assert [float(row["confidence"]) for row in packed] == pytest.approx(
        [float(row["confidence"]) for row in alone], abs=0.02
    )


def test_shuffled_labels_are_at_chance_and_true_ones_are_not(tmp_path):
    clips = list(toy_clips(groups=30, scene=1))
    order = np.random.default_rng(0).permutation(len(clips))
    shuffled = [
        (replace(clip, labels=clips[other][0].labels), x) for (clip, x), other in zip(clips, order, strict=True)
    ]
    for name, data, low, high in (("shuffled", shuffled, 0.23, 0.43), ("true", clips, 0.85, 1)):
        result = ablate(
            write_store(tmp_path / name, data), tmp_path / f"{name}-out", decoder=VIDEO_DECODERS, epochs=5, folds=3
        )
        scores = [row.score.value for row in result.comparison.rows] + [result.best.metrics["accuracy"]]
        assert low <= min(scores) <= max(scores) <= high


def test_best_is_refitted_outside_the_given_test_clips(toy_store, tmp_path):
    (tmp_path / "test.txt").write_text(
        "\n".join(f"{clip.file[:-3]}avi" for clip, _ in toy_clips() if "/0-" in clip.file)
    )
    best = ablate(toy_store, tmp_path / "out", decoder="linear", test_list=tmp_path / "test.txt").best
    assert (best.metrics["train_clips"], best.metrics["test_clips"]) == (63, 9)


def test_stores_side_by_side(toy_store, tmp_path):
    noise = write_store(tmp_path / "noise", toy_clips(signal=0))
    comparison = ablate([noise, toy_store], tmp_path / "out", decoder="linear").comparison
    assert comparison.blend_for_every_clip()[0].lead.store == 1
    assert comparison.rows[0].verdict == "behind"
    ((_, _, difference),) = comparison.store_differences()
    assert difference.value > 0.4 and not difference.spans_zero


def test_a_nan_fails_its_trials_only(toy_store, tmp_path):
    ablate(toy_store, tmp_path, decoder="separate", epochs=3, folds=2, settings={"learning_rate": [0.01, 1e38]})
    assert [row["status"] for row in read_csv(tmp_path / "results.csv")] == ["ok"] * 2 + [
        "failed: the loss turned NaN"
    ] * 2


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"hiden": [8]}, 'Did you mean "hidden"'),
        ({"test_gate": "argmx"}, '"argmax"'),
        ({"hidden": [0]}, "from 1 to"),
        ({"dropout": "lots"}, "like 0.0"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_trains(toy_store, tmp_path, grid, cause):
    with pytest.raises(MsfError, match=cause):
        ablate(toy_store, tmp_path / "out", grid=grid)
    assert not (tmp_path / "out").exists()


def test_shards_merge_into_the_same_results(toy_store, tmp_path):
    options = {"decoder": "single,linear,stochastic", "epochs": 2, "folds": 2}
    shares = [ablate(toy_store, tmp_path / "array", shard=f"{job}/2", **options).trained for job in (1, 2)]
    assert sum(shares) == 6
    assert all(shares)
    merged = msf("ablate", toy_store, "-o", tmp_path / "array", *(f"--{key}={value}" for key, value in options.items()))
    assert "Training 0 of 6" in merged.stderr
    assert [row["accuracy"] for row in ablate(toy_store, tmp_path / "one", **options).results] == [
        float(row["accuracy"]) for row in read_csv(tmp_path / "array" / "results.csv")
    ]


def test_what_a_notebook_has_at_hand_will_do(toy_store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    grid = {"decoder": "linear", "seeds": range(2), "learning_rate": np.logspace(-3, -2, 2)}
    ablation = ablate(toy_store, "~/out", grid=grid, folds=np.int64(2), epochs=np.int64(1), refit=np.True_)
    assert (len(ablation.results), ablation.path) == (8, tmp_path / "out")
    assert predict(ablation, np.array([str(toy_store)])).clips == 72


def test_a_run_and_an_ablation_never_share_a_folder(toy_store, tmp_path):
    for first, second in ((ablate, train_decoder), (train_decoder, ablate)):
        first(toy_store, tmp_path / first.__name__, decoder="linear", epochs=1)
        with pytest.raises(MsfError, match=r"holds an? (ablation|run)"):
            second(toy_store, tmp_path / first.__name__, decoder="linear", overwrite=True)


def test_the_default_rows_have_the_streams_of_the_labelled_clips(tmp_path):
    store = write_store(tmp_path / "store", [(clip, {"rgb": x["rgb"]}) for clip, x in toy_clips(groups=4)])
    write_store(store, [(Clip("call.wav"), {"sound": np.ones((4, 8))})], source="sounds")
    results = ablate(store, tmp_path / "out", epochs=1, folds=2).results
    assert {row["streams"] for row in results} == {"rgb"}
    assert {row["decoder"] for row in results} == {"single", "linear", "ridge", "anchored"}


def test_a_stream_that_some_recordings_lack_is_not_tried_alone(tmp_path):
    store = Store(toy_recordings(tmp_path, files=1))
    variants = RecordingGrid().variants([store], [{frozenset(["rgb"]), frozenset(["rgb", "motion"])}])
    assert {variant.config.streams for variant in variants} == {("rgb",), ("rgb", "motion")}
