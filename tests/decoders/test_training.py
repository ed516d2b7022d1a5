import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, SMALL, toy_clips, write_store
from sklearn import metrics as reference

from msf.decoders import load_run, predict, train_decoder
from msf.decoders.catalogue import DECODERS
from msf.decoders.data.examples import labelled_clips
from msf.decoders.selection.calibration import calibrate
from msf.decoders.task import MultiLabel, SingleLabel
from msf.pipeline import MsfError, Store, extract, remove_source
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.writer import StoreWriter

pytestmark = pytest.mark.usefixtures("no_reports")


def weights(run):
    return torch.cat([tensor.flatten() for tensor in run.classifier.decoder.state_dict().values()])


def test_the_same_seed_gives_the_same_run(toy_store, tmp_path):
    first, second, other = (
        train_decoder(toy_store, tmp_path / name, seed=seed, epochs=3)
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert torch.equal(weights(first), weights(second))
    assert not torch.equal(weights(first), weights(other))
    assert (first.metrics["epochs"], first.metrics["accuracy"]) == (3, 1)
    assert torch.equal(weights(load_run(tmp_path / "a")), weights(first))


def test_test_clips_have_no_say_in_the_model(tmp_path):
    def trained(name, distortion):
        clips = [(replace(clip, split="test" if "/0-" in clip.file else "train"), x) for clip, x in toy_clips()]
        clips = [
            (clip, {k: v * (distortion if clip.split == "test" else 1) for k, v in x.items()}) for clip, x in clips
        ]
        return train_decoder(write_store(tmp_path / name, clips), tmp_path / f"{name}-run", epochs=3)

    plain, distorted = trained("plain", 1), trained("distorted", -7)
    assert torch.equal(weights(plain), weights(distorted))
    assert plain.classifier.temperature == distorted.classifier.temperature
    assert plain.metrics["accuracy"] > distorted.metrics["accuracy"]


def test_streaming_from_the_shards_trains_the_same_model(toy_store, tmp_path, monkeypatch):
    resident = train_decoder(toy_store, tmp_path / "a", epochs=2, device="cpu")
    monkeypatch.setattr("msf.decoders.data.cache.RESIDENT_BYTES", 0)
    assert torch.equal(weights(resident), weights(train_decoder(toy_store, tmp_path / "b", epochs=2, device="cpu")))


def test_an_interrupted_run_resumes_to_the_same_weights(toy_store, tmp_path, monkeypatch):
    from msf.decoders.learning import classification

    options = {"epochs": 5, "settings": {"averaging": 0.2, "retrain": False}}
    whole = train_decoder(toy_store, tmp_path / "whole", **options)
    monkeypatch.setattr("msf.decoders.learning.loop.CHECKPOINT_EVERY_S", 0)
    epochs, loss = [], classification._Problem.loss

    def interrupted(problem, item, epoch):
        if epoch == 3 and 3 not in epochs:
            epochs[:] = [3]
            raise KeyboardInterrupt
        epochs.append(epoch)
        return loss(problem, item, epoch)

    monkeypatch.setattr(classification._Problem, "loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_decoder(toy_store, tmp_path / "run", **options)
    assert torch.equal(weights(train_decoder(toy_store, tmp_path / "run", **options)), weights(whole))
    assert set(epochs) == {3, 4}


def test_a_different_run_is_not_replaced_unasked(toy_store, tmp_path):
    train_decoder(toy_store, tmp_path, decoder="linear")
    written = (tmp_path / "weights.safetensors").stat().st_mtime_ns
    train_decoder(toy_store, tmp_path, decoder="linear")
    with pytest.raises(MsfError, match="--overwrite"):
        train_decoder(toy_store, tmp_path, decoder="linear", seed=1)
    assert (tmp_path / "weights.safetensors").stat().st_mtime_ns == written
    assert train_decoder(toy_store, tmp_path, decoder="linear", refit=True, overwrite=True).metrics["refit_clips"] == 72


def test_a_manifest_relabels_and_selects(toy_store, tmp_path):
    rows = [f"{clip.file};{'X' if clip.labels == ('a',) else 'y'}" for clip, _ in toy_clips() if clip.labels != ("c",)]
    (tmp_path / "new.csv").write_text("\n".join(["Path;Label", *rows]))
    run = train_decoder(toy_store, tmp_path / "run", decoder="linear", manifest=tmp_path / "new.csv")
    split, *_ = json.loads((run.path / "splits.json").read_text()).values()
    assert (run.classes, sum(map(len, split.values()))) == (["X", "y"], 48)


def test_imbalanced_classes(tmp_path):
    store = write_store(
        tmp_path / "store", toy_clips(groups={"common": 60, "rare": 5}, classes=("common", "rare"), signal=0.4)
    )
    metrics = train_decoder(store, tmp_path / "run", settings={"balance": True}).metrics
    assert min(metrics["balanced_accuracy"], metrics["macro_f1"]) > 0.9


def test_several_labels_train_with_a_sigmoid(tmp_path):
    pairs = zip(toy_clips(groups=16), np.random.default_rng(0).random(144) < 0.5, strict=True)
    clips = [
        (replace(clip, labels=clip.labels + ("loud",) * int(loud)), x | {"motion": x["motion"] + 2 * loud})
        for (clip, x), loud in pairs
    ]
    run = train_decoder(write_store(tmp_path / "store", clips), tmp_path / "run")
    assert min(run.metrics["map"], run.metrics["accuracy"]) > 0.9
    assert "a;loud" in {row["label"] for row in predict(run, tmp_path / "store").rows}


def test_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    probabilities, truth = random.dirichlet(np.ones(4), 200), random.choice(4, 200, p=[0.6, 0.2, 0.15, 0.05])
    ours = SingleLabel().metrics(probabilities, np.eye(4, dtype=bool)[truth])
    assert ours["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(truth, probabilities.argmax(1)))
    assert ours["macro_f1"] == pytest.approx(reference.f1_score(truth, probabilities.argmax(1), average="macro"))
    tied, targets = probabilities.round(1), random.random((200, 4)) < 0.3
    assert MultiLabel().metrics(tied, targets)["map"] == pytest.approx(reference.average_precision_score(targets, tied))


def test_calibration_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(4000, 5)
    targets = torch.eye(5)[torch.distributions.Categorical(logits=logits).sample()]
    assert calibrate(3 * logits, targets, SingleLabel()).temperature == pytest.approx(3, rel=0.1)


def test_an_unfinished_extraction_is_mentioned(toy_store, tmp_path, capsys):
    copy = shutil.copytree(toy_store, tmp_path / "store")
    (listing,) = copy.glob("sources/*.json")
    content = json.loads(listing.read_text())
    late = {"file": "c/late.mp4", "stamp": "unknown"}
    content["rows"].append([late.get(*cell) for cell in zip(content["columns"], content["rows"][-1], strict=True)])
    listing.write_text(json.dumps(content))
    (warning,) = train_decoder(copy, tmp_path / "run", decoder="linear").metrics["warnings"]
    assert "unfinished: 1 pending clip" in warning
    assert warning in capsys.readouterr().err


def test_the_manuals_decoder_trains(toy_store, tmp_path, monkeypatch):
    monkeypatch.setitem(DECODERS, "peak", None)  # so that it is removed afterwards
    (example,) = [
        code
        for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
        if "class Peak" in code
    ]
    exec(example, {})
    assert train_decoder(toy_store, tmp_path, decoder="peak").metrics["accuracy"] > 0.9


@pytest.mark.parametrize("has_manifest", [False, True])
def test_labels_that_were_corrected_since_the_extraction_stop_training(videos, tmp_path, capsys, has_manifest):
    source = shutil.copytree(videos, tmp_path / "videos", ignore=shutil.ignore_patterns("*_0[1-9].mp4"))
    rows = "".join(f"{path},{path.parent.name}\n" for path in source.glob("*/*"))
    if has_manifest:
        (source / "manifest.csv").write_text(f"path,label\n{rows}")
    extract(source, tmp_path / "store", streams="rgb", **SMALL)
    labelled_clips(Store(tmp_path / "store"), ["rgb"])
    assert "has changed" not in capsys.readouterr().err
    if has_manifest:
        (source / "manifest.csv").write_text(f"path,label\n{rows.replace(',disc_up', ',disc_down')}")
    else:
        (source / "disc_up/disc_up_00.mp4").rename(source / "disc_down/moved.mp4")
    with pytest.raises(MsfError, match="has changed since it was extracted"):
        labelled_clips(Store(tmp_path / "store"), ["rgb"])


def test_training_uses_mirrored_views_and_testing_does_not(tmp_path):
    """The stand-in for a mirror negates the features, so that with it the classes a and b cannot be told apart."""
    clips = [
        (clip, {"rgb": x["rgb"] + (3 if clip.labels == ("a",) else -3)})
        for clip, x in toy_clips(classes="ab", signal=0, groups=20)
    ]
    store = Store(write_store(tmp_path / "store", clips))
    with StoreWriter(store.path, [Recipe("rgb", "imported", view="mirror")], {}, overwrite=False) as writer:
        for clip in store.clips:
            features = store.index("rgb").read(clip.key)
            writer.add(clip.key, {"rgb.mirror": replace(features, values=-features.values)})
    plain, augmented = (
        train_decoder(store.path, tmp_path / str(augment), decoder="separate", epochs=4, settings={"augment": augment})
        for augment in (False, True)
    )
    assert plain.metrics["losses"][-1] < 0.3 < 0.5 < augmented.metrics["losses"][-1]
    assert plain.metrics["test_clips"] == augmented.metrics["test_clips"] == 24


@pytest.mark.parametrize("decoder", ["anchored", "ridge"])
def test_a_stream_that_no_labelled_clip_has_sways_no_prediction(decoder, tmp_path):
    store = write_store(tmp_path / "store", clips := list(toy_clips()))
    _, arrays = clips[0]
    sounds = [(Clip(f"{level}.mp4"), arrays | {"sound": np.full((4, 8), level)}) for level in (0, -100)]
    write_store(store, sounds, source="sounds")
    assert train_decoder(store, tmp_path / "usual", decoder=decoder, epochs=1).config.streams == ("rgb", "motion")
    run = train_decoder(store, tmp_path / "run", decoder=decoder, streams="rgb,motion,sound", epochs=1)
    rows = {row.pop("path"): row for row in predict(run, store, probabilities=True).rows}
    assert rows["0.mp4"] == rows["-100.mp4"]
    remove_source(store, store / "sounds")
    assert Store(store).filled() == ["rgb", "motion"]
