"""Boxes as the motion model sees them: (centre x, centre y, log w, log h)."""

import numpy as np

from msf.pipeline.media.boxes import Floats, centred


def coordinates(xywh: Floats) -> Floats:
    values = centred(xywh)
    values[:, 2:] = np.log(values[:, 2:])
    return values


def boxes_at(values: Floats) -> Floats:
    sides = np.exp(values[:, 2:])
    return np.concatenate([values[:, :2] - sides / 2, sides], axis=1)


def moved(values: Floats, camera: Floats) -> Floats:
    """Where boxes that stand still appear after the camera's motion."""
    a, b, across, down = camera
    x, y = values[:, 0], values[:, 1]
    sides = values[:, 2:] + np.log(np.hypot(1 + a, b))
    return np.column_stack([(1 + a) * x - b * y + across, b * x + (1 + a) * y + down, sides])
