"""The labels file of clips: what is written, what is left alone, and what other programs do to it."""

from dataclasses import replace

import pytest
from helpers import read_csv, toy_clips, write_store

from msf.decoders.data.examples import relabel
from msf.decoders.reviewing.labels.marks import ConflictError, Edit, Mark
from msf.pipeline import Store
from msf.pipeline.datasets.clips import Clip
from msf.pipeline.media.region import Region
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import MsfError, UsageError

A, B, C, D = (f"a/{group}-0.mp4" for group in range(4))


def give(session, item, *labels, was=()):
    session.edit(Edit((Mark(item, was),) * bool(was), (Mark(item, labels),) * bool(labels)))


def labels_in(store, path):
    return {clip.id: clip.clip.labels for clip in relabel(Store(store), path) if clip.clip.labels}


@pytest.fixture
def labels(tmp_path):
    (path := tmp_path / "labels.csv").write_text("path,label\n")
    return path


def test_a_new_file_starts_with_the_labels_and_groups_of_the_store(toy_store, tmp_path, session_of):
    session = session_of(toy_store, path := tmp_path / "new.csv")
    assert [clip.clip for clip in relabel(Store(toy_store), path)] == [clip.clip for clip in Store(toy_store).clips]
    give(session, A, "b", "=new", was=("a",))
    assert labels_in(toy_store, path)[A] == ("b", "=new")


def test_all_else_in_a_manifest_stays_as_it_is(toy_store, labels, session_of):
    lines = ["\ufeffMy study;;", "File;Class;Notes", f'{A};a;"two\r\nlines"', "", f"{B};  b;x", "elsewhere.mp4;c;=1+1"]
    labels.write_bytes(before := "\r\n".join(lines).encode())
    labels.chmod(0o640)
    session = session_of(toy_store, labels)
    give(session, A, "B", was=("a",))
    assert labels.read_bytes() == before.replace(b"mp4;a;", b"mp4;b;")
    give(session, C, "-c")
    assert labels_in(toy_store, labels) == {A: ("b",), B: ("b",), C: ("-c",)}
    give(session, C, was=("-c",))
    give(session, B, was=("b",))
    assert labels.read_bytes().decode().split("\r\n")[1:] == [
        *("File;Class;Notes;split", f'{A};b;"two', 'lines";', "", f"{B};;x;", "elsewhere.mp4;c;=1+1;", ""),
    ]
    assert labels.stat().st_mode & 0o777 == 0o640


def test_new_rows_and_columns_keep_the_groups_and_splits_of_the_store(labels, tmp_path, session_of):
    clips = [(replace(c, split="test" if "/0-" in c.file else None), arrays) for c, arrays in toy_clips(groups=4)]
    store = write_store(tmp_path / "store", clips)
    labels.write_text(f"path,label,group\n{A},a,own\n")
    give(session_of(store, labels), B, "a")
    assert [(row["group"], row["split"]) for row in read_csv(labels)] == [("own", "test"), ("a-1", "train")]


def test_a_split_that_the_sheet_gives_is_kept(toy_store, labels, session_of):
    labels.write_text(f"path,label,split\n{A},,val\n")
    give(session_of(toy_store, labels), A, "a")
    assert labels.read_text() == f"path,label,split\n{A},a,val\n"


def test_the_rows_of_individuals_name_them(tmp_path, session_of):
    regions = [Segment(1, 2, individual=Region(x, 0, 40, 40)) for x in (0, 40)]
    clips = [(Clip("cages.mp4", region), {"rgb": [[at, 1]]}) for at, region in enumerate(regions)]
    store, labels = write_store(tmp_path / "store", clips), tmp_path / "new.csv"
    give(session_of(store, labels), "cages.mp4#40,0,40,40@1-2", "a")
    assert labels_in(store, labels) == {"cages.mp4#40,0,40,40@1-2": ("a",)}
    assert list(session_of(store, labels).file.rows.marks) == ["cages.mp4#40,0,40,40@1-2"]


def test_a_second_tab_overwrites_nothing_that_it_has_not_seen(toy_store, labels, session_of):
    session = session_of(toy_store, labels)
    give(session, A, "a")
    give(session, A, "a")  # the same edit again, as after a lost answer
    with pytest.raises(ConflictError):
        give(session, A, "b")
    assert labels_in(toy_store, labels) == {A: ("a",)}


def test_what_a_spreadsheet_changes_on_purpose_stands(toy_store, labels, session_of):
    session = session_of(toy_store, labels)
    for item in (A, B, C):
        give(session, item, "a")
    header, first, _, last = labels.read_text().splitlines()
    labels.write_text("\n".join([header, first, last.replace(",a,", ",c,"), "b/0-0.mp4,b"]))
    give(session, D, "a")
    assert labels_in(toy_store, labels) == {A: ("a",), C: ("c",), D: ("a",), "b/0-0.mp4": ("b",)}


def test_an_older_copy_that_is_saved_over_the_file_loses_nothing(toy_store, labels, session_of):
    session = session_of(toy_store, labels)
    give(session, A, "a")
    give(session, B, "a")
    opened = labels.read_text()
    give(session, C, "c")
    give(session, A, "b", was=("a",))
    give(session, B, was=("a",))
    for _ in range(2):  # the spreadsheet stays open, and saves again
        labels.write_text(opened + f"{D},d\n")
        assert "put back" in session.state()["notice"]["text"]
        assert labels_in(toy_store, labels) == {A: ("b",), C: ("c",), D: ("d",)}


@pytest.mark.parametrize("restore", [True, False])
def test_edits_that_went_missing_between_sessions_are_offered(toy_store, labels, session_of, restore):
    session = session_of(toy_store, labels)
    give(session, A, "a")
    opened = labels.read_text()
    give(session, B, "b")
    labels.write_text(opened)
    session = session_of(toy_store, labels)
    assert (session.state()["offered"], labels.read_text()) == (1, opened)
    session.answer_offer(restore=restore)
    assert (B in labels_in(toy_store, labels)) == restore
    assert session_of(toy_store, labels).state()["offered"] == 0


def test_a_file_that_cannot_be_read_is_not_written(toy_store, labels, session_of):
    session = session_of(toy_store, labels)
    labels.write_text(broken := f"path,label\n{A},a,b,c\n")
    with pytest.raises(MsfError, match="row 2: more cells"):
        give(session, B, "b")
    assert "row 2" in session.state()["problem"]
    assert labels.read_text() == broken


def test_an_edit_that_failed_is_not_confirmed_until_it_is_written(toy_store, labels, session_of, monkeypatch):
    session = session_of(toy_store, labels)
    with monkeypatch.context() as patch:
        patch.setattr("os.access", lambda *_: False)
        for _ in range(2):
            with pytest.raises(MsfError, match="read-only"):
                give(session, A, "a")
    give(session, A, "a")
    labels.unlink()
    give(session, B, "b")
    assert labels_in(toy_store, labels) == {A: ("a",), B: ("b",)}


@pytest.mark.parametrize("name", ["a;b", "a, b", "['a']", " ", "x" * 101, "bell\a"])
def test_a_name_that_would_be_misread_is_refused(toy_store, tmp_path, session_of, name):
    with pytest.raises(UsageError):
        give(session_of(toy_store, tmp_path / "new.csv"), A, name, was=("a",))
