"""The `spectrogram` stream: log-mel power in decibels. It needs no backbone, so the reader computes it."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft, rfftfreq

from msf.pipeline.features import Features
from msf.pipeline.media.sound import Samples, Sound
from msf.pipeline.recipes import Spectrogram
from msf.pipeline.system.errors import UnreadableError

FLOOR = 1e-10  # -100 dB, so that silence has a logarithm
LOUDEST = 1e6  # full scale is 1, but a file of floats may hold anything
BLOCK_SAMPLES = 512 * 1024  # in all the windows that are transformed at a time


@lru_cache(maxsize=1)
def whole_spectrogram(
    path: Path, changed_at: int, recipe: Spectrogram, version: int, pulse: Callable[[], None]
) -> Features:
    """A long file comes in many jobs, and is decoded once. A file without sound has no steps."""
    sound, length = Sound(path, recipe.rate_hz, pulse, by_channel=version > 1), 0

    def counted() -> Iterator[Samples]:
        nonlocal length
        for block in sound.blocks():
            length += len(block)
            yield block

    values = np.concatenate(list(log_mel(counted(), recipe)))
    length = max(length, sound.has_samples)  # the resampler swallows a file of a few samples
    values = values[: -(-length // recipe.hop)]
    if not length and sound.damage:
        raise UnreadableError(sound.damage)
    times_s = (np.arange(len(values), dtype=np.float64) + 0.5) * recipe.hop / recipe.rate_hz
    return Features(values, times_s, length / recipe.rate_hz, sound.damage)


def log_mel(blocks: Iterable[Samples], recipe: Spectrogram) -> Iterator[NDArray[np.float16]]:
    """(steps, bands), some at a time. Step i is centred on the middle of the i-th hop, with silence past the ends.

    A block is (samples,) or (samples, channels). Channels are averaged in power, so opposite phases do not cancel.
    """
    window = np.hanning(recipe.window + 1)[:-1].astype(np.float32)
    filters = (mel_filters(recipe) * (2 / window.sum()) ** 2).astype(np.float32)  # a full-scale sine has 0 dB
    held = [np.zeros((1, (recipe.window - recipe.hop) // 2), np.float32)]  # each (channels, samples)
    waiting, ending = 0, np.zeros(recipe.window, np.float32)
    steps = max(1, BLOCK_SAMPLES // recipe.window)
    for block in chain(blocks, [ending]):
        held.append(np.atleast_2d(block.T))
        waiting += len(block)
        if waiting >= max(steps * recipe.hop, recipe.window) or block is ending:
            samples = np.nan_to_num(_join(held), copy=False).clip(-LOUDEST, LOUDEST)
            frames = np.lib.stride_tricks.sliding_window_view(samples, recipe.window, axis=1)[:, :: recipe.hop]
            for start in range(0, frames.shape[1], 2 * steps):
                power = sum(np.abs(rfft(channel[start : start + 2 * steps] * window)) ** 2 for channel in frames)
                yield (10 * np.log10(power @ filters / len(frames) + FLOOR)).astype(np.float16)
            held, waiting = [samples[:, frames.shape[1] * recipe.hop :]], 0


def _join(blocks: list[Samples]) -> Samples:
    """Where the number of channels changes, the fewer are repeated."""
    channels = np.arange(max(map(len, blocks)))
    return np.concatenate([block[channels % len(block)] for block in blocks], axis=1)


def mel_filters(recipe: Spectrogram) -> NDArray[np.float64]:
    """(frequencies, bands): triangles that are evenly spaced on HTK's mel scale."""
    edges_hz = recipe.edges_hz()
    frequencies_hz = rfftfreq(recipe.window, 1 / recipe.rate_hz)
    return np.column_stack([np.interp(frequencies_hz, edges_hz[at : at + 3], [0, 1, 0]) for at in range(recipe.bands)])
