"""The loss, and the temperature that calibrates probabilities on validation clips."""

import torch
from torch import Tensor
from torch.nn import functional as F

TEMPERATURES = 2.0 ** torch.linspace(-4, 6, 81)


def clip_losses(logits: Tensor, targets: Tensor, *, multi_label: bool, smoothing: float = 0) -> Tensor:
    """(..., classes) to (...), in float32."""
    soft = targets * (1 - smoothing) + smoothing / targets.shape[-1]
    if multi_label:
        return F.binary_cross_entropy_with_logits(logits.float(), soft.expand_as(logits), reduction="none").sum(-1)
    return -(soft * logits.float().log_softmax(-1)).sum(-1)


def calibrate(logits: Tensor, targets: Tensor, *, multi_label: bool) -> tuple[float, float]:
    """The temperature with the lowest loss, and that loss.

    The targets are smoothed as in Platt's method: a few clips without a mistake do not prove certainty.
    """
    if not len(logits):
        return 1.0, 0.0
    chunks = TEMPERATURES.split(max(1, 2**22 // logits.numel()))
    smoothing = 1 / (len(logits) + 2)
    losses = torch.cat(
        [
            clip_losses(logits / chunk[:, None, None], targets, multi_label=multi_label, smoothing=smoothing).mean(1)
            for chunk in chunks
        ]
    )
    return float(TEMPERATURES[losses.argmin()]), float(losses.min())


def to_probabilities(logits: Tensor, temperature: float, *, multi_label: bool) -> Tensor:
    scaled = logits.float() / temperature
    return scaled.sigmoid() if multi_label else scaled.softmax(-1)
