"""Child processes that cannot outlive their parent.

A child reads its requests from stdin and exits when that closes, which the kernel does however the parent dies. It is
started as a module of its own, so a user's script needs no `if __name__ == "__main__"` guard.
"""

import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


class Child:
    def __init__(
        self, module: str, *, threads: int = 1, environment: Mapping[str, str] | None = None, files: Sequence[int] = ()
    ) -> None:
        """`files` are descriptors that the child inherits."""
        settings = os.environ | dict.fromkeys(THREAD_SETTINGS, str(threads)) | {**(environment or {})}
        command = [sys.executable, "-P", "-m", module]
        self.socket, childs_end = socket.socketpair()  # unlike a pipe, it has a timeout
        self.replies = self.socket.makefile("rb")
        with childs_end:
            childs_end.settimeout(None)  # whatever default the user's program has set
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=childs_end.fileno(),
                env=settings,
                process_group=0,
                pass_fds=files,
            )

    def send(self, message: object) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` and `alive` tell of a dead child
            pickle.dump(message, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()

    def receive(self, *, timeout_s: float) -> Any:
        """The next message. A silent child is killed (`TimeoutError`); a dead one gives `ChildProcessError`."""
        self.socket.settimeout(timeout_s)
        try:
            return pickle.load(self.replies)
        except TimeoutError:
            self.process.kill()
            self.process.wait()
            raise
        except EOFError, pickle.UnpicklingError:
            status = self.process.wait()
            raise ChildProcessError(signal.strsignal(-status) if status < 0 else f"exit status {status}") from None

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> None:
        self.process.kill()
        self.replies.close()
        self.socket.close()
        with suppress(BrokenPipeError), self.process:  # leaving closes the pipe and reaps the child
            pass


def connect_to_parent() -> tuple[Callable[[], Any], Callable[[object], None]]:
    """In a child: the functions that receive from and send to the parent."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the messages
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(0), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
        os._exit(0)

    def send(message: object) -> None:
        try:
            pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except ConnectionError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return requests.get, send
