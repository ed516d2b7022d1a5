"""The camera's motion where there is no footage: the shift that the boxes of a frame have in common."""

from itertools import pairwise

import numpy as np

from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.motion.chains import Chains, mutual_best
from msf.decoders.tracking.motion.stride import is_one_stride
from msf.pipeline.media.boxes import Boxes, Floats, centred, overlaps

VOTERS = 12  # the most boxes of a frame that are asked
FEWEST_VOTES = 3
PERSISTENCE = 0.8  # of a shift, through a frame that has too few boxes to tell
LAG_S = 0.2
STEADIER = 0.6  # the share of the paths' bends that may remain, for the shifts to count as a camera's


def camera_from_boxes(detections: Boxes, fps: float, stride: int = 1) -> CameraPath:
    """A still camera, unless the shifts make the paths much straighter, as they do not for the drift of a crowd."""
    frames: list[int] = []
    motions, shift = [], np.zeros(2)
    for (earlier, rows), (later, next_rows) in pairwise(detections.by_frame()):
        before, after, gap = detections.xywh[rows], detections.xywh[next_rows], later - earlier
        if not is_one_stride(np.array(gap), stride):
            shift = np.zeros(2)
        elif (shift := _shift(before[:: len(before) // VOTERS + 1], after, PERSISTENCE * shift)).any():
            frames += range(earlier + 1, later + 1)
            motions += [(0, 0, *shift / gap)] * gap
    if not frames:
        return CameraPath()
    moving, lag = CameraPath(np.array(frames), np.array(motions)), max(1, round(LAG_S * fps / stride))
    with_it, without = (Chains.of(detections, path, stride).bend(lag)[:2].sum() for path in (moving, CameraPath()))
    return moving if with_it < STEADIER * without else CameraPath()


def _shift(before: Floats, after: Floats, expected: Floats) -> Floats:
    if min(len(before), len(after)) < FEWEST_VOTES:
        return expected
    # Each box proposes the way to the box that is most like it in place and size.
    ways = centred(after) - centred(before)[:, None]
    unlikeness = np.abs(ways[..., :2] - expected).sum(-1) + 4 * np.abs(ways[..., 2:]).sum(-1)
    proposals = np.vstack([expected, ways[np.arange(len(before)), unlikeness.argmin(1), :2]])
    shifted = before + np.pad(proposals, ((0, 0), (0, 2)))[:, None]
    overlap = overlaps(shifted.reshape(-1, 4), after).reshape(len(proposals), len(before), -1)
    rows, columns = mutual_best(overlap[overlap.max(-1).sum(-1).argmax()])
    return np.median(ways[rows, columns, :2], axis=0) if len(rows) >= FEWEST_VOTES else expected
