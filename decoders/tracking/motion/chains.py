"""Chains of boxes that plainly follow each other from frame to frame. They need no tracker and no labels."""

from dataclasses import dataclass

import numpy as np

from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.geometry import boxes_at, coordinates, moved
from msf.decoders.tracking.motion.stride import is_one_stride
from msf.pipeline.media.boxes import Boxes, Floats, Integers, overlaps

LEAST_OVERLAP, MAX_ENLARGEMENT = 0.2, 2
SAMPLED_FRAMES, FEWEST_CHAINS = 3000, 20


@dataclass(frozen=True)
class Chains:
    """The extra last row means "no box"."""

    following: Integers  # each box's successor
    steps: Floats  # (boxes, 4): to the successor, less the camera's motion, with the centre in heights of the box

    @classmethod
    def of(cls, detections: Boxes, camera: CameraPath, stride: int) -> Chains:
        """The chains in the first few thousand frames that have boxes."""
        numbers = np.unique(detections.frames)[: SAMPLED_FRAMES + 1]
        spans = list(detections.spans(np.append(numbers, numbers[-1:] + 1)))
        size = spans[-1].stop + 1 if spans else 1
        following, steps = np.full(size, -1), np.full((size, 4), np.nan)
        margin = np.log([1, 1, *[min(stride, MAX_ENLARGEMENT)] * 2])  # boxes some frames apart may no longer overlap
        for at in np.flatnonzero(is_one_stride(np.diff(numbers), stride)).tolist():
            before, after = detections.xywh[spans[at]], detections.xywh[spans[at + 1]]
            expected = moved(coordinates(before), camera.between(numbers[at], numbers[at + 1]))
            rows, successors = mutual_best(overlaps(boxes_at(expected + margin), boxes_at(coordinates(after) + margin)))
            starts = spans[at].start + rows
            following[starts] = spans[at + 1].start + successors
            steps[starts] = coordinates(after[successors]) - expected[rows]
            steps[starts] *= stride / (numbers[at + 1] - numbers[at])
            steps[starts, :2] /= before[rows, 3:]
        return cls(following, steps)

    def bend(self, lag: int) -> Floats:
        """The variance of the second difference at this lag, from its upper quartile, which outliers leave alone."""
        bends = self._sums([1] * lag + [-1] * lag)
        return np.zeros(4) if len(bends) < FEWEST_CHAINS else (np.quantile(np.abs(bends), 0.75, axis=0) / 1.15) ** 2

    def reach(self, lag: int) -> Floats:
        """How far the faster boxes get in this many steps: the ninth decile, since animals rest much."""
        ways = self._sums([1] * lag)
        return np.zeros(4) if len(ways) < FEWEST_CHAINS else np.quantile(np.abs(ways), 0.9, axis=0)

    def _sums(self, signs: list[int]) -> Floats:
        """The sums of consecutive steps, each times its sign, wherever a chain is that long."""
        rows, sums = np.arange(len(self.following)), np.zeros_like(self.steps)
        for sign in signs:
            sums += sign * self.steps[rows]
            rows = self.following[rows]
        return sums[~np.isnan(sums[:, 0])]

    def speed(self) -> Floats:
        """The variance of a step, from its upper quartile."""
        steps = self.steps[self.following >= 0]
        return np.asarray((np.quantile(np.abs(steps), 0.75, axis=0) / 1.15) ** 2) if len(steps) else np.zeros(4)


def mutual_best(overlap: Floats) -> tuple[Integers, Integers]:
    """The rows and columns that overlap each other most."""
    best = overlap.argmax(1)
    rows = np.flatnonzero((overlap.argmax(0)[best] == np.arange(len(best))) & (overlap.max(1) > LEAST_OVERLAP))
    return rows, best[rows]
