"""The columns that every table of predictions has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msf.decoders.scores.metrics import Floats
from msf.decoders.task import Task


def prediction_columns(classes: Sequence[str], extra: Sequence[str] = (), *, every_class: bool = True) -> list[str]:
    return ["path", "label", "confidence", *extra, *(f"p_{name}" for name in classes if every_class)]


def prediction_row(
    path: str,
    probabilities: Floats,
    classes: Sequence[str],
    task: Task,
    *,
    familiarity: float = 1,
    every_class: bool = True,
    min_confidence: float = 0,
) -> dict[str, Any]:
    """Several labels are joined by ";", and the confidence is that of the least likely of them.

    The confidence is a probability times the clip's `familiarity`.
    """
    decided = task.decide(probabilities[None])[0] & (familiarity * probabilities >= min_confidence)
    chosen = np.flatnonzero(decided).tolist()
    confidence = probabilities[chosen].min() if len(chosen) else probabilities.max()
    row = {
        "path": path,
        "label": ";".join(classes[number] for number in chosen),
        "confidence": round(float(familiarity * confidence), 6),
        "unfamiliar": int(familiarity < 1),
    }
    return row | class_columns(probabilities, classes) if every_class else row


def class_columns(probabilities: Floats, classes: Sequence[str]) -> dict[str, float]:
    return {f"p_{name}": value for name, value in probabilities_by_class(probabilities, classes).items()}


def probabilities_by_class(probabilities: Floats, classes: Sequence[str]) -> dict[str, float]:
    return {name: round(value, 6) for name, value in zip(classes, probabilities.tolist(), strict=True)}
