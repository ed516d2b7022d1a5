"""A clip's sound, in the windows that a sound network takes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.media.chunks import Chunk, step_times_s
from msf.pipeline.media.container import open_container
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.sound import Samples, Sound, main_sound_stream
from msf.pipeline.media.sound_spans import sound_from
from msf.pipeline.reader.protocol import FeaturesReady, Message, WindowReady
from msf.pipeline.recipes import Recipe, SoundEncoding


def read_windows(
    path: Path, recipe: Recipe, segments: Sequence[Segment], length_s: float, pulse: Callable[[], None]
) -> Iterator[Message]:
    """For each segment of a file that lasts `length_s`, its windows and then its steps, as yet without values."""
    encoding = recipe.sound
    assert isinstance(encoding, SoundEncoding)
    rate_hz, sound = encoding.rate_hz / encoding.hop, Sound(path, encoding.rate_hz, pulse)
    with open_container(path) if length_s and path.is_file() else nullcontext() as container:
        is_mute = container is None or main_sound_stream(container) is None
        for at, segment in enumerate(segments):
            seen = segment if isinstance(segment, Chunk) else segment.trimmed()
            start_s, end_s = seen.start_s or 0, min(seen.end_s or length_s, length_s)
            duration_s, origin_s = max(0, end_s - start_s), start_s
            steps = range(max(duration_s > 0, round(duration_s * rate_hz)))
            if isinstance(segment, Chunk):  # its steps lie on the recording's grid
                steps, origin_s, duration_s = segment.steps(rate_hz), 0, length_s
                start_s, end_s = steps.start / rate_hz, steps.stop / rate_hz
            if is_mute or container is None:
                steps = range(0)
            elif steps:
                with closing(sound_from(sound, container, round(start_s * encoding.rate_hz), length_s)) as blocks:
                    length = min(math.ceil((end_s - start_s) * encoding.rate_hz), len(steps) * encoding.hop)
                    windows = windows_of(blocks, length, encoding.window)
                    yield from (WindowReady(at, recipe, samples) for samples in windows)
            values, times_s = np.empty((len(steps), 0), np.float16), origin_s + step_times_s(steps, rate_hz)
            yield FeaturesReady(at, recipe.name, Features(values, times_s, duration_s, sound.damage))


def windows_of(blocks: Iterable[Samples], length: int, window: int) -> Iterator[Samples]:
    """The first `length` samples. Silence fills the last window, so that a clip hears nothing of what follows it."""
    blocks, held = chain(blocks, repeat(np.zeros(window, np.float32))), np.zeros(0, np.float32)
    for start in range(0, length, window):
        wanted = min(window, length - start)
        while len(held) < wanted:
            held = np.concatenate([held, *islice(blocks, 1)])
        yield np.pad(np.nan_to_num(held[:wanted]).clip(-1, 1), (0, window - wanted))
        held = held[wanted:]
