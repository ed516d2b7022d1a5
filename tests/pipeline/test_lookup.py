"""A table's rows find their own clips, though cameras repeat their file names."""

import numpy as np
import pytest

from msf.decoders.commands.evaluate_timelines import clips_of_test_list
from msf.decoders.data.examples import relabel
from msf.pipeline import MsfError, Store, extract


def store_of(tmp_path, *days):
    for number, day in enumerate(("day1", "day2")):
        (tmp_path / "data" / day).mkdir(parents=True)
        np.save(tmp_path / "data" / day / "take.npy", np.full((2, 3), number, np.float32))
    for day in days:
        extract(tmp_path / "data" / day, tmp_path / "store")
    return Store(tmp_path / "store")


def labels_from(store, folder, *rows):
    folder.mkdir(exist_ok=True)
    (folder / "labels.csv").write_text("\n".join(["path,label", *rows]))
    return {clip.path.parent.name: clip.clip.labels for clip in relabel(store, folder / "labels.csv")}


@pytest.mark.parametrize("folder", ["data", "elsewhere"])
@pytest.mark.parametrize("days", [["day1"], ["day2"], ["day1", "day2"]])
def test_a_namesake_in_another_folder_keeps_its_label_to_itself(tmp_path, days, folder):
    found = labels_from(store_of(tmp_path, *days), tmp_path / folder, "day1/take.npy,day1", "day2/take.npy,day2")
    assert found == {day: (day,) for day in days}


def test_a_name_that_fits_two_stored_files_is_refused(tmp_path):
    with pytest.raises(MsfError, match=r"could be .*day1.* or .*day2"):
        labels_from(store_of(tmp_path, "day1", "day2"), tmp_path / "elsewhere", "take.npy,a")


def test_a_test_list_names_one_of_two_namesakes(tmp_path):
    clips = store_of(tmp_path, "day1", "day2").clips
    (tmp_path / "test.txt").write_text("day2/take.npy\n")
    assert [clip.path.parent.name for clip in clips_of_test_list(clips, tmp_path / "test.txt")] == ["day2"]


def test_two_names_that_fit_one_stored_file_alike_are_refused(tmp_path):
    store = store_of(tmp_path, "day1")
    with pytest.raises(MsfError, match="could both be"):
        labels_from(store, tmp_path / "elsewhere", "monday/take.npy,a", "tuesday/take.npy,b")
    assert labels_from(store, tmp_path / "elsewhere", "monday/take.npy,a", "take.npy,a") == {"day1": ("a",)}
