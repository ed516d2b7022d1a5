"""Decoding in child processes, so that a file which crashes or hangs FFmpeg costs that file alone."""

import atexit
import queue
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msf.pipeline.cluster.children import Child, connect_to_parent
from msf.pipeline.media.chunks import Chunk
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.protocol import Ended, FileJob, Message, Survey
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.allocator import keep_freed_memory
from msf.pipeline.system.errors import UnreadableError, first_line

DECODE_TIMEOUT_S = 60.0
SEND_EVERY_S, SEND_EVERY_MESSAGES = 0.2, 16

_idle: queue.LifoQueue[Child] = queue.LifoQueue()


def read_safely(job: FileJob, *, timeout_s: float = DECODE_TIMEOUT_S) -> Iterator[list[Message]]:
    """`read_job` in a child, a few messages at a time. The last one is always `Ended`."""
    child = _take_child()
    try:
        child.send(job)
        while True:
            messages = child.receive(timeout_s=timeout_s)
            if messages and isinstance(messages[-1], Ended):
                break
            yield messages
    except TimeoutError:
        messages = [Ended(failure=f"the decoder hung: no progress for {timeout_s:g} s")]
    except ChildProcessError as error:
        messages = [Ended(failure=f"the decoder crashed: {error}")]
    except BaseException:  # the caller has given up midway
        child.stop()
        raise
    _idle.put(child)
    yield messages


def survey(path: Path, recipes: tuple[Recipe, ...] = ()) -> Survey:
    first, *_ = (message for messages in read_safely(FileJob(path, (), recipes)) for message in messages)
    if isinstance(first, Ended):
        raise UnreadableError(first.failure)
    assert isinstance(first, Survey)
    return first


def start_reader() -> None:
    """Let a child start while the caller loads its networks."""
    _idle.put(_take_child())


@atexit.register
def stop_readers() -> None:
    with suppress(queue.Empty):
        while True:
            _idle.get_nowait().stop()


def _take_child() -> Child:
    with suppress(queue.Empty):
        while not (child := _idle.get_nowait()).alive:
            child.stop()
        return child
    return Child(__name__)


def _serve() -> None:
    import msf.pipeline.media.video  # noqa: F401 (a broken installation must not pass for a broken file)
    from msf.pipeline.reader.chunks import read_chunks  # here, since the parent needs no FFmpeg

    keep_freed_memory()
    receive, send = connect_to_parent()
    outbox: list[Message] = []
    sent_at = 0.0

    def pulse(*, now: bool = False) -> None:
        nonlocal sent_at
        if now or len(outbox) >= SEND_EVERY_MESSAGES or time.monotonic() - sent_at > SEND_EVERY_S:
            send(outbox)
            outbox.clear()
            sent_at = time.monotonic()

    while True:
        job = receive()
        read = read_chunks if any(isinstance(segment, Chunk) for segment in job.segments) else read_job
        try:
            for message in read(job, pulse):
                pulse()
                outbox.append(message)
        except Exception as error:  # whatever a broken file provokes in a library is that file's failure
            kind = "" if isinstance(error, UnreadableError | OSError) else f"{type(error).__name__}: "
            outbox.append(Ended(failure=kind + first_line(error)))
        pulse(now=True)


if __name__ == "__main__":
    _serve()
