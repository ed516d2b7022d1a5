"""The temperature that calibrates probabilities on held-out clips."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.task import Task

TEMPERATURES = 2.0 ** torch.linspace(-4, 6, 81)
MOST_LOGITS = 1_000_000  # of more, a sample of the clips is used
COARSE_STEP = 5  # of the temperatures, in the first of two searches


@dataclass(frozen=True)
class Calibration:
    temperature: float
    group_losses: Floats  # each group's mean loss at that temperature

    @property
    def loss(self) -> float:
        return float(self.group_losses.mean()) if len(self.group_losses) else 0.0


def calibrate(logits: Tensor, targets: Tensor, task: Task, groups: Positions | None = None) -> Calibration:
    """The temperature with the lowest loss. Each group counts once; without `groups`, each clip is one.

    The targets are smoothed as in Platt's method: a few groups without a mistake do not prove certainty.
    """
    if not len(logits):
        return Calibration(1.0, np.empty(0))
    if logits.numel() > MOST_LOGITS:  # the same clips for every model, so that their losses can be paired
        rows = np.random.default_rng(0).permutation(len(logits))[: MOST_LOGITS // logits.shape[1]]
        logits, targets, groups = logits[rows], targets[rows], None if groups is None else groups[rows]
    _, numbers, sizes = np.unique(
        np.arange(len(logits)) if groups is None else groups, return_inverse=True, return_counts=True
    )
    weights, smoothing = torch.from_numpy(1 / sizes[numbers]).float(), 1 / (len(sizes) + 2)

    def losses(temperatures: Tensor) -> Tensor:
        return task.losses(logits / temperatures[:, None, None], targets, smoothing=smoothing) * weights

    # The loss has one minimum, so it lies beside the best of every fifth temperature.
    coarse = COARSE_STEP * int(losses(TEMPERATURES[::COARSE_STEP]).sum(1).argmin())
    near = TEMPERATURES[max(0, coarse - COARSE_STEP + 1) : coarse + COARSE_STEP]
    fine = losses(near)
    best = int(fine.sum(1).argmin())
    return Calibration(float(near[best]), np.bincount(numbers, fine[best].numpy()).astype(float))
