"""Several sources for one store: sheets that add a column, corrections, and the outputs of `predict`."""

import shutil

import pytest
from helpers import SMALL, ffmpeg
from tables import rows, silence, touch, write

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.files import BoutOptions, write_bout_files
from msf.pipeline import MsfError, Store, extract, remove_source
from msf.pipeline.recordings.stored import Bout, stored_recordings
from msf.pipeline.system.log import collected_warnings

HEADER = "path,label,start_s,end_s"
OWL, BAT = Bout("owl", 1, 2), Bout("bat", 3, 4)


@pytest.fixture
def data(tmp_path):
    """One of three recordings is annotated."""
    for seconds, name in enumerate(("mon/a.wav", "mon/b.wav", "tue/c.wav"), 6):
        silence(touch(tmp_path / "data", name) / name, seconds)
    write(tmp_path / "data", {"mon/a.txt": "1.0\t2.0\towl\n3.0\t4.0\tbat"})
    return tmp_path / "data"


@pytest.fixture
def store(data, tmp_path):
    extract(data, tmp_path / "store", recordings=True)
    return tmp_path / "store"


def state(store, manifest=None):
    return {found.path.stem: (found.bouts, found.scored) for found in stored_recordings(Store(store), manifest)}


def add(store, name, *lines):
    extract(write(store.parent, {name: "\n".join(lines)}), store)


def predict(output, data, tools):
    bouts = {"mon/a.wav": (Bout("fox", 0, 1),), "tue/c.wav": ()}
    ethograms = [Ethogram(f"data/{name}", data / name, 6, found) for name, found in bouts.items()]
    write_bout_files(output, ethograms, ["fox"], BoutOptions.of(1, tools))


def test_a_few_annotations_win_over_the_folders(data, store):
    expected = {"a": ((OWL, BAT), ((0, 6),)), "b": ((), ()), "c": ((), ())}
    assert state(store) == expected
    extract(data, store)
    assert state(store) == expected


def test_scored_time_labels_and_groups_are_separate_columns(store):
    sheet = write(store.parent, {"scored.csv": "path,scored_from_s,scored_to_s\ndata/mon/a.wav,0,5"})
    assert state(store, sheet) == {"a": ((OWL, BAT), ((0, 5),))}
    extract(sheet, store)
    assert state(store)["a"] == ((OWL, BAT), ((0, 5),))
    add(store, "fixed.csv", f"{HEADER},group", "data/mon/a.wav,owl,1,2,x")
    add(store, "groups.csv", "path,group", "data/mon/a.wav,y")
    assert state(store)["a"] == ((OWL,), ((0, 5),))
    assert [found.group for found in stored_recordings(Store(store)) if found.bouts] == ["y"]
    add(store, "further.csv", HEADER, "data/mon/a.wav,owl,5.5,6")
    assert state(store)["a"][0] == (Bout("owl", 5.5, 6),)
    add(store, "nothing.csv", "path,label,scored_from_s,scored_to_s", "data/mon/a.wav,,0,4")
    assert state(store)["a"] == ((), ((0, 4),))


def test_replacing_labels_is_announced_once_and_can_be_undone(data, store):
    for expected in (1, 0):
        with collected_warnings() as warnings:
            add(store, "one.csv", HEADER, "data/mon/a.wav,owl,1,2")
        said = f"1 label of 1 recording (mon/a.wav) from {data}. To undo that, run `msf remove-source"
        assert sum(said in warning for warning in warnings) == expected
    remove_source(store, store.parent / "one.csv")
    assert state(store)["a"][0] == (OWL, BAT)


def test_a_folder_is_read_without_what_predict_wrote_there(data, capsys):
    predict(data / "bouts.csv", data, "raven,audacity,elan,boris")
    write(data, {"mine.raven/b.txt": "1.0\t2.0\towl", "mine.summary.csv": "path,count\nb.wav,1"})
    assert rows(data, recordings=True) == ["mon/a.wav@1-2 owl", "mon/a.wav@3-4 bat", "mon/b.wav@1-2 owl", "tue/c.wav"]
    assert "outputs of `predict`" in capsys.readouterr().err


@pytest.mark.parametrize("tool", ["raven", "audacity"])
def test_a_recording_without_bouts_is_read_back(data, store, tool):
    predict(data.parent / "bouts.csv", data, tool)
    extract(data.parent / f"bouts.{tool}", store)
    assert (state(store)["a"][0], state(store)["c"]) == ((Bout("fox", 0, 1),), ((), ((0, 8),)))


def test_an_empty_table_finds_its_recording_beside_the_others(data, tmp_path):
    predict(tmp_path / "bouts.csv", data, "raven")
    tables = shutil.move(tmp_path / "bouts.raven", tmp_path / "tables")
    (tables / "c.Table.1.selections.txt").rename(tables / "b.Table.1.selections.txt")
    assert rows(tables) == ["a.wav@0-1 fox", "b.wav"]


def test_a_correction_may_give_the_ids_of_the_store(store):
    for label in ("fox", "elk"):
        add(store, "fix.csv", HEADER, f"tue/c.wav,{label},1,2")
        assert state(store)["c"][0] == (Bout(label, 1, 2),)
    silence(store.parent / "new.wav", 1)
    with pytest.raises(MsfError, match=r'no file "mon/b\.wav"'):
        add(store, "other.csv", HEADER, "new.wav,fox,0,1", "mon/b.wav,fox,1,2")


@pytest.mark.parametrize(("recordings", "streams"), [(False, None), (True, "flow_x")])
def test_without_options_a_store_keeps_its_recipes(tmp_path, recordings, streams):
    video = ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64", "-t", 1, touch(tmp_path / "data", "x") / "a.mp4")
    extract(video, store := tmp_path / "store", recordings=recordings, streams=streams, **SMALL)
    before = Store(store).recipes
    sheet = write(tmp_path, {"fixes/fix.csv": "path,label\na.mp4,walk"})
    assert extract(sheet, store).computed == 0
    assert Store(store).recipes == before
    with pytest.raises(MsfError, match="another recipe"):
        extract(sheet, store, preset="default")
