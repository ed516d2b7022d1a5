"""`msf evaluate --timeline`: a run's timelines against labelled segments."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.commands.predict import Predictions
from msf.decoders.reports.timeline import write_timeline_page
from msf.decoders.runs.prediction_csv import prediction_columns
from msf.decoders.runs.run import Run
from msf.decoders.timeline.windows import Timeline, Windows, compute_timelines, stretch_rows, true_runs
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.clips import Segment
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.encoder.schedule import Order
from msf.pipeline.reader.decode import OVERHANG_S
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import write_table

MATCHING_OVERLAP = 0.5

Span = tuple[int, float, float]  # class, start_s, end_s


def evaluate_timelines(
    run: Run,
    source: PathLike,
    folder: Path,
    windows: Windows,
    compute: Compute,
    min_confidence: float,
    background: str | None,
) -> dict[str, Any]:
    if is_store(source):
        clips = [(clip.path, clip.clip) for clip in Store(source).clips]
    else:
        listed = list_source(source)
        clips = [(listed.root / clip.file, clip) for clip in listed.clips]
    numbers = run.class_numbers(
        {label for _, clip in clips for label in clip.labels} | ({background} if background else set())
    )
    truth: defaultdict[str, list[Span]] = defaultdict(list)
    for path, clip in clips:
        for label in numbers.keys() & set(clip.labels):
            truth[str(path)].append((numbers[label], clip.segment.start_s or 0, clip.segment.end_s or np.inf))
    if not truth:
        raise MsfError(f"{source} has no segment labelled with one of the run's classes.")
    faults = Predictions()
    recordings = [(name, Order(Path(name), Segment(), tuple(run.recipes))) for name in truth]
    timelines = list(compute_timelines(run, recordings, windows, compute, min_confidence, faults))
    for fault in faults.failed:
        log.warning(f"left out {fault.path}: {fault.reason}.")
    for timeline in timelines:
        if late := sum(
            timeline.edges_s[-1] + OVERHANG_S < (start_s if end_s == np.inf else end_s)
            for _, start_s, end_s in truth[timeline.name]
        ):
            log.warning(
                f"{timeline.name} ends at {timeline.edges_s[-1]:.1f} s, before {count(late, 'labelled segment')}."
            )
    if not timelines:
        raise MsfError("none of the recordings could be read.")
    metrics = score_timelines(timelines, [truth[t.name] for t in timelines], run.classes, numbers.get(background or ""))
    rows = stretch_rows(timelines, run.classes, every_class=False)
    write_table(folder / "predictions.csv", prediction_columns([], ["start_s", "end_s"], every_class=False), rows)
    write_json(folder / "metrics.json", metrics)
    write_timeline_page(folder / "report.html", run, timelines, windows, truth=truth, metrics=metrics)
    return metrics


def score_timelines(
    timelines: Sequence[Timeline], truths: Sequence[Sequence[Span]], classes: Sequence[str], background: int | None
) -> dict[str, Any]:
    """`accuracy` is the share of labelled time with exactly the right labels. A background class labels the gaps."""
    right_s = labelled_s = 0.0
    overlap_s, union_s = np.zeros(len(classes)), np.zeros(len(classes))
    matched = events = 0
    for timeline, truth in zip(timelines, truths, strict=True):
        found = [(stretch.label, stretch.start_s, stretch.end_s) for stretch in timeline.stretches]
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
