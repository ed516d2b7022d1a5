"""Training classifiers of one configuration, several at once, each on its own split with its own seed."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from msf.decoders.catalogue import build
from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Labels
from msf.decoders.decoder import Head
from msf.decoders.learning.calibration import calibrate
from msf.decoders.learning.classifier import Classifier
from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Members, member_state
from msf.decoders.scores.metrics import Positions

CHUNK_STEPS = 1024  # a member, in a batch without gradients


@dataclass(frozen=True)
class Assignment:
    seed: int
    train: Positions
    val: Positions
    epoch: int | None = None  # the one to keep, where there are no validation clips; by default the last

    def batches(self, config: Config) -> int:
        """An epoch. Only assignments that agree on it can train together."""
        return math.ceil(len(self.train) / config.batch_size)


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    losses: list[float]  # by epoch
    val_scores: list[float]
    best_epoch: int
    val_loss: float  # at the best epoch, calibrated
    seconds: float  # its share of the training time
    diverged: bool


def fit(
    cache: Cache,
    labels: Labels,
    config: Config,
    assignments: Sequence[Assignment],
    *,
    checkpoints: Path | None = None,
    on_epoch: Callable[[int], None] = lambda epochs: None,
) -> list[Fitted]:
    """Validation clips choose each classifier's epoch, by their loss, and its temperature."""
    fitted = _fit_alike(cache, labels, config, assignments, checkpoints and checkpoints / "first", on_epoch)
    if not config.retrain:
        return fitted
    again = defaultdict(list)
    for member, (assignment, first) in enumerate(zip(assignments, fitted, strict=True)):
        if len(assignment.val) and not first.diverged:
            whole = Assignment(
                assignment.seed, np.union1d(assignment.train, assignment.val), assignment.val[:0], first.best_epoch
            )
            again[whole.batches(config)].append((member, whole))
    for batches, pack in again.items():
        seconds = _fit_alike(
            cache, labels, config, [whole for _, whole in pack], checkpoints and checkpoints / str(batches), on_epoch
        )
        for (member, _), second in zip(pack, seconds, strict=True):
            second.classifier.temperature = fitted[member].classifier.temperature
            fitted[member] = replace(fitted[member], classifier=second.classifier, diverged=second.diverged)
    return fitted


def _fit_alike(
    cache: Cache,
    labels: Labels,
    config: Config,
    assignments: Sequence[Assignment],
    checkpoint: Path | None,
    on_epoch: Callable[[int], None],
) -> list[Fitted]:
    problem = _Problem(cache, labels, config, assignments)
    schedule = Schedule(
        epochs=config.epochs,
        batches=assignments[0].batches(config),
        learning_rate=config.learning_rate,
        weight_decay=config.weight_decay,
        cosine=config.cosine,
        averaging=config.averaging,
        stop_after=max(assignment.epoch or config.epochs for assignment in assignments),
    )
    model, members = problem.model, problem.members
    history = train(
        model,
        members,
        problem.batches,
        problem.loss,
        problem.metric,
        schedule,
        checkpoint=checkpoint,
        on_epoch=on_epoch,
    )
    fitted = []
    for member, best_epoch in enumerate(history.best_epochs):
        state = member_state(model, member)
        classifier = Classifier.restore(config, cache.dims, len(labels.classes), state, labels.task)
        merit, _, classifier.temperature = history.scores[best_epoch - 1][member]
        losses, val_scores = [epoch[member] for epoch in history.losses], [epoch[member][1] for epoch in history.scores]
        diverged = history.diverged(member) or not all(tensor.isfinite().all() for tensor in state.values())
        fitted.append(
            Fitted(classifier, losses, val_scores, best_epoch, -merit, history.seconds / len(members), diverged)
        )
    return fitted


