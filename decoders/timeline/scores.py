"""`msf evaluate --timeline`: a run's timelines against labelled segments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msf.decoders.timeline.windows import Timeline, true_runs

MATCHING_OVERLAP = 0.5

Span = tuple[int, float, float]  # class, start_s, end_s


def score_timelines(
    timelines: Sequence[Timeline], truths: Sequence[Sequence[Span]], classes: Sequence[str], background: int | None
) -> dict[str, Any]:
    """`accuracy` is the share of labelled time with exactly the right labels. A background class labels the gaps."""
    right_s = labelled_s = 0.0
    overlap_s, union_s = np.zeros(len(classes)), np.zeros(len(classes))
    matched = events = 0
    for timeline, truth in zip(timelines, truths, strict=True):
        found = [(segment.label, segment.start_s, segment.end_s) for segment in timeline.segments]
        edges_s = np.unique(
            np.clip([0, np.inf, *(t for _, *times in (*truth, *found) for t in times)], 0, timeline.edges_s[-1])
        )
        expected, given, lengths_s = (
            _active(truth, edges_s, len(classes)),
            _active(found, edges_s, len(classes)),
            np.diff(edges_s),
        )
        if background is not None:
            for active in (expected, given):
                active[~active.any(1), background] = True
        counted_s = lengths_s * expected.any(1)
        right_s += counted_s @ (expected == given).all(1)
        labelled_s += counted_s.sum()
        overlap_s += counted_s @ (expected & given)
        union_s += counted_s @ (expected | given)
        for label in set(np.flatnonzero((expected | given).any(0)).tolist()) - {background}:
            ours, theirs = (edges_s[true_runs(a[:, label])] for a in (given, expected))
            shared = (np.minimum(ours[:, None, 1], theirs[:, 1]) - np.maximum(ours[:, None, 0], theirs[:, 0])).clip(
                min=0
            )
            matched += int((shared > MATCHING_OVERLAP * (np.diff(ours) + np.diff(theirs).T - shared)).sum())
            events += len(ours) + len(theirs)
    ious = {
        name: float(shared / total) for name, shared, total in zip(classes, overlap_s, union_s, strict=True) if total
    }
    return {
        "accuracy": float(right_s / max(labelled_s, 1e-9)),
        "mean_iou": float(np.mean(list(ious.values()) or [0])),
        "segment_f1": 2 * matched / max(events, 1),
        "labelled_s": float(labelled_s),
        "recordings": len(timelines),
        "iou": ious,
    }


def _active(spans: Sequence[Span], edges_s: np.ndarray, classes: int) -> np.ndarray:
    active = np.zeros((len(edges_s) - 1, classes), bool)
    for label, *times_s in spans:
        active[slice(*np.searchsorted(edges_s, times_s)), label] = True
    return active
