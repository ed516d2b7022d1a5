"""Training episodes: some frames of a true track, with many dropped, and then its own box and other people's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.decoders.tracking.frames import Scaler
from msf.decoders.tracking.metrics import identities_of
from msf.pipeline.media.boxes import Integers, centred
from msf.pipeline.sequences.cached import CachedSequence

RIVALS = 4  # wrong boxes for each right one, which therefore weighs four times as much
JITTER = np.array([0.046, 0.034, 0.056, 0.054])  # of x, y, w and h, in sides of the box
DROP_RATES = (0.05, 0.95)


Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Side:
    """Rows of `Material`: those that episodes end in, and those that their candidates come from."""

    ends: Integers
    among: Integers


@dataclass(frozen=True)
class Episodes:
    """Rows of `Material`. The first candidate is the right one."""

    past: Integers  # (steps, episodes)
    shown: Flags  # (steps, episodes): which of those frames were not dropped
    candidates: Integers  # (1 + RIVALS, episodes)


class Material:
    """The true boxes of some sequences that are visible enough to have been detected, in the order of the frames."""

    def __init__(self, sequences: Sequence[CachedSequence], *, with_crops: bool) -> None:
        boxes = [cached.boxes("truth") for cached in sequences]
        self.sequence = np.repeat(np.arange(len(boxes)), [len(own) for own in boxes])
        frames, ids = np.concatenate([own.frames for own in boxes]), np.concatenate([own.ids for own in boxes])
        self.identity = np.unique(np.column_stack([self.sequence, ids]), axis=0, return_inverse=True)[1]
        self.boxes = np.concatenate(
            [centred(own.xywh) / (c.sequence.size * 2) for own, c in zip(boxes, sequences, strict=True)]
        )
        self.frame = self.sequence << 32 | frames
        self.moment = self.identity << 32 | frames  # what a box is found by
        self.by_moment = np.argsort(self.moment)
        self.sorted_moments = self.moment[self.by_moment]
        self.crops = torch.cat([_crops(cached) for cached in sequences], dim=1) if with_crops else torch.empty(2, 0, 0)

    def side(self, own: Flags, among: Flags) -> Side:
        """Episodes end in rows of `own` that have a past, and a rival `among` the others."""
        rivals = np.flatnonzero(among)
        can_end = (self._in_frame(self.frame, rivals)[1] > 1) & (self._rows_at(self.moment - 1) >= 0)
        return Side(np.flatnonzero(own & can_end), rivals)

    def people(self, side: Side) -> Integers:
        return np.unique(self.identity[side.ends])

    def draw(self, side: Side, count: int, length: int, drop_rate: float, random: np.random.Generator) -> Episodes:
        """`count` episodes of up to `length` frames."""
        last = random.choice(side.ends, count)
        past = self._rows_at(self.moment[last] - np.arange(length - 1, 0, -1)[:, None])
        shown = (past >= 0) & (random.random(past.shape) >= drop_rate)
        shown[(past >= 0).argmax(0), np.arange(count)] = True  # a track begins with a detection
        # The tracker asks only about boxes near a track, so rivals are the nearer half of those drawn.
        start, size = self._in_frame(self.frame[last], side.among)
        steps: Integers = np.searchsorted(side.among, last) - start + random.integers(1, size, (2 * RIVALS, count))
        others = side.among[start + steps % size]
        distances = np.abs(self.boxes[others] - self.boxes[last]).sum(-1)
        return Episodes(past, shown, np.vstack([last, np.take_along_axis(others, distances.argsort(0)[:RIVALS], 0)]))

    def values(self, cue: str, rows: Integers, random: np.random.Generator) -> Tensor:
        """What a gate sees of the rows: a jittered box, or the crop of either the true box or its detection."""
        if cue == "appearance":
            return self.crops[torch.from_numpy(random.integers(2, size=rows.shape)), torch.from_numpy(rows)]
        boxes = self.boxes[rows]
        return torch.from_numpy(boxes + random.normal(0, JITTER, boxes.shape) * boxes[..., [2, 3, 2, 3]]).float()

    def _in_frame(self, frames: Integers, rows: Integers) -> tuple[Integers, Integers]:
        """Where each frame starts within `rows`, and how many of them it has."""
        start, stop = np.searchsorted(self.frame[rows], [frames, frames + 1])
        return start, stop - start

    def _rows_at(self, moments: Integers) -> Integers:
        at = np.searchsorted(self.sorted_moments, moments).clip(max=len(self.moment) - 1)
        return np.where(self.sorted_moments[at] == moments, self.by_moment[at], -1)


def _crops(cached: CachedSequence) -> Tensor:
    """(2, true boxes, dim): their own features, and their detections' or, for a missed box, their own again."""
    scaler, truth = Scaler.of(cached), cached.boxes("truth")
    true, detected = (
        torch.cat([torch.from_numpy(scaler(values)).bfloat16() for values in cached.features(stream)])
        for stream in ("truth", "detections")
    )
    rows = torch.from_numpy(identities_of(cached.sequence.detections, truth))
    matched = true.clone()
    matched[rows[rows >= 0]] = detected[rows >= 0]
    return torch.stack([true, matched])
