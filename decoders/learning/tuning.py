"""Fitting a classifier on a split's training groups, with its epoch, mix and temperature chosen among those groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from msf.decoders.config import Config
from msf.decoders.learning.classification import Assignment, OnEpoch, TrainedModel, TrainingData, train_models
from msf.decoders.learning.classifier import Classifier
from msf.decoders.scores.metrics import Positions
from msf.decoders.selection.calibration import Calibration, calibrate
from msf.decoders.selection.evidence import improve
from msf.decoders.splits.folds import Split

# The last epoch is kept, unless this many groups validate, and an earlier one has at most this share of its loss.
GROUPS_TO_STOP_EARLY, LOSS_TO_STOP_EARLY = 10, 0.9


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    model: TrainedModel  # that gave the classifier its weights
    validated: list[TrainedModel]  # one for each validation fold, through all epochs
    val: Positions  # the clips of all validation folds
    val_logits: Tensor  # (val, classes), each by the model that was not trained on the clip
    val_loss: float

    @property
    def diverged(self) -> bool:
        return any(model.diverged for model in (self.model, *self.validated))


def validation_folds(config: Config, split: Split) -> list[Positions]:
    return [fold for fold in (split.inner_folds if config.retrain else [split.val]) if len(fold)]


def models_to_train(config: Config, split: Split) -> int:
    return len(validation_folds(config, split)) + 1 if config.retrain else 1


def fit(
    data: TrainingData,
    config: Config,
    runs: Sequence[tuple[int, Split]],
    *,
    checkpoints: Path | None = None,
    on_epoch: OnEpoch = lambda epochs: None,
) -> list[Fitted]:
    """A classifier for each (seed, split). No test clip is read."""

    def train_stage(name: str, assignments: Sequence[Sequence[Assignment]]) -> list[list[TrainedModel]]:
        flat, folder = [each for of_run in assignments for each in of_run], checkpoints and checkpoints / name
        models = iter(train_models(data, config, flat, checkpoints=folder, on_epoch=on_epoch))
        return [list(islice(models, len(of_run))) for of_run in assignments]

    inner = [_inner_assignments(data, config, seed, split) for seed, split in runs]
    validated = train_stage("inner", inner)
    epochs = [_chosen_epoch(data, config, *pair) for pair in zip(inner, validated, strict=True)]
    # Where an earlier epoch wins, the validation folds are trained to that epoch too, for their logits.
    early = [
        [replace(each, epoch=epoch) for each in of_run if epoch < config.epochs]
        for of_run, epoch in zip(inner, epochs, strict=True)
    ]
    whole = [
        [Assignment(seed, split.train_and_val, split.val[:0], epoch)] * (config.retrain or not of_run)
        for (seed, split), of_run, epoch in zip(runs, inner, epochs, strict=True)
    ]
    return [
        _calibrated(data, config, (final or full)[0], full, stopped or full, assignments)
        for assignments, full, stopped, final in zip(
            inner, validated, train_stage("early", early), train_stage("whole", whole), strict=True
        )
    ]


def _inner_assignments(data: TrainingData, config: Config, seed: int, split: Split) -> list[Assignment]:
    keeps_best = not config.retrain and len(np.unique(data.groups[split.val])) >= GROUPS_TO_STOP_EARLY
    return [
        Assignment(seed, np.setdiff1d(split.train_and_val, fold), fold, None if keeps_best else config.epochs)
        for fold in validation_folds(config, split)
    ]


def _chosen_epoch(
    data: TrainingData, config: Config, assignments: Sequence[Assignment], models: Sequence[TrainedModel]
) -> int:
    """The epoch at which to stop the model that is retrained on all training clips."""
    groups = sum(len(np.unique(data.groups[assignment.val])) for assignment in assignments)
    if not config.retrain or groups < GROUPS_TO_STOP_EARLY or any(m.diverged or not m.losses for m in models):
        return config.epochs
    losses = np.array([model.val_losses for model in models])  # (folds, epochs)
    best = int(losses.mean(0).argmin())
    return best + 1 if (losses[:, best] < LOSS_TO_STOP_EARLY * losses[:, -1]).all() else config.epochs


def _calibrated(
    data: TrainingData,
    config: Config,
    model: TrainedModel,
    validated: list[TrainedModel],
    at_chosen_epoch: Sequence[TrainedModel],
    assignments: Sequence[Assignment],
) -> Fitted:
    labels = data.labels
    val = np.concatenate([np.empty(0, int), *(assignment.val for assignment in assignments)])

    def logits_of(variant: Config) -> Tensor:
        return torch.cat([torch.empty(0, len(labels.classes)), *(m.val_logits[variant] for m in at_chosen_epoch)])

    def calibration_of(variant: Config) -> Calibration:
        return calibrate(logits_of(variant), data.targets(val), labels.task, data.groups[val])

    chosen = improve(config, lambda _: model.val_logits, lambda variant: calibration_of(variant).group_losses, rounds=1)
    classifier = Classifier.restore(chosen, data.cache.dims, len(labels.classes), model.state, labels.task)
    calibration = calibration_of(chosen)
    classifier.temperature = calibration.temperature
    return Fitted(classifier, model, validated, val, logits_of(chosen), calibration.loss)
