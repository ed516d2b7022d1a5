"""A table of labels stays with its clips while files are renamed, moved and joined by namesakes."""

import logging

import pytest
from tables import write

from msf.decoders.data.examples import relabel
from msf.pipeline import MsfError, Store
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.changes import refuse_outdated
from msf.pipeline.store.registration import register_source
from msf.pipeline.store.writer import StoreWriter


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"may/day 1/a.mp4": "may a", "may/day 1/b.mp4": "may b", "june/day 1/a.mp4": "june a"})
    register("may")
    return tmp_path


def register(source):
    with StoreWriter("store", [Recipe("rgb", "frames")], {}, overwrite=False) as writer:
        register_source(list_source(source), ["rgb"], writer, lambda file: True)


def labels(desk, *lines):
    """By each file's content."""
    table = write(desk, {"labels.csv": "\n".join(["path,label,reason,guess", *lines])})
    return {clip.path.read_text(): clip.clip.labels[0] for clip in relabel(Store("store"), table)}


def test_folders_that_are_no_classes_do_not_outdate_the_store(desk):
    refuse_outdated(store := Store("store"))
    assert [clip.clip.labels for clip in store.clips] == [(), ()]


def test_a_list_of_suggestions_is_read_back_without_a_word(desk, caplog, monkeypatch):
    register("june/day 1")
    monkeypatch.setattr(logging.getLogger("msf"), "propagate", True)
    assert labels(desk, "a.mp4,x,varied,y") == {"june a": "x"}
    assert not caplog.messages


@pytest.mark.parametrize("name", ["day 1/a.mp4", "may/day 1/a.mp4"])
def test_labels_outlast_renaming(name, desk):
    for old, new in (("day 1", "monday"), ("monday/a.mp4", "first.mp4")):
        (desk / "may" / old).rename(desk / "may" / new)
        register("may")
        assert labels(desk, f"{name},x") == {"may a": "x"}


def test_a_later_namesake_takes_no_label(desk):
    register("june")
    register("may")
    assert labels(desk, "day 1/a.mp4,x") == {"may a": "x"}
    assert labels(desk, "/old/disk/may/day 1/a.mp4,x", "/old/disk/june/day 1/a.mp4,y") == {"may a": "x", "june a": "y"}
    with pytest.raises(MsfError, match="could be"):
        labels(desk, "old/day 1/a.mp4,x")


def test_a_namesake_outside_the_store_gives_no_label(desk):
    assert labels(desk, "may/day 1/b.mp4,x", "june/day 1/a.mp4,y") == {"may b": "x"}
