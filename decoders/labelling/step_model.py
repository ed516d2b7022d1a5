"""A small temporal convolution that learns from scored stretches in about a second."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.peaks import running_mean
from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Members
from msf.decoders.scores.metrics import Floats
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.boundaries import bouts_in_labels
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.models.temporal_convolution import MultiStageTcn
from msf.decoders.segmentation.task import StepLabels

CONFIG = StepConfig(decoder="ms-tcn", streams=(), embed=32, depth=4, dropout=0.2, batch_size=12, crop=64, noise=0.7)
SCHEDULE = Schedule(epochs=10, batches=12, learning_rate=0.015, weight_decay=0.1, cosine=True)
NETWORK_RATE_HZ = 20  # the network takes denser steps several at a time
CENTRING = 0.75  # the share of a recording's mean that is taken off, since that is mostly its scene
CHUNK_STEPS = 4096
SHORT_QUANTILE, SHORT_WITHOUT_BOUTS_S = 0.1, 2


@dataclass(frozen=True)
class Lesson:
    """Targets for some consecutive steps of a recording."""

    recording: int
    first: int
    targets: Floats  # (steps, tracks, states)
    weight: float = 1.0  # of its share of the crops


class StepModel:
    def __init__(
        self, pool: MomentPool, task: StepLabels, lessons: Sequence[Lesson], truths: Sequence[Segmentation]
    ) -> None:
        """The `truths` tell how short bouts can be."""
        lengths_s = np.concatenate([[], *(truth.lengths_s for truth in truths)])
        short_s = np.quantile(lengths_s, SHORT_QUANTILE) if len(lengths_s) else SHORT_WITHOUT_BOUTS_S
        self.short_steps = float(short_s * pool.rate_hz)
        stride = max(1, int(pool.rate_hz / NETWORK_RATE_HZ))
        self.pool, self.task, self.config = pool, task, replace(CONFIG, stride=stride, substeps=stride)
        members, random = Members([0]), np.random.default_rng(0)
        self.network = MultiStageTcn(members, self.config, [pool.rows[0].shape[1] - 1], task)
        centres = _crop_centres(lessons, SCHEDULE.epochs * SCHEDULE.batches * CONFIG.batch_size, random)

        def batches() -> Iterator[list[Tensor]]:
            for _ in range(SCHEDULE.batches):
                crops = [self._crop(*next(centres)) for _ in range(CONFIG.batch_size)]
                rows, targets = (torch.stack(column, dim=1) for column in zip(*crops, strict=True))
                yield [rows + CONFIG.noise * torch.from_numpy(random.standard_normal(rows.shape, np.float32)), targets]

        def loss(batch: list[Tensor], _: int) -> Tensor:
            rows, targets = batch
            return task.losses(self.network(rows).stages[-1], targets).sum((1, 2, 3)) / targets.sum().clamp(min=1)

        with torch.enable_grad():
            train(self.network, members, batches, loss, None, SCHEDULE)

    @torch.inference_mode()
    def probabilities(self, recording: int, steps: slice = slice(None)) -> Floats:
        """(steps, tracks, states)"""
        wanted, stride = range(len(self.pool.rows[recording]))[steps], self.config.stride
        margin, size = stride << self.config.depth, stride * CHUNK_STEPS
        found = torch.empty(len(wanted), self.task.tracks, self.task.states)
        for start, part in zip(wanted[::size], found.split(size), strict=True):
            rows = self._rows(recording, start - margin, 2 * margin + len(part) + -len(part) % stride)
            logits = self.network(rows[:, None]).stages[-1][0, margin : margin + len(part), 0]
            part[:] = logits.transpose(0, 2).contiguous().softmax(0).transpose(0, 2)  # few states are slow as last axis
        return found.numpy()

    def bouts(self, probabilities: Floats, first: int, start_s: float, end_s: float) -> Segmentation:
        """The bouts in the probabilities of the steps from `first` on. Implausibly short ones are dropped."""
        reach = int(min(self.short_steps / 4, self.config.crop_steps))
        paths = (running_mean(probabilities, reach) if reach else probabilities).argmax(-1)
        steps = Segmentation.of(bouts_in_labels(paths, probabilities, self.task, refine=True), 0, len(paths))
        times = (steps.starts_s, steps.ends_s)
        starts_s, ends_s = (((first + each) / self.pool.rate_hz).clip(start_s, end_s) for each in times)
        is_long = steps.lengths_s >= min(self.short_steps / 2, self.config.crop_steps)
        found = Segmentation(start_s, end_s, steps.labels, starts_s, ends_s, steps.confidences)
        return found.only(is_long & (ends_s > starts_s))

    def label(self, excerpt: Excerpt) -> Segmentation:
        recording, truth = self.pool.positions[excerpt.recording.id], excerpt.truth
        steps = self.pool.steps(recording, truth.start_s, truth.end_s)
        return self.bouts(self.probabilities(recording, steps), steps.start, truth.start_s, truth.end_s)

    def _rows(self, recording: int, first: int, length: int) -> Tensor:
        return _window(self.pool.rows[recording], first, length, -CENTRING * self.pool.means[recording])

    def _crop(self, lesson: Lesson, centre: int) -> tuple[Tensor, Tensor]:
        """Steps outside the lesson are context only: their targets are all 0."""
        length = self.config.crop_steps
        first = centre - length // 2
        targets = _window(torch.from_numpy(lesson.targets), first, length, 0)
        return self._rows(lesson.recording, lesson.first + first, length), targets


def _window(values: Tensor, first: int, length: int, offset: Tensor | float) -> Tensor:
    """`length` steps from `first` on, plus `offset`; 0 where there are none."""
    inside, before = values[max(0, first) : max(0, first + length)] + offset, min(length, max(0, -first))
    return F.pad(inside, (*[0, 0] * (values.ndim - 1), before, length - before - len(inside)))


def _crop_centres(lessons: Sequence[Lesson], number: int, random: np.random.Generator) -> Iterator[tuple[Lesson, int]]:
    """Half are drawn evenly over time and half evenly over the classes, so that rare classes are seen."""
    shares = np.concatenate([lesson.weight * lesson.targets.reshape(len(lesson.targets), -1) for lesson in lessons])
    totals = shares.sum(0, np.float64)
    chances = shares @ ((totals > 0) * (1 / totals.sum() + 1 / totals.clip(min=1e-9) / np.count_nonzero(totals)))
    steps = random.choice(len(chances), number, p=chances / chances.sum())
    offsets = np.cumsum([0, *(len(lesson.targets) for lesson in lessons)])
    numbers = np.searchsorted(offsets, steps, side="right") - 1
    jitter = random.integers(-CONFIG.crop // 4, CONFIG.crop // 4, number)
    return ((lessons[n], int(step - offsets[n])) for n, step in zip(numbers, steps + jitter, strict=True))
