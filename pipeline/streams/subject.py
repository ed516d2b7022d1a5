"""Finding a small moving subject in a wide, still frame."""

import cv2
import numpy as np

from msf.pipeline.media.footage import Pixels

CELLS = 64  # a side
NOISE_LEVELS = 4
LEAST_CELLS = 4  # a side of the subject; less is a clock's digits or a blinking light
MARGIN, SMALLEST_SHARE, LARGEST_SHARE = 1.3, 1 / 3, 1 / 2  # of the frame's sides


def around_subject(stack: Pixels) -> Pixels:
    """(frames, height, width, 3), cropped to where it moves, if that is a small part. One crop serves all frames."""
    coarse = np.stack([cv2.resize(frame, (CELLS, CELLS), interpolation=cv2.INTER_AREA) for frame in stack])
    grey = coarse.mean(3, dtype=np.float32)
    change = np.abs(grey - np.median(grey, 0)).max(0)
    motion = np.maximum(change - NOISE_LEVELS, 0)
    if np.median(change) > NOISE_LEVELS / 2 or not motion.any():  # the camera moves, or nothing does
        return stack
    profiles = np.stack([motion.sum(1), motion.sum(0)]).cumsum(1) / motion.sum()
    starts, stops = (profiles < 0.02).sum(1), (profiles < 0.98).sum(1) + 1  # each (rows, columns)
    share = max(SMALLEST_SHARE, MARGIN * (stops - starts).max() / CELLS)
    if share > LARGEST_SHARE or (stops - starts).min() < LEAST_CELLS:
        return stack
    corner = ((starts + stops) / 2 / CELLS - share / 2).clip(0, 1 - share)
    (top, left), (bottom, right) = np.floor(corner * stack.shape[1:3]), np.ceil((corner + share) * stack.shape[1:3])
    return stack[:, int(top) : int(bottom), int(left) : int(right)]
