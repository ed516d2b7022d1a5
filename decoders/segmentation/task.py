"""The task of giving a label to every step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.task import SingleLabel

BACKGROUND = 0  # a state of every track
SHARED_TIME = 0.1  # a class that shares less of its time than this with others only has sloppy boundaries


@dataclass(frozen=True)
class StepLabels(SingleLabel):
    """At any time each track is in one state, so logits and targets end in the axes (tracks, states).

    Classes that exclude each other are the states of one track. If they overlap, each has a track of its own.
    """

    name, score_name = "step-labels", "segment F1"

    classes: int
    overlapping: bool

    @classmethod
    def of_truths(cls, truths: Sequence[Segmentation], classes: int) -> StepLabels:
        total_s, shared_s = np.zeros(classes), np.zeros(classes)
        for truth in truths:
            edges_s = truth.edges_s()
            active = truth.active(edges_s, classes)
            crowded = active.sum(1) > 1
            total_s += truth.seconds_by_class(classes)
            shared_s += np.diff(edges_s)[crowded] @ active[crowded]
        return cls(classes, bool((shared_s > SHARED_TIME * total_s).any()))

    @property
    def tracks(self) -> int:
        return self.classes if self.overlapping else 1

    @property
    def states(self) -> int:
        return 2 if self.overlapping else self.classes + 1

    def label(self, track: int, state: int) -> int:
        """The class of a state other than the background."""
        return track if self.overlapping else state - 1

    def state_shares(self, class_shares: np.ndarray) -> np.ndarray:
        """From the share of some time that each class covers (..., classes) to targets (..., tracks, states)."""
        shares = class_shares[..., None] if self.overlapping else class_shares[..., None, :]
        covered = shares.sum(-1, keepdims=True)
        return np.concatenate([(1 - covered).clip(min=0), shares / covered.clip(min=1)], axis=-1)

    def track_bouts(self, truth: Segmentation, track: int) -> tuple[np.ndarray, np.ndarray]:
        """The states that a track goes through, and how long each lasts in seconds."""
        bouts = truth.only(truth.labels == track) if self.overlapping else truth
        ends_s = np.minimum(bouts.ends_s, np.append(bouts.starts_s[1:], np.inf))
        edges_s = np.concatenate([[truth.start_s], np.column_stack([bouts.starts_s, ends_s]).ravel(), [truth.end_s]])
        states = np.full(2 * len(bouts) + 1, BACKGROUND)
        states[1::2] = 1 if self.overlapping else bouts.labels + 1
        return states, np.diff(edges_s)
