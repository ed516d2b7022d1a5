"""The temperature that calibrates probabilities on validation clips."""

import torch
from torch import Tensor

from msf.decoders.task import Task

TEMPERATURES = 2.0 ** torch.linspace(-4, 6, 81)


def calibrate(logits: Tensor, targets: Tensor, task: Task) -> tuple[float, float]:
    """The temperature with the lowest loss, and that loss.

    The targets are smoothed as in Platt's method: a few clips without a mistake do not prove certainty.
    """
    if not len(logits):
        return 1.0, 0.0
    chunks = TEMPERATURES.split(max(1, 2**22 // logits.numel()))
    smoothing = 1 / (len(logits) + 2)
    losses = torch.cat(
        [task.losses(logits / chunk[:, None, None], targets, smoothing=smoothing).mean(1) for chunk in chunks]
    )
    return float(TEMPERATURES[losses.argmin()]), float(losses.min())
