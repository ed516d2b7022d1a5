"""What a trained model reads of a recording, which may be in a store or in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from msf.decoders.scores.segmentation import Segmentation
from msf.pipeline.features import Features


class Steps(Protocol):
    """One stream. See `RecordingStream`."""

    @property
    def rate_hz(self) -> float: ...

    @property
    def steps(self) -> int: ...

    def read_steps(self, first: int, stop: int) -> Features: ...


class Streams(Protocol):
    def stream(self, name: str) -> Steps: ...


class Readable(Protocol):
    """See `Excerpt`."""

    @property
    def recording(self) -> Streams: ...

    @property
    def truth(self) -> Segmentation: ...


@dataclass(frozen=True)
class HeldExcerpt:
    """A recording in memory, from its start."""

    streams: Mapping[str, Steps]
    length_s: float

    @property
    def recording(self) -> Streams:
        return self

    @property
    def truth(self) -> Segmentation:
        return Segmentation.of([], 0, self.length_s)

    def stream(self, name: str) -> Steps:
        return self.streams[name]
