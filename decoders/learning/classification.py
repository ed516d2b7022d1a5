"""Training clip classifiers of one configuration, several at once, each on its own clips with its own seed."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from msf.decoders.catalogue import build
from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Labels
from msf.decoders.decoder import Decoder, Head
from msf.decoders.learning.familiarity import REFERENCE_CLIPS, ClipSummaries, Familiarity
from msf.decoders.learning.loop import History, Schedule, train
from msf.decoders.learning.reduction import Reduction
from msf.decoders.learning.shared_fits import fit_once
from msf.decoders.members import Members, load_member, member_state
from msf.decoders.scores.metrics import Positions
from msf.decoders.selection.calibration import calibrate
from msf.decoders.task import Task
from msf.pipeline.system.devices import to_device
from msf.pipeline.system.torch_threads import at_most_threads

CHUNK_STEPS = 1024  # for each member, in a batch without gradients
WORK_FOR_A_THREAD = 20_000_000  # trained weights times the clips of a batch

OnEpoch = Callable[[int], None]


@dataclass(frozen=True)
class TrainingData:
    cache: Cache
    labels: Labels
    groups: Positions
    shared_fits: Path | None = None  # where models of the same clips share what needs no gradients

    @cached_property
    def summaries(self) -> ClipSummaries:
        return ClipSummaries(self.cache)

    def familiarity(self, positions: Positions) -> Familiarity | None:
        """The familiarity measure for a model that is trained on these clips."""
        return Familiarity.fit(self.summaries, self.labels.sample(positions, REFERENCE_CLIPS), self.groups)

    def targets(self, positions: Positions) -> Tensor:
        return torch.from_numpy(self.labels.targets(positions)).float()


@dataclass(frozen=True)
class Assignment:
    """What one model is trained and validated on."""

    seed: int
    train: Positions
    val: Positions
    epoch: int | None = None  # the one to keep; None keeps the one with the lowest validation loss, or else the last

    def batches(self, config: Config) -> int:
        """The number of batches in an epoch. Only assignments that agree on it can train together."""
        return math.ceil(len(self.train) / config.batch_size)


@dataclass(frozen=True)
class TrainedModel:
    state: dict[str, Tensor]
    epoch: int  # that was kept; 0 for a decoder that is solved in closed form
    losses: list[float]  # by epoch
    val_losses: list[float]  # by epoch, calibrated
    val_scores: list[float]
    val_logits: dict[Config, Tensor]  # under its configuration, and under each of the decoder's alternatives
    clips_per_second: float
    diverged: bool


def train_models(
    data: TrainingData,
    config: Config,
    assignments: Sequence[Assignment],
    *,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch = lambda epochs: None,
) -> list[TrainedModel]:
    """`on_epoch` is told of every epoch of every model."""
    packs: defaultdict[int, list[int]] = defaultdict(list)
    for number, assignment in enumerate(assignments):
        packs[assignment.batches(config)].append(number)
    models: dict[int, TrainedModel] = {}
    for batches, numbers in packs.items():
        pack = [assignments[number] for number in numbers]
        trained = _train_pack(data, config, pack, checkpoints and checkpoints / str(batches), on_epoch)
        models |= dict(zip(numbers, trained, strict=True))
    return [models[number] for number in range(len(assignments))]


def _train_pack(
    data: TrainingData, config: Config, assignments: Sequence[Assignment], checkpoint: Path | None, on_epoch: OnEpoch
) -> list[TrainedModel]:
    started, members = time.monotonic(), len(assignments)
    problem = _Problem(data, config, assignments)
    model = problem.model
    if any(parameter.requires_grad for parameter in model.parameters()):
        schedule = Schedule(
            epochs=config.epochs,
            batches=assignments[0].batches(config),
            learning_rate=config.learning_rate,
            weight_decay=config.weight_decay,
            cosine=config.cosine,
            averaging=config.averaging,
            stop_after=max(assignment.epoch or config.epochs for assignment in assignments),
        )
        with problem.ready_to_train():
            history = train(
                model,
                model.members,
                problem.batches,
                problem.loss,
                problem.metric,
                schedule,
                checkpoint=checkpoint,
                on_epoch=lambda epochs: on_epoch(epochs * members),
            )
    else:
        history = History(best_epochs=[0] * members, seconds=time.monotonic() - started)
    variants, val_logits = (config, *model.eval().alternatives()), problem.val_logits()
    return [
        TrainedModel(
            state := member_state(model, member),
            history.best_epochs[member],
            [epoch[member] for epoch in history.losses],
            [epoch[member][1] for epoch in history.scores],
            [epoch[member][2] for epoch in history.scores],
            dict(zip(variants, val_logits[member], strict=True)),
            len(assignment.train) * max(1, len(history.losses)) * members / history.seconds,
            history.diverged(member) or not all(tensor.isfinite().all() for tensor in state.values()),
        )
        for member, assignment in enumerate(assignments)
    ]


def _useful_threads(model: Decoder) -> int | None:
    """Small operations are slower on many threads, and much slower where other programs share the cores."""
    weights = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    return None if model.reads_images else max(1, model.config.batch_size * weights // WORK_FOR_A_THREAD)


@dataclass(frozen=True)
class _Sample:
    """A member's training clips in all their views, as `Decoder.prepare` takes them."""

    data: TrainingData
    positions: Positions
    member: int

    @property
    def task(self) -> Task:
        return self.data.labels.task

    def __call__(self, limit: int) -> Iterator[tuple[Batch, Tensor]]:
        cache = self.data.cache
        for chunk in torch.from_numpy(self._views(limit)).split(max(1, CHUNK_STEPS // cache.longest)):
            yield cache.batch(chunk[None]), self.data.targets(chunk.numpy() % len(cache.keys)).to(cache.device)

    def groups(self, limit: int) -> Positions:
        return self.data.groups[self._views(limit) % len(self.data.groups)]

    def class_counts(self, limit: int) -> Tensor:
        return torch.from_numpy(self.data.labels.targets(self._views(limit) % len(self.data.groups)).sum(0)).float()

    def fit_once(self, module: nn.Module, fit: Callable[[], None]) -> None:
        def fitted() -> dict[str, Tensor]:
            fit()
            return member_state(module, self.member)

        shapes = {name: tensor.shape[1:] for name, tensor in module.state_dict().items()}
        key = [shapes, self.data.cache.identity, self.positions.tolist()]
        load_member(module, self.member, fit_once(self.data.shared_fits, key, fitted))

    def _views(self, limit: int) -> Positions:
        cache = self.data.cache
        views = np.concatenate([self.positions + view * len(cache.keys) for view in range(len(cache.views))])
        return self.data.labels.sample(views, limit)


class _Problem:
    """The model, batches, loss and metric that the training loop takes."""

    def __init__(self, data: TrainingData, config: Config, assignments: Sequence[Assignment]) -> None:
        self.data, self.config, self.assignments = data, config, assignments
        cache, classes = data.cache, len(data.labels.classes)
        self.model = build(Members([assignment.seed for assignment in assignments]), config, cache.dims, classes)
        self.model.to(cache.device)
        self.reduction = Reduction(self.model, cache.device)
        self.class_weights = torch.ones(len(assignments), classes, 1, device=cache.device)
        for member, assignment in enumerate(assignments):
            sample = _Sample(data, assignment.train, member)
            self.model.prepare(member, sample)
            self.reduction.prepare(member, sample)
            if config.balance:
                counts = data.labels.targets(assignment.train).sum(0)
                self.class_weights[member, :, 0] = torch.from_numpy(counts.mean() / counts.clip(min=1))
        self.batch: Callable[[Tensor], Batch] = cache.batch

    @contextmanager
    def ready_to_train(self) -> Iterator[None]:
        cache, reduction = self.data.cache, self.reduction
        self.batch = cache.standard_batches(len(self.assignments), reduction.transforms(), reduction.dims)
        with reduction.applied(), at_most_threads(_useful_threads(self.model)):
            yield
        self.batch = cache.batch

    def batches(self) -> Iterator[tuple[Batch, Tensor, Tensor]]:
        """Each member's clips in even batches, padded to one size with clips of no weight."""
        cache, orders = self.data.cache, []
        size = min(self.config.batch_size, max(len(assignment.train) for assignment in self.assignments))
        for assignment, generator in zip(self.assignments, self.model.members.generators, strict=True):
            order = torch.from_numpy(assignment.train)[torch.randperm(len(assignment.train), generator=generator)]
            order += len(cache.keys) * torch.randint(len(cache.views), order.shape, generator=generator)
            count = assignment.batches(self.config)
            orders.append(torch.cat([order, order.new_full((count * size - len(order),), -1)]).view(size, count).T)
        for positions in torch.stack(orders, dim=1):
            real = positions >= 0
            positions = positions.where(real, positions[:, :1])
            targets = self.data.targets(positions.flatten().numpy() % len(cache.keys)).view(*positions.shape, -1)
            weights = real / real.sum(1, keepdim=True)
            yield self.batch(positions), to_device(targets, cache.device), to_device(weights, cache.device)

    def loss(self, item: tuple[Batch, Tensor, Tensor], epoch: int) -> Tensor:
        batch, targets, weights = item
        self.model.epoch = epoch
        output = self.model(batch)
        loss = partial(self.data.labels.task.losses, targets=targets)
        heads = output.heads or [Head(output.logits, smoothing=self.config.label_smoothing)]
        losses: Tensor = sum(
            (head.weight * loss(head.logits, smoothing=head.smoothing) for head in heads), output.penalty
        )
        if self.config.balance:
            weights = weights * (targets @ self.class_weights)[..., 0] / targets.sum(-1)
        return (losses * weights).sum(1)

    @torch.no_grad()
    def val_logits(self) -> list[Tensor]:
        """For each member (variants, validation clips, classes): under its configuration, then the alternatives."""
        padded = pad_sequence([torch.from_numpy(a.val) for a in self.assignments], batch_first=True)
        parts = [torch.empty(len(padded), 1 + len(self.model.alternatives()), 0, self.model.classes)]
        for chunk in padded.split(max(1, CHUNK_STEPS // self.data.cache.longest), 1) if padded.numel() else ():
            output = self.model(self.batch(chunk))
            parts.append(torch.stack([output.logits, *output.alternatives], dim=1).float().cpu())
        return [logits[:, : len(a.val)] for logits, a in zip(torch.cat(parts, 2), self.assignments, strict=True)]

    def metric(self) -> Tensor:
        """For each member: the merit by which its epoch is kept, its calibrated validation loss, and its score."""
        task, rows = self.data.labels.task, []
        for (logits, *_), assignment in zip(self.val_logits(), self.assignments, strict=True):
            targets = self.data.targets(assignment.val)
            loss = calibrate(logits, targets, task, self.data.groups[assignment.val]).loss
            merit = -loss if assignment.epoch is None else -float(self.model.epoch >= assignment.epoch)
            rows.append([merit, loss, task.score(logits.numpy(), targets.bool().numpy()) if len(logits) else math.nan])
        return torch.tensor(rows, dtype=torch.float64)
