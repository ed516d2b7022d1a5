"""Training episodes: some frames of a true track, with many dropped, then its next box among rivals."""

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
class EpisodeRows:
    """One part of a split, as rows of `TruthTable`: where episodes may end, and where rivals are drawn from."""

    ends: Integers
    among: Integers


@dataclass(frozen=True)
class Episodes:
    """Rows of `TruthTable`. The first candidate is the right one."""

    past: Integers  # (steps, episodes)
    shown: Flags  # (steps, episodes): which of those frames were not dropped
    candidates: Integers  # (1 + RIVALS, episodes)


class TruthTable:
    """The true boxes of some sequences that are visible enough to have been detected, in the order of the frames."""

    def __init__(self, sequences: Sequence[CachedSequence], *, with_crops: bool) -> None:
        boxes = [cached.boxes("truth") for cached in sequences]
        self.sequence = np.repeat(np.arange(len(boxes)), [len(truth) for truth in boxes])
        frames, ids = np.concatenate([truth.frames for truth in boxes]), np.concatenate([truth.ids for truth in boxes])
        self.identity = np.unique(np.column_stack([self.sequence, ids]), axis=0, return_inverse=True)[1]
        self.boxes = np.concatenate(
            [centred(truth.xywh) / (c.sequence.size * 2) for truth, c in zip(boxes, sequences, strict=True)]
        )
        self.frame = self.sequence << 32 | frames
        self.key = self.identity << 32 | frames  # identity and frame in one number, for look-up
        self.by_key = np.argsort(self.key)
        self.sorted_keys = self.key[self.by_key]
        self.crops = torch.cat([_crops(cached) for cached in sequences], dim=1) if with_crops else torch.empty(2, 0, 0)

    def episode_rows(self, wanted: Flags, among: Flags) -> EpisodeRows:
        """Episodes end in `wanted` rows that have a past, and a rival `among` the others."""
        rivals = np.flatnonzero(among)
        can_end = (self._in_frame(self.frame, rivals)[1] > 1) & (self._rows_at(self.key - 1) >= 0)
        return EpisodeRows(np.flatnonzero(wanted & can_end), rivals)

    def identities(self, part: EpisodeRows) -> Integers:
        return np.unique(self.identity[part.ends])

    def draw(
        self, part: EpisodeRows, count: int, length: int, drop_rate: float, random: np.random.Generator
    ) -> Episodes:
        """`count` episodes of up to `length` frames."""
        last = random.choice(part.ends, count)
        past = self._rows_at(self.key[last] - np.arange(length - 1, 0, -1)[:, None])
        shown = (past >= 0) & (random.random(past.shape) >= drop_rate)
        shown[(past >= 0).argmax(0), np.arange(count)] = True  # a track begins with a detection
        # The tracker asks only about boxes near a track, so rivals are the nearer half of those drawn.
        start, size = self._in_frame(self.frame[last], part.among)
        steps: Integers = np.searchsorted(part.among, last) - start + random.integers(1, size, (2 * RIVALS, count))
        others = part.among[start + steps % size]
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

    def _rows_at(self, keys: Integers) -> Integers:
        at = np.searchsorted(self.sorted_keys, keys).clip(max=len(self.key) - 1)
        return np.where(self.sorted_keys[at] == keys, self.by_key[at], -1)


def _crops(cached: CachedSequence) -> Tensor:
    """(2, true boxes, dim): the true boxes' features, and those of the matching detections (or else the same again)."""
    scaler, truth = Scaler.of(cached), cached.boxes("truth")
    true, detected = (
        torch.cat([torch.from_numpy(scaler(values)).bfloat16() for values in cached.features(stream)])
        for stream in ("truth", "detections")
    )
    rows = torch.from_numpy(identities_of(cached.sequence.detections, truth))
    matched = true.clone()
    matched[rows[rows >= 0]] = detected[rows >= 0]
    return torch.stack([true, matched])
