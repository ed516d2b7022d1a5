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
BLOCK_STEPS = 512


@lru_cache(maxsize=1)
def whole_spectrogram(path: Path, changed_at: int, recipe: Spectrogram, pulse: Callable[[], None]) -> Features:
    """A long file comes in many jobs, and is decoded once. A file without sound has no steps."""
    sound, length = Sound(path, recipe.rate_hz, pulse), 0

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
    """(steps, bands), some at a time. Step i is centred on the middle of the i-th hop, with silence past the ends."""
    window = np.hanning(recipe.window + 1)[:-1].astype(np.float32)
    filters = (mel_filters(recipe) * (2 / window.sum()) ** 2).astype(np.float32)  # a full-scale sine has 0 dB
    held = [np.zeros((recipe.window - recipe.hop) // 2, np.float32)]
    waiting, ending = 0, np.zeros(recipe.window, np.float32)
    for block in chain(blocks, [ending]):
        held.append(block)
        waiting += len(block)
        if waiting >= BLOCK_STEPS * recipe.hop or block is ending:
            samples = np.nan_to_num(np.concatenate(held), copy=False).clip(-LOUDEST, LOUDEST)
            frames = np.lib.stride_tricks.sliding_window_view(samples, recipe.window)[:: recipe.hop]
            power = np.abs(rfft(frames * window)) ** 2
            yield (10 * np.log10(power @ filters + FLOOR)).astype(np.float16)
            held, waiting = [samples[len(frames) * recipe.hop :]], 0


def mel_filters(recipe: Spectrogram) -> NDArray[np.float64]:
    """(frequencies, bands): triangles that are evenly spaced on HTK's mel scale."""
    edges_hz = np.geomspace(700 + recipe.lowest_hz, 700 + recipe.rate_hz / 2, recipe.bands + 2) - 700
    frequencies_hz = rfftfreq(recipe.window, 1 / recipe.rate_hz)
    return np.column_stack([np.interp(frequencies_hz, edges_hz[at : at + 3], [0, 1, 0]) for at in range(recipe.bands)])
