"""The camera's motion from one frame to the next: a shift, a turn and a zoom, fitted to corners in the background."""

import cv2
import numpy as np

from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.footage import Picture, Pixels
from msf.pipeline.recipes import Camera

FEWEST_CORNERS = 12


def grey(picture: Picture, camera: Camera) -> Pixels:
    scale = min(1, camera.long_side_px / max(picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    return np.asarray(cv2.cvtColor(picture.rgb(width, height), cv2.COLOR_RGB2GRAY))


def camera_motion(before: Pixels, after: Pixels, boxes: Floats, camera: Camera) -> Floats:
    """(a, b, x, y), with which a point z = x + iy moves to (1 + a + ib) z + x + iy, in widths of the picture.

    All four are near zero, so float16 holds them well. `boxes`, as shares of the picture, are the foreground.
    """
    height, width = after.shape
    background = np.full_like(after, 255)
    for x, y, w, h in (boxes * [width, height, width, height]).round().astype(int).tolist():
        cv2.rectangle(background, (x, y, w, h), (0,), cv2.FILLED)
    corners = cv2.goodFeaturesToTrack(after, camera.corners, 0.01, max(after.shape) / 40, mask=background)
    if corners is None or len(corners) < FEWEST_CORNERS:
        return np.zeros(4)
    earlier, found, _ = cv2.calcOpticalFlowPyrLK(after, before, corners, corners.copy())
    if (found := found[:, 0] == 1).sum() < FEWEST_CORNERS:
        return np.zeros(4)
    fit, agreeing = cv2.estimateAffinePartial2D(earlier[found], corners[found], ransacReprojThreshold=1.5)
    if fit is None or agreeing.sum() < max(FEWEST_CORNERS, found.sum() / 4):  # a cut, or no still background
        return np.zeros(4)
    return np.array([fit[0, 0] - 1, fit[1, 0], fit[0, 2] / width, fit[1, 2] / width])
