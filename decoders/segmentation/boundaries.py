"""From a state for each label to bouts whose boundaries lie between the labels' edges."""

from collections.abc import Iterator

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.scores.segmentation import Row
from msf.decoders.segmentation.task import BACKGROUND, StepLabels

REACH = 4  # labels on either side of a boundary that have a say in where it lies


def bouts_in_labels(paths: Positions, probabilities: Floats, task: StepLabels, *, refine: bool) -> Iterator[Row]:
    """For `paths` (labels, tracks) and `probabilities` (labels, tracks, states). Times are counted in labels."""
    for track, path in enumerate(paths.T):
        edges = np.concatenate([[0], np.flatnonzero(np.diff(path)) + 1, [len(path)]])
        states, shares = path[edges[:-1]], probabilities[:, track]
        confidences = np.add.reduceat(shares[np.arange(len(path)), path], edges[:-1]) / np.diff(edges)
        times = _refined(edges, states, shares) if refine else edges
        for at in np.flatnonzero(states != BACKGROUND).tolist():
            yield task.label(track, int(states[at])), float(times[at]), float(times[at + 1]), float(confidences[at])


def _refined(edges: Positions, states: Positions, shares: Floats) -> Floats:
    """The network was taught each state's share of a label's time, so the shares about a boundary add up to its place.

    Only the nearer half of either bout counts, which keeps the boundaries in order.
    """
    inner, halves = edges[1:-1, None], np.diff(edges)[:, None] / 2
    offsets = np.arange(-REACH, REACH)
    counted = np.where(offsets < 0, halves[:-1] + offsets + 1, halves[1:] - offsets).clip(0, 1)
    near = (inner + offsets).clip(0, len(shares) - 1)
    before, after = shares[near, states[:-1, None]] + 1e-9, shares[near, states[1:, None]] + 1e-9
    moves = np.where(offsets < 0, -after, before) / (before + after)
    return np.concatenate([edges[:1], inner[:, 0] + (moves * counted).sum(1), edges[-1:]])
