"""Several readers at once, a bounded way ahead of the worker that they feed."""

import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msf.pipeline.reader.process import read_safely
from msf.pipeline.reader.protocol import Ended, FileJob, Message

PARCELS_PER_READER = 3
JOBS_PER_REQUEST = 4


def read_ahead(jobs: Sequence[FileJob], *, readers: int, timeout_s: float) -> Generator[tuple[int, Message]]:
    """Messages whose pictures are ready for the networks, with their job's position."""
    inbox: queue.Queue[tuple[int, Sequence[Message] | Exception]] = queue.Queue(PARCELS_PER_READER * readers)
    abandoned = threading.Event()

    def deliver(first: int, content: Sequence[Message] | Exception) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                inbox.put((first, content), timeout=0.2)
                return True
        return False

    def read(request: slice) -> None:
        try:
            for messages in read_safely(*jobs[request], timeout_s=timeout_s, composes=True):
                if not deliver(request.start, messages):
                    return
        except Exception as error:
            deliver(request.start, error)

    threads, unfinished = ThreadPoolExecutor(readers), len(jobs)
    try:
        positions = {}  # of the job that each request has come to, by its first
        for request in _requests(len(jobs), readers):
            threads.submit(read, request)
            positions[request.start] = request.start
        while unfinished:
            first, content = inbox.get()
            if isinstance(content, Exception):
                raise content
            for message in content:
                yield positions[first], message
                if isinstance(message, Ended):
                    positions[first] += 1
                    unfinished -= 1
    finally:
        abandoned.set()
        threads.shutdown(wait=False, cancel_futures=True)


def _requests(jobs: int, readers: int) -> Iterator[slice]:
    """Short at first, so that the network starts soon, and at last, so that the readers end together."""
    start = 0
    while start < jobs:
        size = max(1, min(1 + start // readers, (jobs - start) // readers, JOBS_PER_REQUEST))
        yield slice(start, start + size)
        start += size
