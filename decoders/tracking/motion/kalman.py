"""The motion model: a Kalman filter on a box's centre and the logarithms of its sides, for all leaves at once.

The four coordinates are independent, so a state is (5, 4): value, rate, and the three terms of their covariance.
"""

import numpy as np

from msf.decoders.tracking.frames import FrameDetections, States
from msf.decoders.tracking.geometry import coordinates, moved
from msf.decoders.tracking.motion.noise import Noise
from msf.pipeline.media.boxes import Floats, Integers

VALUE, VALUE_VARIANCE = 0, 2  # rows of a state
SPREAD = 10.0  # the volume that an unrelated box may lie in, in square heights times log width times log height
FREEDOM = 8.0  # of Student's t: a half-hidden person's box jumps further than a normal error would


class Kalman:
    def __init__(self, fps: float, noise: Noise) -> None:
        self.step_s, self.noise = 1 / fps, noise
        self.measured = np.empty((0, 4))

    def advance(self, states: States, frame: FrameDetections) -> States:
        self.measured = coordinates(frame.xywh)
        value, rate, value_variance, covariance, rate_variance = (states := states.copy()).swapaxes(0, 1)
        # n steps of the constant-velocity model at once, so that frames without detections cost nothing.
        n, step_s, units = frame.elapsed, self.step_s, _units(value)
        time_s, swerve = n * step_s, step_s * self.noise.swerve * units
        value += time_s * rate
        value_variance += time_s * (2 * covariance + time_s * rate_variance + self.noise.drift * units)
        value_variance += step_s**2 * swerve * ((n - 1) * n * (2 * n - 1) / 6)
        covariance += time_s * rate_variance + step_s * swerve * ((n - 1) * n / 2)
        rate_variance += n * swerve
        if frame.camera.any():
            value[:] = moved(value, frame.camera)
        return states

    def distances(self, states: States) -> Floats:
        """(leaves, detections): the squared Mahalanobis distance of the centres, which is what gates."""
        precision = 1 / self._variance(states)
        x, y = (np.subtract.outer(states[:, VALUE, at], self.measured[:, at]) for at in (0, 1))
        for at, offsets in enumerate((x, y)):  # in place, since these are the tracker's largest arrays
            offsets *= offsets
            offsets *= precision[:, at, None]
        return np.asarray(np.add(x, y, out=x))

    def scores(self, states: States, leaves: Integers, detections: Integers) -> Floats:
        """Log-likelihood ratios against an unrelated box, whose spread is counted in heights of the box."""
        variance = self._variance(predicted := states[leaves])
        squares = (self.measured[detections] - predicted[:, VALUE]) ** 2 / variance
        surprise = (FREEDOM + 1) * np.log1p(squares / FREEDOM) + np.log(2 * np.pi * variance)
        return np.asarray(2 * self.measured[detections, 3] + np.log(SPREAD) - surprise.sum(-1) / 2)

    def extend(self, states: States, leaves: Integers, detections: Integers) -> States:
        value, rate, value_variance, covariance, rate_variance = (updated := states[leaves]).swapaxes(0, 1)
        error, variance = self.measured[detections] - value, self._variance(updated)
        value_gain, rate_gain = value_variance / variance, covariance / variance
        value += value_gain * error
        rate += rate_gain * error
        rate_variance -= rate_gain * covariance
        covariance *= 1 - value_gain
        value_variance *= 1 - value_gain
        return updated

    def start(self, frame: FrameDetections, detections: Integers) -> States:
        value = coordinates(frame.xywh[detections])
        units, zero = _units(value), np.zeros_like(value)
        return np.stack([value, zero, self.noise.measurement * units, zero, self.noise.speed * units], axis=1)

    def _variance(self, states: States) -> Floats:
        return np.asarray(states[:, VALUE_VARIANCE] + self.noise.measurement * _units(states[:, VALUE]))


def _units(values: Floats) -> Floats:
    """What turns each coordinate's noise into its variance."""
    units = np.ones_like(values)
    units[:, :2] = np.exp(2 * values[:, 3:].clip(max=20))
    return units
