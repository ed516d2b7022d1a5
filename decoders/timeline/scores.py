"""`msf evaluate --timeline`: a run's timelines against labelled segments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msf.decoders.scores.intervals import GroupBootstrap
from msf.decoders.scores.metrics import Positions
from msf.decoders.timeline.windows import Timeline, true_runs
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import log

MATCHING_OVERLAP = 0.5  # `_matches` needs at least a half

Span = tuple[int, float, float]  # class, start_s, end_s


def score_timelines(
    timelines: Sequence[Timeline],
    truths: Sequence[Sequence[Span]],
    groups: Positions,
    classes: Sequence[str],
    background: int | None,
) -> dict[str, Any]:
    """`accuracy` is the share of labelled time with exactly the right labels. A background class labels the gaps.

    `groups` has a number for each timeline; the interval resamples them.
    """
    right_s, labelled_s = np.zeros((2, groups.max() + 1))
    overlap_s, union_s = np.zeros(len(classes)), np.zeros(len(classes))
    matched = events = 0
    for timeline, truth, group in zip(timelines, truths, groups, strict=True):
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
        right_s[group] += counted_s @ (expected == given).all(1)
        labelled_s[group] += counted_s.sum()
        overlap_s += counted_s @ (expected & given)
        union_s += counted_s @ (expected | given)
        for label in set(np.flatnonzero((expected | given).any(0)).tolist()) - {background}:
            found_s, true_s = (edges_s[true_runs(a[:, label])] for a in (given, expected))
            matched += _matches(found_s, true_s)
            events += len(found_s) + len(true_s)
    ious = {
        name: float(shared / total) for name, shared, total in zip(classes, overlap_s, union_s, strict=True) if total
    }
    if not labelled_s.any():
        raise MsfError("every labelled segment lies past the end of its recording.")
    accuracy, bootstrap = float(right_s.sum() / labelled_s.sum()), GroupBootstrap(labelled_s)
    if bootstrap.why_no_interval:
        log.warning(bootstrap.why_no_interval)
    resampled = np.concatenate([weights @ right_s / (weights @ labelled_s) for weights in bootstrap.weights()])
    bounds = bootstrap.interval(accuracy, resampled).bounds
    return {
        "accuracy": accuracy,
        "interval": bounds and list(bounds),
        "mean_iou": float(np.mean(list(ious.values()) or [0])),
        "segment_f1": 2 * matched / max(events, 1),
        "labelled_s": float(labelled_s.sum()),
        "recordings": len(timelines),
        "iou": ious,
    }


def _matches(found_s: np.ndarray, true_s: np.ndarray) -> int:
    """Both are (segments, 2), in order and apart. A match covers more than half of the true segment, so its middle."""
    if not len(found_s):
        return 0
    partners_s = found_s[(np.searchsorted(found_s[:, 0], true_s.mean(1), side="right") - 1).clip(min=0)]
    shared_s = np.minimum(partners_s[:, 1], true_s[:, 1]) - np.maximum(partners_s[:, 0], true_s[:, 0])
    union_s = np.maximum(partners_s[:, 1], true_s[:, 1]) - np.minimum(partners_s[:, 0], true_s[:, 0])
    return int((shared_s > MATCHING_OVERLAP * union_s).sum())


def _active(spans: Sequence[Span], edges_s: np.ndarray, classes: int) -> np.ndarray:
    active = np.zeros((len(edges_s) - 1, classes), bool)
    for label, *times_s in spans:
        active[slice(*np.searchsorted(edges_s, times_s)), label] = True
    return active
