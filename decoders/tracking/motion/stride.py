"""How often the detector looked. To save time, many are run on every nth frame only."""

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.boxes import Boxes, Integers

TOLERANCE = 0.35  # of a stride: 4 looks a second at 30 frames a second are 7 or 8 frames apart


def stride_of(detections: Boxes) -> int:
    """The usual distance between frames that have detections, or 1 if they follow no rhythm."""
    gaps = np.diff(np.unique(detections.frames)).astype(np.int64)
    if len(gaps) < 2:
        return 1
    stride = int(np.quantile(gaps, 0.25, method="lower"))  # the longer gaps also hold misses
    return stride if is_one_stride(gaps, stride).mean() >= 0.5 else 1


def is_one_stride(gaps: Integers, stride: int) -> NDArray[np.bool_]:
    return np.asarray(np.abs(gaps - stride) <= TOLERANCE * stride + (stride > 1))
