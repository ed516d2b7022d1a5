"""Bringing a picture to the size that a network takes."""

import cv2
import numpy as np

from msf.pipeline.media.footage import Pixels


def stretch(picture: Pixels, width_px: int, height_px: int) -> Pixels:
    """The whole picture (height, width, 1 or 3), or a stack of them: bilinear, without antialiasing.

    It is OpenCV's for every device. Torch rounds otherwise, and that alone takes features to a cosine of 0.97.
    """
    if picture.shape[-3:-1] == (height_px, width_px):
        return picture
    if picture.ndim == 4:
        return np.stack([stretch(frame, width_px, height_px) for frame in picture])
    return np.atleast_3d(cv2.resize(picture, (width_px, height_px)))
