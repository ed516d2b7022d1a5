"""Training a decoder of recordings on random crops."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from msf.decoders.learning.loop import Schedule, train
from msf.decoders.scores.metrics import Positions
from msf.decoders.segmentation.augmentation import Augmenter, TrainingBatch
from msf.decoders.segmentation.centring import choose_reach
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.familiarity import fit_familiarity
from msf.decoders.segmentation.segmenter import Segmenter
from msf.decoders.segmentation.tape import Tape
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.segmentation.validation import Validation, choose_decoding, validation_f1
from msf.pipeline.system.devices import to_device, training_dtype
from msf.pipeline.system.errors import MsfError

BATCHES = (8, 100)  # the fewest and the most in an epoch, which otherwise covers the tape once
LARGEST_JUMP = 4.0  # in log-probability; the smoothing loss leaves a true boundary alone
CROPS_TO_PREPARE = 32


class DivergedError(MsfError):
    """The loss turned NaN."""


@dataclass(frozen=True)
class Training:
    losses: list[float]  # by epoch
    validation: Validation
    evidence_weight: float
    seconds: float
    parameters: int

    def facts(self) -> dict[str, Any]:
        """What metrics.json says about it."""
        return {
            "val_score": validation_f1(self.validation),
            "evidence_weight": self.evidence_weight,
            "parameters": self.parameters,
            "train_s": self.seconds,
            "losses": self.losses,
        }


def fit_segmenter(
    config: StepConfig,
    task: StepLabels,
    excerpts: Sequence[Excerpt],
    validation: Sequence[Positions],
    *,
    seed: int,
    device: torch.device,
    scratch: Path,
    on_epoch: Callable[[int], None] = lambda epochs: None,
) -> tuple[Segmenter, Training]:
    """Member k learns from all excerpts but `validation[k]`. The tape and checkpoints go into the folder `scratch`."""
    indexes = [excerpts[0].recording.store.index(name) for name in config.streams]
    segmenter = Segmenter(config, [index.recipe for index in indexes], [index.dim for index in indexes], task, seed)
    segmenter.inputs.fit(excerpts)
    segmenter.inputs.reach.fill_(choose_reach(segmenter.inputs, excerpts, task))
    segmenter.fit_priors(excerpts)
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=scratch) as file:
        problem = _CropProblem(segmenter, Tape(file, segmenter.inputs, excerpts, task), validation, seed, device)
        network = segmenter.network.to(device)
        history = train(
            network,
            network.members,
            problem.batches,
            problem.loss,
            None,
            problem.schedule,
            checkpoint=scratch / "checkpoint",
            on_epoch=on_epoch,
        )
    if any(map(history.diverged, range(config.members))):
        raise DivergedError(f"the loss of {config.decoder} turned NaN; try a lower learning_rate.")
    segmenter.cpu().eval().requires_grad_(False)
    weight, validated = choose_decoding(segmenter, excerpts, validation)
    segmenter.evidence_weight.fill_(weight)
    segmenter.familiarity = fit_familiarity(excerpts, config.streams[0])
    parameters = sum(parameter.numel() for parameter in segmenter.parameters())
    return segmenter, Training(np.mean(history.losses, 1).tolist(), validated, weight, history.seconds, parameters)


class _CropProblem:
    def __init__(
        self, segmenter: Segmenter, tape: Tape, validation: Sequence[Positions], seed: int, device: torch.device
    ) -> None:
        self.network, self.config, self.task = segmenter.network, segmenter.config, segmenter.task
        self.tape, self.device, self.dtype = tape, device, training_dtype(device)
        learns_from = torch.ones(self.config.members, len(tape.spans))
        for member, held_out in enumerate(validation):
            learns_from[member, held_out] = 0
        self.augment = Augmenter(self.config, segmenter.inputs.widths, learns_from, seed)
        starts = np.random.default_rng(seed).integers(tape.steps, size=CROPS_TO_PREPARE).tolist()
        self.network.prepare([tape.read(start, self.config.crop_steps).float() for start in starts])
        config = self.config
        self.schedule = Schedule(
            epochs=config.epochs,
            batches=int(np.clip(math.ceil(tape.steps / config.crop_steps / config.batch_size), *BATCHES)),
            learning_rate=config.learning_rate,
            weight_decay=config.weight_decay,
            cosine=config.cosine,
            averaging=config.averaging,
        )

    def batches(self) -> Iterator[TrainingBatch]:
        random = np.random.default_rng(self.network.members.generators[0].initial_seed())  # which is the epoch's
        return (self.augment(self.tape.crops(random), random) for _ in range(self.schedule.batches))

    def loss(self, batch: TrainingBatch, epoch: int) -> Tensor:
        config, self.network.epoch = self.config, epoch
        output = self.network(to_device(batch.rows.to(self.dtype), self.device))
        weights = to_device(batch.weights, self.device)  # (members, labels, crops)
        targets, losses = to_device(batch.targets, self.device), torch.zeros_like(weights)
        for logits in output.stages:
            losses = losses + self.task.losses(logits, targets, smoothing=config.label_smoothing).sum(-1)
            if config.smoothing:
                logs = logits.float().log_softmax(-1)
                jumps = (logs - torch.cat([logs[:, :1], logs[:, :-1]], 1).detach()).clamp(-LARGEST_JUMP, LARGEST_JUMP)
                losses = losses + config.smoothing * jumps.square().mean(-1).sum(-1)
        if output.log_gate is not None:  # Eq 6
            entropy = -(output.log_gate.exp() * output.log_gate).sum(-1)
            losses = losses - config.entropy_weight * entropy.repeat_interleave(config.substeps, 1)
        return (losses * weights).mean((1, 2))
