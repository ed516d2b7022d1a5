"""Scores of probabilities (clips, classes) against boolean targets (clips, classes)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Targets = NDArray[np.bool_]


def decide(probabilities: Floats, *, multi_label: bool) -> Targets:
    if multi_label:
        return probabilities >= 0.5
    return np.asarray(probabilities.argmax(1)[:, None] == np.arange(probabilities.shape[1]))


def is_right(probabilities: Floats, targets: Targets, *, multi_label: bool) -> Targets:
    """With several labels, a clip is right only if all of them are."""
    return np.asarray((decide(probabilities, multi_label=multi_label) == targets).all(1))


def per_class(probabilities: Floats, targets: Targets, *, multi_label: bool) -> dict[str, Floats]:
    decided = decide(probabilities, multi_label=multi_label)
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


def headline(probabilities: Floats, targets: Targets, weights: Floats, *, multi_label: bool) -> Floats:
    """The score that models are compared by, accuracy or mAP, for each row of clip `weights`."""
    if multi_label:
        return mean_average_precision(probabilities, targets, weights)
    return np.asarray(weights @ is_right(probabilities, targets, multi_label=False) / weights.sum(1).clip(min=1e-9))


def score(probabilities: Floats, targets: Targets, *, multi_label: bool) -> float:
    return float(headline(probabilities, targets, np.ones((1, len(targets))), multi_label=multi_label)[0])


def summarise(probabilities: Floats, targets: Targets, *, multi_label: bool) -> dict[str, float]:
    classes, seen = per_class(probabilities, targets, multi_label=multi_label), targets.any(0)
    right = is_right(probabilities, targets, multi_label=multi_label)
    summary = {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(classes["recall"][seen].mean()),
        "macro_f1": float(classes["f1"][seen].mean()),
    }
    if multi_label:
        return summary | {"map": score(probabilities, targets, multi_label=True)}
    confidence = probabilities.max(1)
    gaps = np.bincount((confidence * 10).astype(int).clip(max=9), confidence - right)
    return summary | {"calibration_error": float(np.abs(gaps).sum() / len(right))}


def stream_use(gates: Sequence[Floats]) -> Floats:
    """(clips, streams): each clip's mean of its gate (steps, streams)."""
    return np.array([gate.mean(0) for gate in gates])
