"""The program that each reader runs."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import msf.pipeline.media.video  # noqa: F401 (a broken installation must not pass for a broken file)
from msf.pipeline.cluster.children import connect_to_parent
from msf.pipeline.media.chunks import Chunk
from msf.pipeline.reader.chunks import read_chunks
from msf.pipeline.reader.composing import composed
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.protocol import Ended, FileJob, Message, PartReady, PicturesReady, WindowReady
from msf.pipeline.reader.slabs import PARCEL_BYTES, Slabs
from msf.pipeline.system.allocator import keep_freed_memory
from msf.pipeline.system.errors import UnreadableError, first_line

SEND_EVERY_S = 0.2


class Outbox:
    """Messages leave in few parcels, since waking the worker costs it more than a clip's pictures do.

    The parent asks for each further parcel, which bounds the memory of a reader that is ahead.
    """

    def __init__(self, receive: Callable[[], Any], send: Callable[[object], None]) -> None:
        self.receive, self.send_parcel, self.slabs = receive, send, Slabs(receive())
        self.messages: list[Message] = []
        self.bytes = self.parcels = 0
        self.due_at = 0.0

    def serve(self, jobs: tuple[FileJob, ...], composes: bool) -> None:
        """A job that has left in part leaves whole before the next begins, so the parent can tell which crashed."""
        self.parcels = 0
        for position, job in enumerate(jobs, 1):
            parcels_before, self.due_at = self.parcels, time.monotonic() + SEND_EVERY_S
            for message in _messages_of(job, self.pulse, composes=composes):
                self.pulse()
                self.messages.append(message)
                self.bytes += _size_of(message)
            if self.parcels > parcels_before or position == len(jobs):
                self.send()

    def pulse(self) -> None:
        if self.bytes >= PARCEL_BYTES or time.monotonic() > self.due_at:
            self.send()

    def send(self) -> None:
        if self.parcels:
            self.receive()
        self.send_parcel(self.slabs.pack(self.messages))
        self.messages, self.bytes, self.parcels = [], 0, self.parcels + 1
        self.due_at = time.monotonic() + SEND_EVERY_S


def _messages_of(job: FileJob, pulse: Callable[[], None], *, composes: bool) -> Iterator[Message]:
    read = read_chunks if any(isinstance(segment, Chunk) for segment in job.segments) else read_job
    try:
        yield from composed(read(job, pulse)) if composes else read(job, pulse)
    except Exception as error:  # whatever a broken file provokes in a library is that file's failure
        kind = "" if isinstance(error, UnreadableError | OSError) else f"{type(error).__name__}: "
        yield Ended(failure=kind + first_line(error))


def _size_of(message: Message) -> int:
    if isinstance(message, WindowReady):
        return message.samples.nbytes
    return message.pixels.nbytes if isinstance(message, PartReady | PicturesReady) else 0


if __name__ == "__main__":
    keep_freed_memory()
    outbox = Outbox(*connect_to_parent())
    while True:
        outbox.serve(*outbox.receive())
