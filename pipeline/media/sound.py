"""A file's sound, at one rate, a block at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.resampler import AudioResampler
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from msf.pipeline.media.container import BROADCAST_FORMATS, LONGEST_BROADCAST_GAP_S, damage_of, open_container, start_of
from msf.pipeline.system.errors import UnreadableError, first_line

SHORTEST_GAP_S = 0.1  # less is a container's rounding
LONGEST_GAP_S = 3600
GAPS_PER_SOUND = 100  # beyond the first `LONGEST_GAP_S`: a few packets with wild stamps must not become days of silence

Samples = NDArray[np.float32]


class Sound:
    def __init__(self, path: Path, rate_hz: int, pulse: Callable[[], None], *, by_channel: bool = False) -> None:
        """Blocks are the channels' mean. With `by_channel` they are (samples, channels), though silence stays flat."""
        self.path, self.rate_hz, self.pulse = path, rate_hz, pulse
        self.samples_of = _channels if by_channel else _mono
        self.damage = ""
        self.has_samples = False

    def blocks(self) -> Generator[Samples]:
        """From the file's start, which is also the frames' origin: a late start or a gap is silence. None if mute."""
        with open_container(self.path) as container:
            yield from self.blocks_of(container, self.frames(container), start_of(container))

    def blocks_of(self, container: InputContainer, frames: Iterable[AudioFrame], due_s: float) -> Iterator[Samples]:
        """From the stamp `due_s` on."""
        longest_s = longest_gap_s(container)
        form, resampler, allowed_s = None, AudioResampler(), float(LONGEST_GAP_S)
        for frame in frames:
            if frame.time is not None:
                if SHORTEST_GAP_S < (gap_s := frame.time - due_s) < longest_s:
                    if (allowed_s := allowed_s - gap_s) < 0:
                        raise UnreadableError(
                            f"its sound has over an hour of gaps, {GAPS_PER_SOUND} times what it holds"
                        )
                    yield from np.array_split(np.zeros(round(gap_s * self.rate_hz), np.float32), int(gap_s) + 1)
                due_s = frame.time
            self.has_samples = True
            due_s += frame.samples / frame.sample_rate
            allowed_s += GAPS_PER_SOUND * frame.samples / frame.sample_rate
            if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):  # it may change midway
                yield from map(self.samples_of, resampler.resample(None))
                resampler = AudioResampler("flt", rate=self.rate_hz, frame_size=self.rate_hz)
            yield from map(self.samples_of, resampler.resample(frame))
        yield from map(self.samples_of, resampler.resample(None))

    def frames(self, container: InputContainer) -> Iterator[AudioFrame]:
        if (stream := main_sound_stream(container)) is None:
            return
        try:
            for packet in container.demux(stream):
                self.pulse()
                self.damage = self.damage or damage_of(container, is_corrupt=packet.is_corrupt)
                try:
                    yield from stream.codec_context.decode(packet)
                except av.FFmpegError as error:
                    self.damage = self.damage or f"some sound cannot be decoded: {first_line(error)}"
        except av.FFmpegError as error:
            self.damage = f"reading stopped early: {first_line(error)}"


def main_sound_stream(container: InputContainer) -> AudioStream | None:
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    return max(streams, key=lambda stream: bool(stream.disposition & Disposition.default), default=None)


def longest_gap_s(container: InputContainer) -> float:
    """A longer jump in the stamps is a splice or a fault, not silence."""
    return LONGEST_BROADCAST_GAP_S if container.format.name in BROADCAST_FORMATS else LONGEST_GAP_S


def _channels(frame: AudioFrame) -> Samples:
    return np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)


def _mono(frame: AudioFrame) -> Samples:
    """The channels' mean, which needs no known layout. As a product it is several times quicker."""
    samples = _channels(frame)
    return np.asarray(samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32))
