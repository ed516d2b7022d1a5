"""Which labels are likely wrong: each is predicted from all the others, by kernel ridge regression."""

import numpy as np
import torch

from msf.decoders.models.probe import LOGIT_SCALE
from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions, Targets
from msf.decoders.selection.calibration import calibrate
from msf.decoders.task import Task

BLOCK = 1500  # labels that are compared all against all
LINEAR_SHARE, PENALTY = 0.3, 0.15


def left_out_probabilities(vectors: Floats, targets: Targets, groups: Positions, task: Task) -> Floats:
    """(labels, classes). Other clips of its group are used, since they show a wrong label best."""
    order = np.argsort(np.random.default_rng(0).random(groups.max() + 1)[groups], kind="stable")
    scores = np.empty(targets.shape, np.float32)
    for rows in np.array_split(order, -(-len(order) // BLOCK)):
        directions, wanted = torch.from_numpy(unit(vectors[rows])), torch.from_numpy(targets[rows]).float()
        cosines = directions @ directions.T
        kernel = LINEAR_SHARE * cosines + (cosines - 1).exp() + PENALTY * torch.eye(len(rows))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        scores[rows] = wanted - inverse @ wanted / inverse.diagonal()[:, None]
    logits = torch.from_numpy(LOGIT_SCALE * (scores - 0.5))
    return task.probabilities(logits / calibrate(logits, torch.from_numpy(targets).float(), task).temperature).numpy()
