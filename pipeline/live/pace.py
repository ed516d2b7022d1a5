"""Whether work on a stream keeps up with it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """Work puts it behind by the time that it takes, and each frame brings it forward by the frame's length.

    Time spent waiting for frames does not count, so a stream may pause, or come faster than real time.
    """

    def __init__(self) -> None:
        self.behind_s = 0.0

    def advance(self, stream_s: float) -> None:
        self.behind_s = max(0, self.behind_s - stream_s)

    @contextmanager
    def working(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.behind_s += time.monotonic() - started
