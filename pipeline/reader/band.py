"""The highest frequency that a source's spectrograms must hold."""

from collections.abc import Sequence
from pathlib import Path

from msf.pipeline.media.sampling import spread_over
from msf.pipeline.reader.process import read_safely
from msf.pipeline.reader.protocol import SoundProbe, SoundProbeJob

PROBED_FILES = 24
STUDIO_RATES_HZ = range(88_200, 96_001)  # also used for audible sound, so only a majority counts; faster is ultrasonic
ULTRASONIC_SHARE = 1 / 12  # one class among many, but not one odd file


def ultrasonic_limit_hz(files: Sequence[Path]) -> float | None:
    """Half the sampling rate of ultrasonic recordings, judged on a few files; None for ordinary sound."""
    jobs = (SoundProbeJob(file, (), ()) for file in spread_over(files, PROBED_FILES))
    messages = (message for job in jobs for messages in read_safely(job) for message in messages)
    probes = [message for message in messages if isinstance(message, SoundProbe) and message.rate_hz]
    ultrasonic = [probe.rate_hz for probe in probes if probe.has_high_calls or probe.rate_hz > STUDIO_RATES_HZ[-1]]
    fast = [probe.rate_hz for probe in probes if probe.rate_hz >= STUDIO_RATES_HZ[0]]
    if (ultrasonic and len(ultrasonic) >= ULTRASONIC_SHARE * len(probes)) or 2 * len(fast) > len(probes):
        return max(ultrasonic + fast) / 2
    return None
