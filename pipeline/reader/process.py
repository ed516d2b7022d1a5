"""Decoding in child processes, so that a file which crashes or hangs FFmpeg costs that file alone."""

import atexit
import queue
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msf.pipeline.cluster.children import Child
from msf.pipeline.reader.protocol import Ended, FileJob, Message, Survey
from msf.pipeline.reader.slabs import Slabs, shared_file
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import UnreadableError

DECODE_TIMEOUT_S = 60.0


class _Reader(Child):
    def __init__(self) -> None:
        with shared_file() as file:
            super().__init__("msf.pipeline.reader.program", files=[file.fileno()])
            self.slabs = Slabs(file.fileno())
            self.send(file.fileno())


_idle: queue.LifoQueue[_Reader] = queue.LifoQueue()


def read_safely(*jobs: FileJob, timeout_s: float = DECODE_TIMEOUT_S, composes: bool = False) -> Iterator[list[Message]]:
    """`read_job` in a child, for one job after another, a few messages at a time. Each job's last one is `Ended`.

    With `composes`, the child also puts the parts together and resizes the pictures.
    """
    child, ended, is_midway = _take_child(), 0, False
    try:
        child.send((jobs, composes))
        while True:
            messages = child.slabs.unpack(child.receive(timeout_s=timeout_s))
            ended += sum(isinstance(message, Ended) for message in messages)
            if ended == len(jobs):
                break
            child.send("go on")
            is_midway = not (messages and isinstance(messages[-1], Ended))
            yield messages
    except TimeoutError:
        failure = f"the decoder hung: no progress for {timeout_s:g} s"
    except ChildProcessError as error:
        failure = f"the decoder crashed: {error}"
    except BaseException:  # the caller has given up midway
        child.stop()
        raise
    else:
        _idle.put(child)
        yield messages
        return
    child.stop()
    if is_midway or ended == len(jobs) - 1:  # otherwise any of the rest may be to blame, which each shows alone
        ended += 1
        yield [Ended(failure=failure)]
    for job in jobs[ended:]:
        yield from read_safely(job, timeout_s=timeout_s, composes=composes)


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


def _take_child() -> _Reader:
    with suppress(queue.Empty):
        while not (child := _idle.get_nowait()).alive:
            child.stop()
        return child
    return _Reader()
