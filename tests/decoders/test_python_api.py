"""What Python users hold: tables and lists in place of files, arrays of a store, and arguments of the wrong type."""

import html
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, write_store
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from toy_recordings import toy_recordings

from msf import decoders, pipeline
from msf.decoders import load_arrays, predict
from msf.pipeline import Manifest, MsfError, Store, extract
from msf.pipeline.datasets.clips import Clip

EXPORTED = [getattr(package, name) for package in (pipeline, decoders) for name in package.__all__]


@pytest.mark.parametrize("function", [each for each in EXPORTED if each is not MsfError], ids=lambda f: f.__name__)
def test_every_exported_function_names_an_argument_of_the_wrong_type(function):
    required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    wrong = {p.name: object() for p in required if p.kind != p.VAR_KEYWORD}
    if wrong:
        with pytest.raises(MsfError, match=r"must be .*, not an object"):
            function(**wrong)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": 0}, "sources must be a path or a list of paths, not 0"),
        ({"sources": []}, "at least one source"),
        ({"sources": pd.DataFrame()}, "sources is empty"),
        ({"sources": [np.zeros((480, 640, 3), np.uint8)] * 10_000}, r"has an array of shape \(480, 640, 3\).*_frames"),
        ({"sources": np.zeros((100, 48, 64, 3), np.uint8)}, "predict_frames"),
        ({"sources": "x", "workers": "2"}, "workers must be a whole number, not '2'"),
        ({"sources": "x", "timeline": "no"}, "timeline must be True or False"),
        ({"sources": pd.DataFrame({"path": ["absent.mp4"]})}, 'sources, row 0: no file "absent.mp4"'),
        ({"sources": pd.DataFrame({"path": [b"absent.mp4"]}).set_index("path", drop=False)}, 'no file "absent.mp4"'),
        ({"sources": pd.DataFrame([["a.mp4", "b.mp4"]], columns=["path"] * 2)}, "several columns named path"),
    ],
)
def test_wrong_arguments_say_what_to_pass(run, arguments, message):
    with pytest.raises(MsfError, match=message):
        predict(run, **arguments)


def labels_in(store):
    return {Path(clip.id).name: clip.clip.labels for clip in Store(store).clips}


def test_tables_and_lists_are_sources(videos, run, tmp_path, monkeypatch):
    monkeypatch.chdir(videos)
    first, second = (str(next(Path().glob(f"{name}/*.mp4"))) for name in run.classes[:2])
    names, options = [Path(first).name, Path(second).name], SMALL | {"streams": "rgb"}
    extract(iter([first, second]), tmp_path / "store", **options)
    assert labels_in(tmp_path / "store") == {name: (label,) for name, label in zip(names, run.classes, strict=False)}
    for labels in (["a", "b"], ["c", "d"], ["a", "b"]):  # the table that was passed last counts
        table = pd.DataFrame({"path": [first, second], "Verhalten": labels, "group": [1, None]}).set_index("path")
        assert extract(Manifest(table, {"label": "Verhalten"}), tmp_path / "store", **options).computed == 0
        assert labels_in(tmp_path / "store") == {name: (label,) for name, label in zip(names, labels, strict=True)}
    assert [clip.clip.group for clip in Store(tmp_path / "store").clips] == ["1", None]
    (row,) = predict(run, pd.DataFrame({"path": [first], "start_s": [0.2], "end_s": [0.9]})).rows
    assert (row["path"], row["start_s"], row["end_s"]) == (first, 0.2, 0.9)


def test_a_store_as_arrays(toy_store):
    X, y, groups = load_arrays(toy_store)
    assert X.shape == (72, 48) and set(y) == {"a", "b", "c"} and len(set(groups)) == 24
    assert cross_val_score(RidgeClassifier(), X, y, groups=groups, cv=GroupKFold(3)).mean() > 0.9
    ids = [clip.id for clip in Store(toy_store).clips]
    assert load_arrays(toy_store, streams="rgb", manifest=ids[:5])[0].tolist() == X[:5, :24].tolist()
    table = pd.DataFrame({"path": ids[:2], "label": [["x", "y"], ["y"]]})
    assert load_arrays(toy_store, manifest=table)[1].tolist() == [[1, 1], [0, 1]]


def test_arrays_leave_out_unlabelled_clips_and_mark_missing_streams(tmp_path):
    both = {"rgb": np.ones((2, 2)), "motion": np.ones((2, 1))}
    clips = [(Clip("a.mp4", labels=("a",)), both), (Clip("b.mp4", labels=("b",)), {"rgb": [[1, 2], [3, 4]]})]
    X, y, _ = load_arrays(write_store(tmp_path, [*clips, (Clip("c.mp4"), both)]))
    np.testing.assert_equal(X, [[1, 1, 1], [2, 3, np.nan]])
    assert y.tolist() == ["a", "b"]


def test_recordings_as_arrays_have_a_row_for_each_step(tmp_path):
    X, y, groups = load_arrays(toy_recordings(tmp_path, files=3))
    assert X.shape == (750, 24) and set(y) == {"", "groom", "rear"} and np.bincount(groups).tolist() == [250] * 3
    assert cross_val_score(RidgeClassifier(), X, y, groups=groups, cv=GroupKFold(3)).mean() > 0.9


def test_a_run_shows_its_report_in_a_notebook(run):
    shown = run._repr_html_()
    assert shown.count("<") == 2
    assert f"{100 * run.metrics['accuracy']:.1f}" in html.unescape(shown)
