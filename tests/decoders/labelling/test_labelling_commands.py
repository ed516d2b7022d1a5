"""search, suggest and --describe on clips."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, read_csv, real_data, write_store

from msf.decoders import evaluate, load_run, predict, search, suggest, train_decoder
from msf.decoders.labelling.learner import ClipLearner
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.tables import read_descriptions
from msf.decoders.labelling.words import plain_words
from msf.pipeline import Store, extract
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.spreadsheets import write_table

CLASSES = {"groom": "a mouse that grooms", "rear": "rearing", "walk": ""}


@pytest.fixture(autouse=True)
def no_reports(monkeypatch, no_reports):
    monkeypatch.setattr("msf.decoders.commands.train_few.write_run_report", lambda *arguments: None)


def answered(rows):
    return [row | {"label": row["path"].partition("/")[0]} for row in rows]


def accuracy(run, store):
    return np.mean([row["path"].startswith(row["label"]) for row in predict(run, store).rows])


def test_suggestions_grow_into_a_manifest_with_a_fair_score(unlabelled, tmp_path):
    labels, rows = tmp_path / "labels.csv", []
    labels.write_text("path,label\n")
    for _ in range(3):
        suggest(unlabelled, tmp_path / "next.csv", manifest=labels, overwrite=True)
        rows += answered(read_csv(tmp_path / "next.csv"))
        write_table(labels, list(rows[0]), rows)
    tests = {row["path"] for row in rows if row["split"] == "test"}
    assert len({row["path"] for row in rows}) == 60 and len(tests) == 9
    assert not any(row["guess"] for row in rows if row["path"] in tests)
    for name, how in (("plain", {"decoder": "ridge"}), ("few", {"unlabelled": True})):
        run = train_decoder(unlabelled, tmp_path / name, manifest=labels, **how)
        assert {row["path"] for row in read_csv(run.path / "predictions.csv")} == tests
    assert suggest(unlabelled, manifest=labels).score.tested == 9


def test_unused_clips_are_neither_trained_on_nor_scored(unlabelled, tmp_path):
    sides = {"0": "test", "1": "unused"}
    rows = answered({"path": c.id, "split": sides.get(c.clip.group[-3], "train")} for c in Store(unlabelled).clips)
    write_table(tmp_path / "labels.csv", ["path", "label", "split"], rows)
    metrics = train_decoder(unlabelled, tmp_path / "run", manifest=tmp_path / "labels.csv", decoder="ridge").metrics
    assert (metrics["train_clips"], metrics["test_clips"]) == (144, 18)
    write_table(tmp_path / "labels.csv", ["path", "label", "split"], [row for row in rows if row["split"] != "test"])
    run = train_decoder(unlabelled, tmp_path / "none", manifest=tmp_path / "labels.csv", unlabelled=True)
    assert run.metrics["accuracy"] is None


def test_a_wrong_label_is_listed_and_inputs_are_safe(unlabelled, tmp_path):
    rows = answered({"path": clip.id} for clip in Store(unlabelled).clips)
    rows[4]["label"] = "Walk"
    write_table(tmp_path / "labels.csv", ["path", "label"], rows)
    assert not suggest(unlabelled, tmp_path / "next.csv", manifest=tmp_path / "labels.csv").rows
    first, second, *_ = read_csv(tmp_path / "next.doubted.csv")
    assert (first["path"], first["guess"], first["likely_wrong"]) == (rows[4]["path"], "groom", "1")
    assert second["likely_wrong"] == "0"
    with pytest.raises(MsfError, match="would destroy the input"):
        suggest(unlabelled, tmp_path / "labels.csv", manifest=tmp_path / "labels.csv", overwrite=True)
    with pytest.raises(MsfError, match="exists"):
        search(unlabelled, output=tmp_path / "labels.csv", like="groom/0-0.mp4")


def test_segments_and_namesakes_are_found_again(tmp_path):
    sounds = iter(sorted((ROOT / "tests/released/c0e923b/sounds").glob("*/*")))
    for day in (tmp_path / "monday", tmp_path / "tuesday"):
        day.mkdir()
        names = [
            Path(shutil.copy(sound, day / f"{n}{sound.suffix}")).name
            for n, sound in zip(range(4), sounds, strict=False)
        ]
        write_table(
            day / "list.csv", ["path", "start_s", "end_s"], [{"path": n, "start_s": 0.1, "end_s": 0.4} for n in names]
        )
        extract(day / "list.csv", tmp_path / "store", device="cpu")
    rows = [row | {"label": "ab"[at % 2]} for at, row in enumerate(suggest(tmp_path / "store", number=5).rows)]
    write_table(tmp_path / "labels.csv", list(rows[0]), rows)
    assert len(suggest(tmp_path / "store", manifest=tmp_path / "labels.csv").rows) == 3


def test_search_by_words_and_by_an_example(unlabelled, tmp_path, words):
    search(unlabelled, "Rearing", tmp_path / "hits.csv", number=10)
    hits = read_csv(tmp_path / "hits.csv")
    assert list(hits[0]) == ["path", "start_s", "end_s", "score"]
    assert [hit["path"][:5] for hit in hits] == ["rear/"] * 10
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), key=float, reverse=True)
    assert {hit["path"] for hit in search(unlabelled, like="walk/3-1", number=3)} == {
        f"walk/3-{n}.mp4" for n in range(3)
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either words"),
        ({"text": "a dog"}, "no stream that knows words"),
        ({"like": "nowhere.mp4"}, "no file"),
        ({"like": "walk/3-1.mp4@4-2"}, "does not end after"),
        ({"like": "walk/3-1.mp4@1-2"}, "imported"),
    ],
)
def test_bad_searches(unlabelled, arguments, message):
    with pytest.raises(MsfError, match=message):
        search(unlabelled, **arguments)


def test_words_alone_give_an_ordinary_run(unlabelled, make_store, tmp_path, words, monkeypatch):
    run = train_decoder(unlabelled, tmp_path / "run", describe=CLASSES)
    assert run.metrics["accuracy"] is None and run.metrics["interval"] is None and run.clip_s == 4
    monkeypatch.setattr("msf.decoders.labelling.words.text_tower", None)
    other = make_store(seed=1, labelled=True)
    metrics = evaluate(load_run(run.path), other, tmp_path / "scores")
    assert metrics["test_clips"] == 180 and metrics["accuracy"] > 0.9


def test_the_run_is_the_model_of_the_loop(unlabelled, tmp_path, words):
    descriptions = read_descriptions(CLASSES)
    pool = ClipPool(Store(unlabelled))
    model = ClipLearner(pool, {}, descriptions).model
    decoder = model.as_decoder(pool.projection)
    logits = decoder(pool.projection.cache.batch(torch.arange(len(pool))[None])).logits[0]
    assert np.allclose(logits, model.logits(), atol=0.01)


def test_words_help_few_labels_and_add_a_class(unlabelled, make_store, tmp_path, words):
    (tmp_path / "labels.csv").write_text("path,label\ngroom/0-0.mp4,groom\nrear/0-0.mp4,rear\n")
    (tmp_path / "classes.csv").write_text("Class;Description\nGroom;grooming\nRear;\nwalk;walking\nwalk;a walk\n")
    run = train_decoder(
        unlabelled, tmp_path / "run", manifest=tmp_path / "labels.csv", describe=tmp_path / "classes.csv"
    )
    assert run.classes == ["groom", "rear", "walk"] and run.metrics["accuracy"] is None
    assert accuracy(run, make_store(seed=1)) > 0.85


def test_random_labels_alone_score_the_words(unlabelled, tmp_path, words):
    rows = answered({"path": clip.id, "split": "test"} for clip in Store(unlabelled).clips[::12])
    write_table(tmp_path / "labels.csv", ["path", "label", "split"], rows)
    metrics = train_decoder(unlabelled, tmp_path / "run", manifest=tmp_path / "labels.csv", describe=CLASSES).metrics
    assert (metrics["test_clips"], metrics["train_clips"], metrics["unlabelled_clips"]) == (15, 0, 180 - 45)
    assert metrics["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("label,text\ngroom,grooming\n", "two classes or more"),
        ("label,text\na,a mouse\nb,A Mouse\n", "same description"),
        ("label,text\n,grooming\n", "row 2: the label is empty"),
        ("label,meaning\ngroom,grooming\n", 'Is it "meaning"'),
        ("label,text\ngroom,a mouse, grooming\nrear,up\n", "more cells than columns"),
    ],
)
def test_bad_descriptions(unlabelled, tmp_path, words, table, message):
    (tmp_path / "classes.csv").write_text(table)
    with pytest.raises(MsfError, match=message):
        train_decoder(unlabelled, tmp_path / "run", describe=tmp_path / "classes.csv")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("clips", [1, 2])
def test_the_smallest_stores(tmp_path, words, clips):
    store = write_store(tmp_path / "store", [(Clip(f"{n}.jpg"), {"rgb": np.eye(12)[n : n + 1]}) for n in range(clips)])
    assert (
        len(suggest(store, describe=CLASSES).rows) == clips and search(store, "rear")[0]["path"] == f"{clips - 1}.jpg"
    )
    assert predict(train_decoder(store, tmp_path / "run", describe=CLASSES), store).rows[0]["label"] == "groom"


def test_class_names_become_words():
    names = "WalkingWithDog", "shake_hands", "TVShow", "playing with DVDs"
    assert list(map(plain_words, names)) == ["walking with dog", "shake hands", "tv show", "playing with dvds"]


def test_a_released_store_is_searched_as_it_is(tmp_path):
    released = shutil.copytree(ROOT / "tests/released/c0e923b", tmp_path / "moved")
    first = Store(released / "store").clips[0]
    copy = shutil.copy(first.path, tmp_path / "copy.mp4")
    (hit,) = search(released / "store", like=copy, number=1, device="cpu")
    assert hit["path"] == first.id and hit["score"] > 0.9


def test_real_footage_is_found_by_words(tmp_path):
    for label in ("Biking", "Swing", "WalkingWithDog"):
        shutil.copytree(
            real_data("ucf12") / label, tmp_path / "videos" / label, ignore=lambda _, names: sorted(names)[1:]
        )
    extract(tmp_path / "videos", tmp_path / "store", preset="fast", streams="rgb", device="cpu")
    for text, label in (("riding a bicycle", "Biking"), ("a child on a swing", "Swing"), ("a dog", "Walking")):
        assert search(tmp_path / "store", text)[0]["path"].startswith(label)
