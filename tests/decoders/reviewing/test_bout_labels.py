"""The labels file of recordings, as training reads it."""

import pytest
from helpers import read_csv
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from msf.decoders.reviewing.labels.marks import ConflictError, Edit, Mark
from msf.pipeline import Store
from msf.pipeline.recordings.bouts import union
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.system.errors import MsfError

STARTS = {
    "no rows": "path,label\n",
    "scored time implied": "path,label,start_s,end_s\na.mp4,groom;rear,2,4\na.mp4,rear,26,28\n",
    "on every row": "path,label,start_s,end_s,scored_from_s,scored_to_s\na.mp4,groom,2,4,0,15\na.mp4,rear,6,8,0,15\n",
    "one bound": "path;label;Start (ms);Duration (ms);scored_to_s\na.mp4;groom;2000;1500,5;15\n",
}


def mark(label, start_s, end_s, item="a.mp4"):
    return Mark(item, (label,) * bool(label), start_s, end_s)


def as_read(store, labels):
    (recording,) = (each for each in stored_recordings(Store(store), labels, quiet=True) if each.id == "a.mp4")
    return [(bout.label, bout.start_s, bout.end_s) for bout in recording.bouts], list(recording.scored)


def test_a_new_file_says_what_the_store_says(recordings_store, tmp_path, session_of):
    session_of(recordings_store, labels := tmp_path / "labels.csv")
    assert as_read(recordings_store, labels) == as_read(recordings_store, None)


def test_time_beside_a_lone_bout_is_not_background(recordings_store, tmp_path, session_of):
    (labels := tmp_path / "labels.csv").write_text(STARTS["no rows"])
    session = session_of(recordings_store, labels)
    session.edit(Edit((), (mark("groom", 2, 28),)))
    session.edit(Edit((mark("groom", 2, 28),), (mark("groom", 3, 27),)))
    assert as_read(recordings_store, labels) == ([("groom", 3, 27)], [(3, 27)])
    session.edit(Edit((), (mark("", 0, 10),)))
    assert as_read(recordings_store, labels)[1] == [(0, 27)]
    with pytest.raises(ConflictError):
        session.edit(Edit((mark("groom", 2, 28),), (mark("rear", 2, 28),)))


def test_rows_follow_media_that_have_moved_and_pass_over_a_namesake(recordings_store, tmp_path, session_of):
    home = Store(recordings_store).listings[0].source.root.name
    text = f"path,label,start_s,end_s\n{home}/a.mp4,groom,2,4\nother/a.mp4,rear,8,9\n"
    (labels := tmp_path / "labels.csv").write_text(text)
    session_of(recordings_store, labels).edit(Edit((), (mark("rear", 5, 6),)))
    assert as_read(recordings_store, labels)[0] == [("groom", 2, 4), ("rear", 5, 6)]
    assert {row["path"] for row in read_csv(labels)} == {f"{home}/a.mp4", "other/a.mp4"}


def test_a_bout_keeps_its_other_columns(recordings_store, tmp_path, session_of):
    text = "path,label,start_s,end_s,group,note\na.mp4,groom,2,4,g,unsure\nb.mp4,rear,0:01,0:29,h,kept\n"
    (labels := tmp_path / "labels.csv").write_text(text)
    session = session_of(recordings_store, labels)
    session.edit(Edit((mark("groom", 2, 4),), (mark("groom", 2, 3), mark("groom", 3, 4))))
    session.edit(Edit((mark("groom", 3, 4),), ()))
    session.edit(Edit((), (mark("groom", 3, 4), mark("rear", 5, 6))))
    rows = [(row["label"], row["end_s"], row["group"], row["note"]) for row in read_csv(labels) if row["label"]]
    assert rows == [
        *(("groom", "3", "g", "unsure"), ("rear", "0:29", "h", "kept")),
        *(("groom", "4", "g", "unsure"), ("rear", "6", "g", "")),
    ]


def test_an_older_copy_loses_no_bout_and_keeps_its_own_corrections(recordings_store, tmp_path, session_of):
    (labels := tmp_path / "labels.csv").write_text(opened := STARTS["on every row"])
    session = session_of(recordings_store, labels)
    session.edit(Edit((mark("groom", 2, 4),), (mark("groom", 2, 5),)))
    session.edit(Edit((), (mark("rear", 20, 21), mark("rear", 22, 23))))
    labels.write_text(opened.replace("2,4", "1,3"))
    session.state()
    bouts = [("groom", 1, 3), ("rear", 6, 8), ("rear", 20, 21), ("rear", 22, 23)]
    assert as_read(recordings_store, labels) == (bouts, [(0, 15), (20, 21), (22, 23)])


def test_a_sheet_in_frames_is_a_start_for_a_new_file(recordings_store, tmp_path, session_of):
    (sheet := tmp_path / "frames.csv").write_text("path,label,start_frame,end_frame,fps\na.mp4,groom,20,279,10\n")
    with pytest.raises(MsfError, match="pass this one as --manifest"):
        session_of(recordings_store, sheet)
    session_of(recordings_store, labels := tmp_path / "labels.csv", manifest=sheet)
    assert as_read(recordings_store, labels) == ([("groom", 2, 28)], [(0, 30)])


STEPS = st.tuples(
    st.sampled_from(["", "groom", "rear", None]), st.integers(0, 25), st.integers(1, 5), st.integers(0, 6)
)


@pytest.mark.parametrize("start", STARTS)
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(STEPS, min_size=3, max_size=8))
def test_the_file_says_what_the_page_shows(recordings_store, tmp_path_factory, session_of, start, steps):
    """A step adds a mark, unless its label is None, and removes the mark of its number, if there is one."""
    (labels := tmp_path_factory.mktemp("edits") / "labels.csv").write_text(STARTS[start])
    session = session_of(recordings_store, labels)
    for label, start_s, length_s, number in steps:
        removed = session.file.rows.marks.get("a.mp4", ())[number : number + 1]
        session.edit(Edit(removed, () if label is None else (mark(label, start_s, start_s + length_s),)))
    if shown := session.file.rows.marks.get("a.mp4"):
        assert set(session_of(recordings_store, labels).file.rows.marks["a.mp4"]) == set(shown)
        assert as_read(recordings_store, labels)[1] == union(each.span for each in shown)