class _Problem:
    def __init__(self, cache: Cache, labels: Labels, config: Config, assignments: Sequence[Assignment]) -> None:
        self.cache, self.labels, self.config, self.assignments = cache, labels, config, assignments
        self.members = Members([assignment.seed for assignment in assignments])
        self.model = build(self.members, config, cache.dims, len(labels.classes)).to(cache.device)
        self.chunk = max(1, CHUNK_STEPS // cache.longest)
        self.class_weights = torch.ones(len(assignments), len(labels.classes), 1, device=cache.device)
        for member, assignment in enumerate(assignments):
            self.model.prepare(member, partial(self.sample, assignment.train))
            if config.balance:
                counts = np.bincount(
                    [c for at in assignment.train for c in labels.indices[at]], minlength=len(labels.classes)
                )
                self.class_weights[member, :, 0] = torch.from_numpy(counts.mean() / counts.clip(min=1))
        self.batch = cache.standard_batches(len(assignments), list(self.model.standardise))

    def targets(self, positions: Tensor) -> Tensor:
        targets = self.labels.targets(positions.flatten().numpy() % len(self.labels.keys))
        return torch.from_numpy(targets).view(*positions.shape, -1).to(self.cache.device, torch.float32)

    def sample(self, positions: Positions, limit: int) -> Iterator[tuple[Batch, Tensor]]:
        views = np.concatenate([positions + view * len(self.labels.keys) for view in range(len(self.cache.views))])
        if len(views) > limit:
            views = np.sort(np.random.default_rng(0).choice(views, limit, replace=False))
        for chunk in torch.from_numpy(views).split(self.chunk):
            yield self.cache.batch(chunk[None]), self.targets(chunk)

    def batches(self) -> Iterator[tuple[Batch, Tensor, Tensor]]:
        """Each member's clips in even batches, padded to one size with clips of no weight."""
        orders = []
        for assignment, generator in zip(self.assignments, self.members.generators, strict=True):
            order = torch.from_numpy(assignment.train)[torch.randperm(len(assignment.train), generator=generator)]
            order += len(self.labels.keys) * torch.randint(len(self.cache.views), order.shape, generator=generator)
            count, size = (
                assignment.batches(self.config),
                min(self.config.batch_size, max(len(a.train) for a in self.assignments)),
            )
            orders.append(torch.cat([order, order.new_full((count * size - len(order),), -1)]).view(size, count).T)
        for positions in torch.stack(orders, dim=1):
            real = positions >= 0
            positions = positions.where(real, positions[:, :1])
            yield (
                self.batch(positions),
                self.targets(positions),
                (real / real.sum(1, keepdim=True)).to(self.cache.device),
            )

    def loss(self, item: tuple[Batch, Tensor, Tensor], epoch: int) -> Tensor:
        batch, targets, weights = item
        self.model.epoch = epoch
        output = self.model(batch)
        loss = partial(self.labels.task.losses, targets=targets)
        heads = output.heads or [Head(output.logits, smoothing=self.config.label_smoothing)]
        losses: Tensor = sum(
            (head.weight * loss(head.logits, smoothing=head.smoothing) for head in heads), output.penalty
        )
        if self.config.balance:
            weights = weights * (targets @ self.class_weights)[..., 0] / targets.sum(-1)
        return (losses * weights).sum(1)

    def metric(self) -> Tensor:
        """For each member: minus the calibrated loss, the headline score, and the temperature."""
        held = [torch.from_numpy(assignment.val) for assignment in self.assignments]
        padded = pad_sequence(held, batch_first=True)
        if not padded.numel():
            past = [self.model.epoch >= (assignment.epoch or math.inf) for assignment in self.assignments]
            return torch.tensor([[-float(flag), math.nan, 1.0] for flag in past])
        logits = torch.cat(
            [self.model(self.batch(chunk)).logits.float().cpu() for chunk in padded.split(self.chunk, 1)], 1
        )
        rows = []
        task = self.labels.task
        for padded_logits, assignment in zip(logits, self.assignments, strict=True):
            val_logits, targets = padded_logits[: len(assignment.val)], self.labels.targets(assignment.val)
            temperature, loss = calibrate(val_logits, torch.from_numpy(targets).float(), task)
            rows.append([-loss, task.score(val_logits.numpy(), targets) if len(targets) else math.nan, temperature])
        return torch.tensor(rows, dtype=torch.float64)
