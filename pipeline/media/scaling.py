"""The one way to scale RGB, so that a video, its exported frames and its frames in memory give the same features."""

import cv2
import numpy as np

from msf.pipeline.media.footage import Pixels


def scaled_to(pixels: Pixels, width: int, height: int, *, halving: bool = True) -> Pixels:
    """Always a copy, averaged by area. OpenCV halves a picture many times faster than it scales by any other factor."""
    while halving:
        (rows, odd_row), (columns, odd_column) = divmod(pixels.shape[0], 2), divmod(pixels.shape[1], 2)
        if odd_row or odd_column or rows < height or columns < width:
            break
        pixels = np.asarray(cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))
