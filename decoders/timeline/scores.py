"""`msf evaluate --timeline`: a run's timelines against labelled segments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msf.decoders.scores.intervals import GroupBootstrap
from msf.decoders.scores.metrics import Positions
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.scores.segments import Agreement, SegmentScores
from msf.decoders.timeline.windows import Timeline
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import log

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
    agreements = []
    for timeline, truth, group in zip(timelines, truths, groups, strict=True):
        found = [(segment.label, segment.start_s, segment.end_s) for segment in timeline.segments]
        true_bouts, found_bouts = (
            Segmentation.of([(*span, 1.0) for span in spans], 0, float(timeline.edges_s[-1]))
            for spans in (truth, found)
        )
        true_events, found_events = (bouts.only(bouts.labels != background) for bouts in (true_bouts, found_bouts))
        agreements.append(Agreement(true_events, found_events, len(classes)))
        seen_s = np.ravel(timeline.recording.seen(float(timeline.edges_s[-1])))  # starts and ends, in turn
        edges_s = np.union1d(true_bouts.edges_s(found_bouts), seen_s)
        expected, given = (bouts.active(edges_s, len(classes)) for bouts in (true_bouts, found_bouts))
        lengths_s = np.diff(edges_s)
        if background is not None:
            for active in (expected, given):
                active[~active.any(1), background] = True
        is_seen = np.searchsorted(seen_s, edges_s[:-1], side="right") % 2
        counted_s = lengths_s * is_seen * expected.any(1)
        right_s[group] += counted_s @ (expected == given).all(1)
        labelled_s[group] += counted_s.sum()
        overlap_s += counted_s @ (expected & given)
        union_s += counted_s @ (expected | given)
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
        "segment_f1": float(SegmentScores(agreements).segment_f1()[0]),
        "labelled_s": float(labelled_s.sum()),
        "recordings": len(timelines),
        "iou": ious,
    }
