"""Holding torch to fewer threads for a while."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def use_threads(threads: int) -> None:
    if threads != torch.get_num_threads():  # setting them empties oneDNN's caches
        torch.set_num_threads(threads)


@contextmanager
def at_most_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    use_threads(min(before, threads or before))
    try:
        yield
    finally:
        use_threads(before)
