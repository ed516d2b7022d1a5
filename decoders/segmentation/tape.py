"""The training excerpts end to end in a temporary file, from which random crops are read in constant memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from torch import Tensor

from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.inputs import BLOCK_STEPS, Inputs, blocks, interpolate, steps_of
from msf.decoders.segmentation.task import StepLabels

PADDING = 8  # steps of the network before and after every excerpt, in prediction too
CROPS_ON_BOUTS = 0.25  # this share of the crops is placed on a bout of a random class, so that rare ones are met


@dataclass(frozen=True)
class Crops:
    rows: Tensor  # (steps, crops, width + 1)
    targets: Tensor  # (labels, crops, tracks, states): the share of each label's time that a state has
    excerpts: Tensor  # (labels, crops): which excerpt a label lies in; -1 between them


class Tape:
    """Places on it are counted in steps. Labels stay exact times, so no stretching or sub-step blurs them."""

    def __init__(self, file: IO[bytes], inputs: Inputs, excerpts: Sequence[Excerpt], task: StepLabels) -> None:
        self.file, self.config, self.task, self.width = file, inputs.config, task, sum(inputs.widths) + 1
        self.steps, offsets, rate_hz = 0, [], inputs.rate_hz
        for excerpt in excerpts:
            steps = steps_of(excerpt, rate_hz)
            padded = range(steps.start - PADDING * self.config.stride, steps.stop)
            for block in blocks(padded, BLOCK_STEPS * self.config.stride):
                file.write(inputs.read(excerpt, block).half().numpy().tobytes())
            offsets.append(self.steps - padded.start)
            self.steps += len(padded)
        placed = [(excerpt.truth, offset) for excerpt, offset in zip(excerpts, offsets, strict=True)]
        self.spans = np.array([[t.start_s * rate_hz + offset, t.end_s * rate_hz + offset] for t, offset in placed])
        rows = (
            (label, start_s * rate_hz + offset, end_s * rate_hz + offset, 1.0)
            for truth, offset in placed
            for label, start_s, end_s, _ in truth.rows()
        )
        bouts = Segmentation.of(rows, 0, self.steps)
        self.bouts = [bouts.only(bouts.labels == label) for label in range(task.classes)]
        # For each class, the steps that it has covered up to each of its starts and ends.
        self.knots = [np.append(0, np.column_stack([each.starts_s, each.ends_s])) for each in self.bouts]
        self.covered = [np.append(0, each.lengths_s.cumsum()).repeat(2)[:-1] for each in self.bouts]

    def read(self, first: int, count: int) -> Tensor:
        """(count, width + 1) in float16, with padding past either end."""
        rows = np.zeros((count, self.width), np.float16)
        self.file.seek(max(first, 0) * rows.strides[0])
        self.file.readinto(rows[max(-first, 0) :])  # type: ignore[attr-defined]
        return torch.from_numpy(rows)

    def crops(self, random: np.random.Generator) -> Crops:
        config = self.config
        length = config.crop_steps
        speeds = config.stretch ** random.uniform(-1, 1, config.batch_size)
        starts = np.floor([self._anchor(random) - random.random() * length * speed for speed in speeds])
        rows = [self._stretched(int(start), length, speed) for start, speed in zip(starts, speeds, strict=True)]
        edges = starts[:, None] + speeds[:, None] * np.linspace(0, length, config.crop * config.substeps + 1)
        covered = np.stack([np.interp(edges, *line) for line in zip(self.knots, self.covered, strict=True)], axis=-1)
        shares = np.diff(covered, axis=1) / np.diff(edges)[..., None]
        place = np.searchsorted(self.spans.ravel(), (edges[:, 1:] + edges[:, :-1]) / 2)
        return Crops(
            torch.stack(rows, dim=1),
            torch.from_numpy(self.task.state_shares(shares.astype(np.float32))).transpose(0, 1),
            torch.from_numpy(np.where(place % 2, place // 2, -1)).T,
        )

    def _anchor(self, random: np.random.Generator) -> float:
        bouts = self.bouts[random.integers(len(self.bouts))]
        if random.random() >= CROPS_ON_BOUTS or not len(bouts):
            return random.uniform(0, self.steps)
        at = random.integers(len(bouts))
        return float(random.uniform(bouts.starts_s[at], bouts.ends_s[at]))

    def _stretched(self, start: int, length: int, speed: float) -> Tensor:
        if speed == 1:
            return self.read(start, length).float()
        places = (torch.arange(length) + 0.5) * speed + 0.5  # of the steps' middles, among rows from start - 1
        return interpolate(self.read(start - 1, int(places[-1]) + 2).float(), places)
