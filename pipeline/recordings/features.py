"""One recording's features in one stream, which the store holds as chunks."""

import math
from dataclasses import dataclass

import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.media.chunks import CHUNK_S, chunk_key, count_chunks, step_times_s, steps_before
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.shards import StreamIndex


def rate_of(recipe: Recipe) -> float:
    """The steps a second of a stream of recordings."""
    if recipe.sound:
        return recipe.sound.rate_hz / recipe.sound.hop
    assert recipe.sampling and recipe.sampling.rate_hz
    return recipe.sampling.rate_hz


def stored_duration_s(index: StreamIndex, fingerprint: str) -> float | None:
    """Every chunk records the length of its whole recording. None until the first is stored."""
    key = chunk_key(fingerprint, 0)
    return index.duration_s(key) if key in index else None


@dataclass(frozen=True)
class RecordingStream:
    """Step i lasts from i / rate_hz to (i + 1) / rate_hz, and its time is the middle of that."""

    index: StreamIndex
    fingerprint: str
    duration_s: float

    @property
    def rate_hz(self) -> float:
        return rate_of(self.index.recipe)

    @property
    def keys(self) -> list[str]:
        return [chunk_key(self.fingerprint, number) for number in range(count_chunks(self.duration_s))]

    @property
    def steps(self) -> int:
        """0 if the recording lacks this stream, as a silent video lacks a spectrogram."""
        return steps_before(self.duration_s, self.rate_hz) if self.index.steps(chunk_key(self.fingerprint, 0)) else 0

    def missing_chunks(self) -> list[int]:
        return [number for number, key in enumerate(self.keys) if key not in self.index]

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
            key = chunk_key(self.fingerprint, number)
            skipped = steps.start + filled - steps_before(number * CHUNK_S, self.rate_hz)
            if key not in self.index or skipped < self.index.steps(key):  # reading a missing chunk raises
                rows = self.index.read(key).values[skipped : skipped + len(steps) - filled]
                values[filled : filled + len(rows)] = rows
                filled += len(rows)
            number += 1
        return Features(values, step_times_s(steps, self.rate_hz), len(steps) / self.rate_hz)
