"""One recording's features in one stream, which the store holds as chunks."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.features import Features
from msf.pipeline.media.chunks import CHUNK_S, Chunk, chunk_key, chunk_numbers, step_times_s, steps_before
from msf.pipeline.media.segment import Segment
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.shards import StreamIndex


def rate_of(recipe: Recipe) -> float:
    """The steps a second of a stream of recordings."""
    if recipe.sound:
        return recipe.sound.rate_hz / recipe.sound.hop
    assert recipe.sampling and recipe.sampling.rate_hz
    return recipe.sampling.rate_hz


def stored_duration_s(index: StreamIndex, key: str, recording: Segment) -> float | None:
    """Every chunk records the length of its whole file. None until the first is stored."""
    first = chunk_key(key, int((recording.trimmed().start_s or 0) // CHUNK_S))
    return index.duration_s(first) if first in index else None


@dataclass(frozen=True)
class RecordingStream:
    """Step i lasts from i / rate_hz to (i + 1) / rate_hz, and its time is the middle of that.

    While a track is out of the picture, its steps repeat one at which it is in.
    """

    index: StreamIndex
    key: str
    duration_s: float
    recording: Segment = Segment()  # says whom it shows

    @property
    def rate_hz(self) -> float:
        return rate_of(self.index.recipe)

    @cached_property
    def chunks(self) -> list[int]:
        return chunk_numbers(self.recording, self.duration_s)

    @property
    def keys(self) -> list[str]:
        return [chunk_key(self.key, number) for number in self.chunks]

    @property
    def steps(self) -> int:
        """0 if the recording lacks this stream, as a silent video lacks a spectrogram."""
        has_steps = any(self.index.steps(chunk_key(self.key, number)) for number in self.chunks[:1])
        return steps_before(self.duration_s, self.rate_hz) if has_steps else 0

    def missing_chunks(self) -> list[int]:
        """Without a length, it is not known which chunks there are, and the first is missing."""
        return [number for number in self.chunks or [0] if chunk_key(self.key, number) not in self.index]

    def damage(self) -> str:
        """Why the recording is only partly decoded, if it is."""
        return next(filter(None, (self.index.damage(key) for key in self.keys if key in self.index)), "")

    def read(self, start_s: float = 0, end_s: float = math.inf) -> Features:
        """The steps that overlap this span of time. Only the chunks that hold them are read."""
        first = math.floor(round(start_s * self.rate_hz, 6))
        return self.read_steps(first, steps_before(min(end_s, self.duration_s), self.rate_hz))

    def read_steps(self, first: int, stop: int) -> Features:
        """Steps `first` to `stop` - 1, or those of them that the recording has."""
        steps = range(max(first, 0), min(stop, self.steps))
        values = np.empty((len(steps), self.index.dim), np.float16)
        number, filled = max(0, int(steps.start / self.rate_hz / CHUNK_S) - 1), 0
        while filled < len(steps):
            held = Chunk.of(number, self.duration_s).steps(self.rate_hz)
            if (length := min(steps.stop, held.stop) - steps.start - filled) > 0:
                skipped = steps.start + filled - held.start
                values[filled : filled + length] = self._rows(number, slice(skipped, skipped + length))
                filled += length
            number += 1
        return Features(values, step_times_s(steps, self.rate_hz), len(steps) / self.rate_hz)

    def _rows(self, number: int, rows: slice) -> NDArray[np.float16]:
        """Where a track is absent from a chunk, one stored step stands in for all of that chunk's rows."""
        nearest = self.chunks[min(bisect_left(self.chunks, number), len(self.chunks) - 1)]
        values = self.index.read(chunk_key(self.key, nearest)).values
        return values[rows] if nearest == number else values[:1] if nearest > number else values[-1:]
