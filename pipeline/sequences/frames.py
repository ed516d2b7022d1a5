"""Whole frames of some footage, decoded in a reader."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msf.pipeline.media.footage import Pixels
from msf.pipeline.reader.crops import WholeFrames
from msf.pipeline.reader.process import read_safely
from msf.pipeline.reader.protocol import Ended, FileJob, PartReady
from msf.pipeline.system.errors import UnreadableError


def read_frames(footage: Path, frames: Sequence[int], size: tuple[int, int]) -> Iterator[Pixels]:
    """The ascending `frames`, which count from 1, scaled to (width, height)."""
    for messages in read_safely(FileJob(footage, (WholeFrames(numbers=frames, size=size),), ())):
        for message in messages:
            if isinstance(message, PartReady):
                yield message.pixels
            elif isinstance(message, Ended) and message.failure:
                raise UnreadableError(f"cannot read {footage}: {message.failure}.")
