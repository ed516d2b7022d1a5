"""The appearance model of MHT-DAM: each leaf is a ridge regressor, w = (H + lambda I)^-1 c, of its track's detections.

H sums x x^T over all detections so far, so all leaves share it and its factorisation. A leaf's state is its c.
"""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from msf.decoders.scaling import principal_axes, unit
from msf.decoders.tracking.frames import FrameDetections, Singles, States, appearance_score
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Floats, Integers, overlaps

COMPONENTS = 128


class LeastSquares:
    def __init__(self, sample: Singles, fps: float, settings: TrackerSettings) -> None:
        self.settings = settings
        self.basis = principal_axes(sample, COMPONENTS, passes=3)  # only their span matters: H whitens within it
        self.keep = math.exp(-1 / (fps * settings.forgetting_s))  # of a label, with each later detection of the track
        self.gram = np.zeros((self.basis.shape[1],) * 2)  # H
        self.detections_so_far = 0
        self.inverse = self.gram
        self.x = self.labelled = np.empty((0, len(self.gram)))

    def advance(self, states: States, frame: FrameDetections) -> States:
        self.x = unit(frame.features @ self.basis).astype(np.float64)
        self.labelled = overlaps(frame.xywh, frame.xywh) @ self.x if self.settings.soft_labels else self.x  # X^T y
        if len(self.x):
            self.gram += self.x.T @ self.x
            self.detections_so_far += len(self.x)
            # Lambda grows with the data. A fixed one would in time weigh noise as much as real differences.
            identity = np.eye(len(self.gram))
            factor = cho_factor(self.gram + self.settings.ridge * self.detections_so_far * identity, check_finite=False)
            self.inverse = cho_solve(factor, identity, check_finite=False)
        return states

    def weights(self, states: States) -> Floats:
        return np.asarray(states @ self.inverse)

    def scores(self, states: States, leaves: Integers, detections: Integers) -> Floats:
        """w.x is scaled to a cosine, so that short and long tracks score alike."""
        distinct, which = np.unique(leaves, return_inverse=True)
        w = self.weights(c := states[distinct])
        lengths = (w * c).sum(1)[which] * (self.weights(self.x) * self.x).sum(1)[detections]
        cosine = (w @ self.x.T)[which, detections] / np.sqrt(lengths + 1e-30)
        return appearance_score(self.settings.sharpness * (cosine - self.settings.resemblance), self.settings)

    def extend(self, states: States, leaves: Integers, detections: Integers) -> States:
        return np.asarray(self.keep * states[leaves] + self.labelled[detections])

    def start(self, frame: FrameDetections, detections: Integers) -> States:
        return self.labelled[detections]
