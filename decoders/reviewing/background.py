"""Work that the page does not wait for: learning in a thread, and training a RUN in a process."""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from msf.pipeline.cluster.children import Child, connect_to_parent
from msf.pipeline.cluster.compute import granted_cpus
from msf.pipeline.system.errors import MsfError, first_line

LONGEST_JOB_S = 7 * 24 * 3600
NICENESS = 5
SWITCH_INTERVAL_S = 0.0005


class Latest[Value]:
    """The latest result of a function. Requests that come while it runs are answered by one more run."""

    def __init__(self, compute: Callable[[], Value], then: Callable[[], None] = lambda: None) -> None:
        self.value: Value | None = None
        self.version, self.error = 0, ""
        self._compute, self._then, self._changed = compute, then, threading.Condition()
        self._requested = self._answered = 0
        self._thread: threading.Thread | None = None

    @property
    def is_busy(self) -> bool:
        return self._answered < self._requested

    def request(self) -> None:
        with self._changed:
            self._requested += 1
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def wait(self, timeout_s: float | None = None) -> Value | None:
        """The value once it answers the requests so far, or as it is after `timeout_s`."""
        with self._changed:
            requested = self._requested
            self._changed.wait_for(lambda: self._answered >= requested, timeout_s)
        return self.value

    def _work(self) -> None:
        while True:
            requested = self._requested
            try:
                self.value, self.error = self._compute(), ""
            except Exception as error:  # labelling can go on without it
                self.error = _message(error)
            self._then()
            with self._changed:
                self.version, self._answered = self.version + 1, requested
                self._changed.notify_all()
                if not self.is_busy:
                    self._thread = None
                    return


@contextmanager
def room_for_requests() -> Iterator[None]:
    """Learning leaves a core free, and hands the interpreter over sooner: a request needs it dozens of times."""
    threads, interval_s = torch.get_num_threads(), sys.getswitchinterval()
    torch.set_num_threads(max(1, min(threads, granted_cpus() - 1)))
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        sys.setswitchinterval(interval_s)


def in_child[Value](job: Callable[[], Value]) -> Value:
    """Run a function that can be pickled in a process of its own, which ends with this one."""
    child = Child(__name__, threads=max(1, granted_cpus() - 1))  # one is left for the page
    try:
        child.send(job)
        result: Value
        result, error = child.receive(timeout_s=LONGEST_JOB_S)
    except ChildProcessError as crash:
        raise MsfError(f"the process ended early: {crash}.") from crash
    finally:
        child.stop()
    if error:
        raise MsfError(error)
    return result


def _message(error: Exception) -> str:
    if isinstance(error, MsfError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {first_line(error)}"


def _serve() -> None:
    os.nice(NICENESS)
    receive, send = connect_to_parent()
    try:
        send((receive()(), ""))
    except Exception as error:
        send((None, _message(error)))


if __name__ == "__main__":
    _serve()
