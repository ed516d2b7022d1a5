"""How much of the labels a block of features shows, judged only between clips of different groups.

Within a group clips are alike whatever their labels, so a block that shows only the scene gets no credit here.
"""

import numpy as np
import torch
from torch import Tensor

from msf.decoders.scores.metrics import Floats, Positions

LEAST_VARIANCE = 1e-6


def relevances(kernels: Tensor, targets: Tensor, clip_weights: Tensor, groups: Positions) -> Floats:
    """One for each of `kernels` (blocks, clips, clips), adding up to 1; all 0 if none follows the labels.

    Each kernel is regressed on whether two clips share a label. Its slope over its residual variance is the weight
    that would best combine the kernels if their errors were independent.
    """
    shares = clip_weights / clip_weights.sum()
    pairs = torch.outer(shares, shares) * torch.from_numpy(groups[:, None] != groups)
    pairs /= pairs.sum().clamp(min=LEAST_VARIANCE)

    def mean(x: Tensor) -> Tensor:
        return x.flatten(-2) @ pairs.flatten()

    rows = kernels @ shares
    alike = kernels - rows[:, :, None] - rows[:, None]  # as if the features had a weighted mean of 0
    alike -= mean(alike)[:, None, None]
    alike /= kernels.diagonal(dim1=1, dim2=2).mean(1).clamp(min=LEAST_VARIANCE)[:, None, None]
    same = targets @ targets.T
    same -= mean(same)
    covariances = mean(alike * same)
    slopes = covariances / mean(same.square()).clamp(min=LEAST_VARIANCE)
    weights = slopes.clamp(min=0) / (mean(alike.square()) - slopes * covariances).clamp(min=LEAST_VARIANCE)
    return np.asarray(weights / weights.sum().clamp(min=LEAST_VARIANCE), np.float64)
