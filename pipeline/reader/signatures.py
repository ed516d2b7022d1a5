"""Reading signatures in child processes, so that a file which crashes or hangs FFmpeg costs only its signature."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msf.pipeline.cluster.children import Child, connect_to_parent
from msf.pipeline.media.signature import Signature, read_signature


@contextmanager
def signature_reader(*, timeout_s: float) -> Iterator[Callable[[Path], Signature | None]]:
    """Yields a function that threads may share. It gives None for a file that cannot be read."""
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
    started: list[Child] = []

    def read(path: Path) -> Signature | None:
        try:
            child = idle.get_nowait()
        except queue.Empty:
            started.append(child := Child(__name__))
        child.send(path)
        try:
            signature: Signature | None = child.receive(timeout_s=timeout_s)
        except TimeoutError, ChildProcessError:
            return None
        idle.put(child)
        return signature

    try:
        yield read
    finally:
        for child in started:
            child.stop()


def _serve() -> None:
    receive, send = connect_to_parent()
    while True:
        path = receive()
        try:
            send(read_signature(path))
        except Exception:  # whatever a broken file provokes in a library
            send(None)


if __name__ == "__main__":
    _serve()
