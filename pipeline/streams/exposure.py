"""Bringing dark or faint footage into the range that networks were trained on. Other footage stays as it is."""

import cv2
import numpy as np

from msf.pipeline.media.footage import Pixels

LEAST_RANGE, MOST_GAIN = 150, 8  # of the 255 levels; more gain would show only the codec's steps
LEAST_MEAN, LEAST_GAMMA = 60, 0.5


def exposed(stack: Pixels) -> Pixels:
    """(frames, height, width, 3). One curve serves all the frames, so changes of light between them remain."""
    sample = stack[:, ::8, ::8]
    low, high = np.percentile(sample, [0.5, 99.5])
    gain = np.clip(LEAST_RANGE / max(high - low, 1), 1, MOST_GAIN)
    levels = ((np.arange(256) - low) * gain + min(low, 255 - (high - low) * gain)).clip(0, 255) / 255
    mean = levels[sample].mean().clip(1 / 255, LEAST_MEAN / 255)
    gamma = max(np.log(LEAST_MEAN / 255) / np.log(mean), LEAST_GAMMA)
    if gain == 1 and gamma == 1:
        return stack
    curve = (255 * levels**gamma).round().astype(np.uint8)
    return np.asarray(cv2.LUT(stack.reshape(len(stack), -1), curve), np.uint8).reshape(stack.shape)
