"""How far boxes stray, measured without labels on the sequence itself, since detectors and cameras differ widely."""

from dataclasses import dataclass

import numpy as np

from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.motion.chains import Chains
from msf.pipeline.media.boxes import Boxes, Floats

# Standard deviations for (x, y, log w, log h), with the centre in heights of the box and time in seconds.
MEASUREMENT = np.array([0.012, 0.012, 0.03, 0.024])  # the least that is assumed
DRIFT = np.array([0.056, 0.055, 0.165, 0.066])  # of the value, over a second
SWERVE = np.array([0.2, 0.05, 0.033, 0.033])  # of the rate, over a second
SPEED = np.array([0.7, 0.11, 0.085, 0.1])  # of a new track's rate
LAG_S = 0.4
# Those are people's. Animals are faster for their height, and start and turn at once: what their squared speed has
# beyond that of people seen from a car is added to the variances of the speed and the swerve.
FASTEST_PEOPLE = np.array([3.0, 1.0])
DARTING = 0.03  # the share of it for the drift
TURNING = 0.2  # and for the sides, which change as an animal turns; it turns if it is fast both ways


@dataclass(frozen=True)
class Noise:
    """Variances, each (4,)."""

    measurement: Floats
    drift: Floats
    swerve: Floats
    speed: Floats

    @classmethod
    def of(cls, detections: Boxes, camera: CameraPath, fps: float, stride: int = 1) -> Noise:
        """From how much chains of plainly overlapping boxes bend: over one stride, and over a longer lag."""
        chains, stride_s = Chains.of(detections, camera, stride), stride / fps
        lag = max(2, round(LAG_S / stride_s))
        skipped = _expected_bend(stride_s - 1 / fps)  # what is motion, not jitter, when frames are left out
        measurement = np.maximum(MEASUREMENT**2, (chains.bend(1) - skipped) / 6)
        unrest = ((chains.bend(lag) - 6 * measurement) / _expected_bend(lag * stride_s)).clip(1, 25)
        speed = SPEED**2 * unrest**0.5
        if stride > 1:  # a new track's first link then rests on this alone, so it must suit what is filmed
            speed = np.maximum(speed, (chains.speed() - 2 * measurement) / stride_s**2)
        haste = ((chains.reach(lag)[:2] / (lag * stride_s)) ** 2 - FASTEST_PEOPLE**2).clip(min=0)
        haste = np.append(haste, [TURNING * haste.min()] * 2)
        return cls(measurement, DRIFT**2 * unrest + DARTING * haste, SWERVE**2 * unrest + haste, speed + haste)

    def blur(self, fps: float) -> Floats:
        """The frames over which a box drifts as far as it jitters: smoothing over more would cut corners."""
        return np.asarray(np.sqrt(self.measurement * fps / self.drift))


def _expected_bend(lag_s: float) -> Floats:
    """The variance of a second difference over this lag, under the usual drift and swerve."""
    return np.asarray(2 * DRIFT**2 * lag_s + 2 / 3 * SWERVE**2 * lag_s**3)
