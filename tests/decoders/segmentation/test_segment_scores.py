import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.scores.segments import Agreement, SegmentScores


def bouts(*rows, end_s=10):
    return Segmentation.of([(*row, 1.0)[:4] for row in rows], 0, end_s)


def summary(truth, found, classes=("a", "b")):
    return SegmentScores([Agreement(truth, found, len(classes))]).summary(classes)


def test_bouts_are_cut_joined_and_ordered():
    found = bouts((1, 8, 12), (0, 2, 3, 0.5), (0, 3, 6, 0.9), (0, -2, -1), (1, 1, 2))
    assert np.allclose(list(found.rows()), [(1, 1, 2, 1), (0, 2, 6, 0.8), (1, 8, 10, 1)])


def test_scores_of_a_worked_example():
    truth = bouts((0, 0, 2), (1, 3, 4), (0, 6, 10))
    found = bouts((0, 0.5, 2, 0.6), (0, 3, 4, 0.9), (0, 6, 7.2, 0.3))  # IoU 0.75, the wrong class, IoU 0.3
    scores = summary(truth, found)
    expected = {
        "accuracy": 1 - (0.5 + 1 + 2.8) / 10,
        "segment_f1": 1 / 3,
        "segment_f1_at_25": 2 / 3,
        "edit_score": 2 / 3,
        "label_error_rate": 1 / 3,
        "segment_map": (0.5 / 2 + 0) / 2,
        "macro_f1": 2 * 2.7 / (6 + 3.7) / 2,
        "boundary_error_s": 0.25,
        "count_agreement": 2 / 3 / 2,
        "duration_agreement": 3.7 / 6 / 2,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_the_edges_of_the_scored_time_are_no_exact_boundaries():
    assert summary(bouts((0, 0, 10)), bouts((0, 0, 10)))["boundary_error_s"] is None
    assert summary(bouts((0, 0, 6)), bouts((0, 0, 5)))["boundary_error_s"] == 1


def test_a_bout_is_matched_once():
    assert summary(bouts((0, 0, 10)), bouts((0, 0, 4), (0, 5, 10)))["segment_f1_at_10"] == pytest.approx(2 / 3)


def test_nothing_found_and_nothing_to_find():
    assert summary(bouts((0, 1, 2)), bouts())["segment_f1"] == 0
    scores = summary(bouts(), bouts())
    assert (scores["accuracy"], scores["segment_f1"], scores["macro_f1"], scores["boundary_error_s"]) == (
        1,
        1,
        None,
        None,
    )


ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 39), st.integers(1, 9)), max_size=8)


@given(ROWS, ROWS)
def test_exact_scores_equal_those_on_a_grid(true_rows, found_rows):
    grids = np.zeros((2, 2, 40), bool)
    for grid, rows in zip(grids, (true_rows, found_rows), strict=True):
        for label, start, length in rows:
            grid[label, start : start + length] = True

    def runs(flags):
        return [
            set(range(*pair)) for pair in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
        ]

    by_class = [(runs(true), runs(found)) for true, found in zip(*grids, strict=True)]
    hits = sum(any(2 * len(a & b) >= len(a | b) for b in found) for true, found in by_class for a in true)
    total = sum(len(true) + len(found) for true, found in by_class)
    sides = [bouts(*((c, at / 4, (at + length) / 4) for c, at, length in rows)) for rows in (true_rows, found_rows)]
    scores = summary(*sides)
    assert scores["accuracy"] == pytest.approx((grids[0] == grids[1]).all(0).mean())
    assert scores["segment_f1"] == pytest.approx(2 * hits / total if total else 1)
