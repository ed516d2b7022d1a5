"""Folders and sheets as people keep them: by day, with a file named once, with a column for the animal."""

from datetime import time

import openpyxl
import pytest
from tables import rows, silence, touch, write

from msf.pipeline import MsfError, Store, extract
from msf.pipeline.datasets.sources import list_source


def groups(source, **options):
    return [clip.group for clip in list_source(source, **options).clips]


@pytest.mark.parametrize(
    "folders", [("day 1", "Day_2"), ("2026-03-01", "02.03.2026"), ("100GOPRO", "101GOPRO"), ("DCIM", "cam2")]
)
def test_folders_of_days_and_cards_are_no_classes_unless_one_says_so(folders, tmp_path):
    touch(tmp_path, *(f"{name}/a.mp4" for name in folders))
    assert rows(tmp_path) == sorted(f"{name}/a.mp4" for name in folders)
    assert rows(tmp_path, columns={"label": "folder"}) == sorted(f"{name}/a.mp4 {name}" for name in folders)


@pytest.mark.parametrize("folders", [("day", "night"), ("0", "1"), ("class_1", "class_2"), ("day 1", "dive")])
def test_other_folders_are_classes_unless_one_says_no(folders, tmp_path):
    touch(tmp_path, *(f"{name}/a.mp4" for name in folders))
    assert rows(tmp_path) == sorted(f"{name}/a.mp4 {name}" for name in folders)
    unlabelled = sorted(f"{name}/a.mp4" for name in folders)
    assert rows(tmp_path, columns={"label": ""}) == rows(tmp_path, columns={"group": "folder"}) == unlabelled
    assert set(groups(tmp_path, columns={"group": "folder"})) == set(folders)


def test_a_folder_of_unlabelled_files_is_no_class(tmp_path):
    touch(tmp_path, "cat/a.mp4", "dog/b.mp4", "Unlabeled/c.mp4")
    assert rows(tmp_path) == ["Unlabeled/c.mp4", "cat/a.mp4 cat", "dog/b.mp4 dog"]
    assert "Unlabeled/c.mp4 Unlabeled" in rows(tmp_path, columns={"label": "folder"})


@pytest.mark.parametrize("held_out", ["test", "eval"])
def test_splits_stay_splits_beside_another_folder(held_out, tmp_path):
    touch(tmp_path, "all/cat/a.mp4", f"{held_out}/cat/b.mp4", "train/cat/a.mp4")
    found = [(clip.labels, clip.split) for clip in list_source(tmp_path).clips]
    assert found == [((), None), (("cat",), "test"), (("cat",), "train")]


def test_a_train_may_be_a_class(tmp_path):
    assert rows(touch(tmp_path, "bus/a.mp4", "train/b.mp4")) == ["bus/a.mp4 bus", "train/b.mp4 train"]


def test_a_missing_file_is_not_taken_for_its_namesake_in_the_next_folder(tmp_path):
    touch(tmp_path, "mouse1/top/video.mp4", "cat/1.mp4", "dog/2.mp4")
    for there, missing in (("mouse1/top/video.mp4", "mouse2/top/video.mp4"), ("cat/1.mp4", "dog/1.mp4")):
        assert len(rows(write(tmp_path, {"sheet.csv": f"path,label\nD:/study/{there},x"}))) == 1
        with pytest.raises(MsfError, match=f'row 3: no file "D:/study/{missing}"'):
            rows(write(tmp_path, {"sheet.csv": f"path,label\nD:/study/{there},x\nD:/study/{missing},y"}))
    write(tmp_path, {"mouse1/top/video.txt": "0\t1\tgroom", "mouse2/top/video.txt": "2\t3\trear"})
    assert rows(tmp_path, recordings=True) == ["cat/1.mp4", "dog/2.mp4", "mouse1/top/video.mp4@0-1 groom"]


def test_minutes_that_a_spreadsheet_took_for_hours_are_refused(tmp_path):
    silence(tmp_path / "a.wav", 130, rate=1000)
    book = openpyxl.Workbook()
    for cells in (["path", "label", "start", "end"], ["a.wav", "x", time(0, 1, 3, 500_000), time(1, 10)]):
        book.active.append(cells)
    book.save(tmp_path / "sheet.xlsx")
    with pytest.raises(MsfError, match='row 2: end is "01:10:00", but the file lasts 130 s'):
        rows(tmp_path / "sheet.xlsx")
    rounded = {"broken.mp4": "", "sheet.csv": "path,start,end\na.wav,0:01:00,0:03:00\nbroken.mp4,0,1:00:00"}
    assert rows(write(tmp_path, rounded)) == ["a.wav@60-180", "broken.mp4@0-3600"]


def test_a_date_and_time_in_a_name_are_not_those_of_kinetics(tmp_path):
    touch(tmp_path, "cage_a_left_260301_120000.mp4", "abcdefghijk_000005_000015.mp4")
    assert [clip.named_group for clip in list_source(tmp_path).clips] == ["abcdefghijk", None]


def test_folders_stay_groups_when_files_and_annotations_are_added(tmp_path, capsys):
    for number, columns in ((1, None), (1, {"group": "folder"}), (2, None)):
        (folder := tmp_path / f"mice/m{number}").mkdir(parents=True, exist_ok=True)
        silence(folder / "call.wav", number)
        extract(folder.parent, tmp_path / "store", columns=columns, workers=1)
    assert capsys.readouterr().err.count("The folders give") == 1
    assert [(each.clip.labels, each.clip.group) for each in Store(tmp_path / "store").clips] == [((), "m1"), ((), "m2")]
    write(folder, {"call.txt": "0\t1\tsqueak"})
    assert rows(folder.parent, columns={"group": "folder"}) == ["m1/call.wav", "m2/call.wav@0-1 squeak"]
    assert groups(folder.parent, columns={"group": "folder"}) == ["m2", "m1"]


def test_a_file_that_is_named_once_goes_on_in_the_rows_below(tmp_path):
    touch(tmp_path, "a.mp4", "b.mp4")
    text = "video,label,start,end,group\na.mp4,x,0,1,g\n,y,1,2,\nb.mp4,x,3,4,h\n,y,5,6,\n"
    sheet = write(tmp_path, {"sheet.csv": text})
    assert rows(sheet) == ["a.mp4@0-1 x", "a.mp4@1-2 y", "b.mp4@3-4 x", "b.mp4@5-6 y"]
    assert groups(sheet) == ["g", "g", "h", "h"]
    for slip in (text + "b.mp4,x,7,8,h\n", "video,label\na.mp4,x\n,y\n"):
        with pytest.raises(MsfError, match="row 3: the path is empty"):
            rows(write(tmp_path, {"sheet.csv": slip}))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("a,x,m1 b,y,m1 c,x,m2 d,y,m3", ["m1", "m1", "m2", "m3"]),
        ("a,x,male a,y,female b,y,male c,x,pup d,x,pup", [None] * 5),  # roles
        ("a,m1,m1 b,m1,m1 c,m2,m2 d,m3,m3", [None] * 4),  # what is classified
        ("a,x,m1 b,y,m1 c,x,m1 d,y,m1", [None] * 4),
    ],
)
def test_an_animal_in_several_files_is_a_group(cells, expected, tmp_path):
    touch(tmp_path, "a.mp4", "b.mp4", "c.mp4", "d.mp4")
    sheet = write(tmp_path, {"sheet.csv": "\n".join(["path,label,Mouse ID", *cells.split()])})
    assert groups(sheet) == expected
    assert not any(groups(sheet, columns={"group": ""}))
