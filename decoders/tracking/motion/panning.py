"""The camera's motion where there is no footage: the shift that the boxes of a frame have in common."""

import numpy as np

from msf.decoders.tracking.motion.chains import Chains, mutual_best
from msf.pipeline.media.boxes import Boxes, Floats, centred, overlaps

VOTERS = 12  # the most boxes of a frame that are asked
FEWEST_VOTES = 3
PERSISTENCE = 0.8  # of a shift, through a frame that has too few boxes to tell
LAG_S = 0.2
STEADIER = 0.6  # the share of the paths' bends that may remain, for the shifts to count as a camera's


def camera_from_boxes(detections: Boxes, frames: int, fps: float) -> Floats:
    """(frames, 4). All zero unless it makes the paths much straighter, as it does not for the drift of a crowd."""
    camera = np.zeros((frames, 4))
    spans = list(detections.spans(np.arange(1, frames + 2)))
    for at in range(1, frames):
        before, after = detections.xywh[spans[at - 1]], detections.xywh[spans[at]]
        camera[at, 2:] = _shift(before[:: len(before) // VOTERS + 1], after, PERSISTENCE * camera[at - 1, 2:])
    still, lag = np.zeros_like(camera), max(1, round(LAG_S * fps))
    with_it, without = (Chains.of(detections, motion).bend(lag)[:2].sum() for motion in (camera, still))
    return camera if with_it < STEADIER * without else still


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
