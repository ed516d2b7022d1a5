import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msf.pipeline.datasets.background import with_background
from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.media.segment import Segment
from msf.pipeline.recordings.bouts import Bout, union, without
from msf.pipeline.recordings.gaps import scored_gaps
from msf.pipeline.recordings.labels import bouts_of, label_warnings
from msf.pipeline.recordings.listed import rows_by_recording
from msf.pipeline.recordings.scored import scored_time


def row(start_s, end_s, label="a", file="f", **columns):
    return Clip(file, Segment(start_s, end_s), (label,) if label else (), **columns)


def regular(file, from_s=3, to_s=100):
    return [row(start_s, start_s + 2, file=file) for start_s in range(from_s, to_s, 6)]


def scored(rows, **durations_s):
    return scored_time(rows_by_recording(rows), durations_s)


def test_a_long_head_or_tail_is_left_out_and_short_ones_stay():
    time = scored(regular("whole") + regular("half") + regular("late", 300, 400), whole=105, half=200, late=402)
    assert time.spans == {"whole": [(0, 105)], "half": [(0, 101)], "late": [(300, 402)]}
    assert "half from 101.0 to 200.0 s" in time.describe_left_out()


def test_files_that_are_all_half_scored_do_not_vouch_for_each_other():
    time = scored([event for file in "abc" for event in regular(file)], a=200, b=200, c=200)
    assert list(time.spans.values()) == [[(0, 101)]] * 3


def test_a_sheet_that_labels_every_moment_ends_with_its_last_row():
    rows = [row(at, at + 5, "ab"[at % 2], file) for file in "fg" for at in range(0, 50, 5)]
    assert scored(rows, f=100, g=100).spans == {"f": [(0, 50)], "g": [(0, 50)]}


def test_files_with_one_event_each_keep_their_usual_edges():
    rows = [row(10 + at, 12 + at, file=f"f{at}") for at in range(8)]
    time = scored(rows, **{f"f{at}": 30 for at in range(7)}, f7=900)
    assert time.left_out == [("f7", (19, 900))]


def test_events_that_come_at_random_lose_next_to_nothing():
    random, rows, durations_s = np.random.default_rng(0), [], {}
    for file in map(str, range(200)):
        times_s = np.cumsum(random.exponential(20, 11) + 1).tolist()
        rows += [row(time_s - 1, time_s, file=file) for time_s in times_s[:-1]]
        durations_s[file] = times_s[-1]
    assert len(scored(rows, **durations_s).left_out) <= 1


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ([(0, 500)], [(0, 500)]),
        ([(None, 9999)], [(0, 500)]),
        ([(1, None)], [(1, 101)]),
        ([(1, None), (None, 150)], [(1, 150)]),
        ([(0, 110), (300, 400)], [(0, 110), (300, 400)]),
    ],
)
def test_declared_bounds_hold(bounds, expected):
    declared = [Clip("f", scored_from_s=from_s, scored_to_s=to_s) for from_s, to_s in bounds]
    assert scored(regular("f") + declared, f=500).spans["f"] == expected


def test_a_file_without_labels_is_unscored_unless_it_says_otherwise():
    rows = [Clip("bare"), Clip("empty", scored_from_s=0), row(1, 2), row(3, 4, label=None)]
    assert scored(rows, bare=9, empty=9, f=5).spans == {"bare": [], "empty": [(0, 9)], "f": [(0, 3), (4, 5)]}


def test_background_clips_come_from_scored_time_only(tmp_path):
    rows = [*regular("half"), Clip("empty", scored_to_s=4.0)]
    source = Source(tmp_path, tmp_path, rows)
    added = with_background(source, "none", scored_gaps(source, lambda path: 1000)).clips[len(rows) :]
    assert max(clip.segment.end_s for clip in added if clip.file == "half") == 99
    assert [clip.id for clip in added if clip.file == "empty"] == ["empty@0-2", "empty@2-4"]


def test_rows_of_a_class_that_overlap_are_one_bout():
    bouts = bouts_of([row(0, 2), row(1, 3), row(3, 4), row(1, 20, "b"), row(15, 16)], [(0.5, 10)])
    assert bouts == (Bout("a", 0.5, 3), Bout("b", 1, 10), Bout("a", 3, 4))


@pytest.mark.parametrize(
    ("bad", "line"),
    [
        (row(9, 12), "f@9-12 (the file ends at 10.00 s)"),
        (row(11, 12), "f@11-12 (the file ends at 10.00 s)"),
        (row(5, 5.05), "shorter than a step (0.1 s)"),
        (row(5, 6, "rare"), 'only one recording has cannot be both learned and tested: "rare" (f)'),
        (row(8, 9, scored_to_s=7), "outside scored_from_s and scored_to_s: f@8-9"),
    ],
)
def test_each_bad_row_gets_a_line(bad, line):
    def warnings(rows):
        return label_warnings(rows_by_recording(rows), {"f": 10, "g": 10}, scored(rows, f=10, g=10), 10)

    good = [row(4, 5), row(4, 5, file="g")]
    assert not warnings(good)
    (warning,) = warnings([*good, bad])
    assert line in warning


spans = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8)).map(lambda pair: (pair[0], sum(pair))), max_size=6)


@given(spans, spans)
def test_span_arithmetic_agrees_with_sets(kept, holes):
    def moments(spans):
        return [moment for span in spans for moment in range(*span)]

    assert moments(union(kept)) == sorted(set(moments(kept)))
    assert moments(without(kept, holes)) == sorted(set(moments(kept)) - set(moments(holes)))
