"""Scores of probabilities (clips, classes) against boolean targets (clips, classes)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Targets = NDArray[np.bool_]
Positions = NDArray[np.int64]


def class_scores(decided: Targets, targets: Targets) -> dict[str, Floats]:
    hits, clips, claimed = (decided & targets).sum(0), targets.sum(0), decided.sum(0)
    return {
        "clips": clips,
        "recall": hits / clips.clip(min=1),
        "precision": hits / claimed.clip(min=1),
        "f1": 2 * hits / (clips + claimed).clip(min=1),
    }


def mean_average_precision(probabilities: Floats, targets: Targets, weights: Floats) -> Floats:
    """One value for each row of clip `weights`, over the classes that have a positive clip."""
    precisions = np.full((targets.shape[1], len(weights)), np.nan)
    for column in np.flatnonzero(targets.any(0)):
        order = np.argsort(-probabilities[:, column], kind="stable")
        ranked, positive = -probabilities[order, column], targets[order, column]
        ends = np.searchsorted(ranked, ranked[positive], side="right") - 1  # tied clips share one precision
        hits = weights[:, order] * positive
        precision = hits.cumsum(1)[:, ends] / weights[:, order].cumsum(1)[:, ends].clip(min=1e-9)
        total = hits.sum(1)
        precisions[column] = np.where(total > 0, (precision * hits[:, positive]).sum(1) / total.clip(min=1e-9), np.nan)
    return np.asarray(np.nansum(precisions, 0) / np.isfinite(precisions).sum(0).clip(min=1))


def calibration_error(confidence: Floats, right: Targets) -> float:
    """The expected calibration error, over ten bins of confidence."""
    gaps = np.bincount((confidence * 10).astype(int).clip(max=9), confidence - right)
    return float(np.abs(gaps).sum() / len(right))


def stream_use(gates: Sequence[Floats]) -> Floats:
    """(clips, streams): each clip's mean of its gate (steps, streams)."""
    return np.array([gate.mean(0) for gate in gates])
