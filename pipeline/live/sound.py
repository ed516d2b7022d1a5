"""Sound in memory, resampled by FFmpeg as a file's is."""

from collections import deque

import numpy as np
from av.audio.frame import AudioFrame
from av.audio.resampler import AudioResampler

from msf.pipeline.live.arrays import as_array
from msf.pipeline.media.sound import SHORTEST_GAP_S, Samples
from msf.pipeline.system.argument_types import describe_value
from msf.pipeline.system.errors import UsageError

MAX_CHANNELS = 8


def as_samples(given: object) -> Samples:
    """(samples, channels), with a full scale of 1. Channels may also come first, as librosa has them."""
    values = as_array("the sound", given)
    is_audio_type = values.dtype.kind == "f" or values.dtype in (np.int16, np.int32)
    if values.ndim not in (1, 2) or (values.ndim == 2 and not 0 < min(values.shape) <= MAX_CHANNELS):
        raise UsageError(
            f"sound must be an array of shape (samples,) or (samples, channels), with up to {MAX_CHANNELS} channels, "
            f"not {describe_value(given)}."
        )
    if not is_audio_type:
        raise UsageError(f"samples must be floats from -1 to 1, int16 or int32, not {values.dtype}.")
    if not np.isfinite(values).all():
        raise UsageError("the sound has samples that are NaN or infinite.")
    scale = 1 if values.dtype.kind == "f" else -1 / np.iinfo(values.dtype).min
    values = values[:, None] if values.ndim == 1 else values.T if values.shape[1] > MAX_CHANNELS else values
    return np.ascontiguousarray(values, np.float32) * np.float32(scale)


class HeldSound:
    """The latest sound at one rate. Samples count from the start, whatever has been forgotten."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz, self.length = rate_hz, 0
        self.blocks: deque[tuple[int, Samples]] = deque()  # each with its first sample's number
        self.form: tuple[int, int] | None = None  # (rate, channels) of what is added
        self.resampler = AudioResampler()

    @property
    def end_s(self) -> float:
        return self.length / self.rate_hz

    def add(self, samples: Samples, rate_hz: int, time_s: float | None = None) -> None:
        """`time_s` is when they start, if not where the last ones ended. A gap is silence; an overlap is left out."""
        gap_s = 0 if time_s is None else time_s - self.end_s
        if gap_s < -SHORTEST_GAP_S or not len(samples):
            return
        if gap_s > SHORTEST_GAP_S:
            self.length += round(gap_s * self.rate_hz)
        if self.form != (form := (rate_hz, samples.shape[1])):
            self.finish()
            self.form, self.resampler = form, AudioResampler("flt", rate=self.rate_hz)
        frame = AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", f"{samples.shape[1]}c")
        frame.sample_rate = rate_hz
        self._keep(self.resampler.resample(frame))

    def finish(self) -> None:
        """Take the few samples that the resampler holds back."""
        if self.form:
            self._keep(self.resampler.resample(None))
        self.form = None

    def read(self, start: int, stop: int) -> Samples:
        """(samples, channels), with silence wherever there is no sound."""
        blocks = [(first, block) for first, block in self.blocks if first < stop and first + len(block) > start]
        samples = np.zeros((stop - start, max((block.shape[1] for _, block in blocks), default=1)), np.float32)
        for first, block in blocks:
            part = block[max(0, start - first) : stop - first]
            samples[max(0, first - start) :][: len(part)] = part[:, np.arange(samples.shape[1]) % part.shape[1]]
        return samples

    def forget_before(self, time_s: float) -> None:
        while len(self.blocks) > 1 and self.blocks[1][0] <= time_s * self.rate_hz:
            self.blocks.popleft()

    def _keep(self, frames: list[AudioFrame]) -> None:
        for frame in frames:
            self.blocks.append((self.length, np.array(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)))
            self.length += frame.samples
