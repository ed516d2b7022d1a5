"""The sound of a long file: its length without decoding it, and its samples from any moment on.

Time is what the file's stamps say, as it is for frames.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from msf.pipeline.media.container import BROADCAST_FORMATS, open_container, start_of
from msf.pipeline.media.sound import SHORTEST_GAP_S, Samples, Sound, longest_gap_s, main_sound_stream

RUN_UP_S = 1.0  # a decoder needs some packets before its output is right
SPLICE_S = 2.0


def sound_length_s(path: Path, pulse: Callable[[], None]) -> float:
    """The sound's length, from the packets alone; 0 if the file is mute."""
    with open_container(path) as container:
        if (stream := main_sound_stream(container)) is None:
            return 0
        tick_s, longest_s = float(stream.time_base or 0), longest_gap_s(container)
        length_s, due_s = 0.0, start_of(container)
        with suppress(av.FFmpegError):  # decoding meets the same fault, and reports it
            for packet in container.demux(stream):
                pulse()
                if packet.pts is not None:
                    jump_s = packet.pts * tick_s - due_s
                    is_splice = not -SHORTEST_GAP_S < jump_s < longest_s
                    length_s, due_s = length_s + (0 if is_splice else jump_s), due_s + jump_s
                length_s += (packet.duration or 0) * tick_s
                due_s += (packet.duration or 0) * tick_s
        return max(0.0, length_s)


def sound_from(sound: Sound, container: InputContainer, first_sample: int, length_s: float) -> Generator[Samples]:
    """The blocks of `sound` from that sample on. `container` is its file, open, which lasts `length_s`."""
    start_s, blocks = _seek(sound, container, first_sample / sound.rate_hz, length_s)
    early = first_sample - round(start_s * sound.rate_hz)
    yield np.zeros(max(0, -early), np.float32)
    for block in blocks:
        yield block[max(early, 0) :]
        early -= len(block)


def _seek(sound: Sound, container: InputContainer, time_s: float, length_s: float) -> tuple[float, Iterator[Samples]]:
    """Blocks that start well before `time_s`, or at the file's start, and when they do."""
    origin_s, back_s = start_of(container), RUN_UP_S
    # The stamps of a spliced broadcast start again, so no stamp tells a place in it.
    is_spliced = (
        container.format.name in BROADCAST_FORMATS
        and abs((container.duration or 0) / av.time_base - length_s) > SPLICE_S
    )
    with suppress(av.FFmpegError):
        while back_s < time_s and not is_spliced:
            container.seek(round((origin_s + time_s - back_s) * av.time_base))
            frames = sound.frames(container)
            first = next(frames, None)
            sound.damage = ""  # the first packets may lack what came before them
            if first and first.time is not None and first.time - origin_s < time_s - RUN_UP_S / 2:
                return first.time - origin_s, sound.blocks_of(container, chain([first], frames), first.time)
            back_s *= 8  # the demuxer landed too late, or there is no sound here
    with open_container(sound.path) as fresh:
        first = next(sound.frames(fresh), None)
        late_s = first.time - origin_s if first and first.time is not None else 0
    return (late_s if late_s <= SHORTEST_GAP_S else 0), sound.blocks()  # which fills a longer gap itself
