"""Boxes that a program holds in memory. They are saved as a table during a command, and read as any other."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from msf.pipeline.media.boxes import COLUMNS, Boxes, Floats
from msf.pipeline.system.argument_types import describe_value
from msf.pipeline.system.errors import UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.tables import Rows, rows_of, saved

PER_FRAME_COLUMNS = ("x1", "y1", "x2", "y2", "score", "class")  # as Ultralytics gives them
FEWEST_COLUMNS, FEWEST_PER_FRAME_COLUMNS = 6, 4


@contextmanager
def as_file(name: str, boxes: Any) -> Iterator[PathLike | None]:
    """`name` is that of the argument. A path, or None, stays as it is."""
    if boxes is None or isinstance(boxes, str | os.PathLike):
        yield boxes
        return
    rows = rows_of(boxes)
    with saved(name, _rows(name, boxes) if rows is None or (rows and "boxes" in rows[0]) else rows, {}) as table:
        yield table


def _array(item: Any) -> Floats:
    """torchvision and transformers give a dict of tensors for each frame."""
    if isinstance(item, Mapping):
        boxes = _array(item["boxes"]).reshape(-1, 4)
        scores = _array(item.get("scores", np.ones(len(boxes))))
        return np.column_stack([boxes, scores, *([_array(item["labels"])] if "labels" in item else [])])
    return np.asarray(item.tolist() if hasattr(item, "detach") else item, np.float64)  # a tensor, on any device


def _rows(name: str, boxes: Any) -> Rows:
    boxes = boxes.rows if isinstance(boxes, Boxes) else boxes
    try:
        items = [_array(item) for item in boxes]
    except KeyError, TypeError, ValueError:
        items = [np.zeros(1)]
    filled = [item for item in items if item.size]
    if all(item.ndim == 1 and FEWEST_COLUMNS <= len(item) <= len(COLUMNS) + 1 for item in filled):
        # MOTChallenge's tenth column shows that the last three are a place in 3D, and not a class and a visibility.
        return [
            dict(zip(COLUMNS, row.tolist()[: 7 if len(row) > len(COLUMNS) else None], strict=False)) for row in filled
        ]
    if all(item.ndim == 2 and FEWEST_PER_FRAME_COLUMNS <= item.shape[1] <= len(PER_FRAME_COLUMNS) for item in filled):
        return [
            {"frame": frame, **dict(zip(PER_FRAME_COLUMNS, row, strict=False))}
            for frame, item in enumerate(items, 1)
            for row in item.tolist()
        ]
    raise UsageError(
        f"{name} must be a path, a DataFrame, an array with rows of frame, id, x, y, w, h, score, or a list with an "
        f"array of x1, y1, x2, y2, score for each frame; not {describe_value(boxes)}."
    )
