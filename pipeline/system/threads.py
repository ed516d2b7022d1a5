"""Work that mostly waits for a disk."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msf.pipeline.system.log import progress

THREADS, AT_A_TIME = 4, 256  # few are queued, so Ctrl-C is quick


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], title: str, unit: str
) -> list[Result]:
    results = []
    with progress(title, len(items), unit) as advance, ThreadPoolExecutor(THREADS) as threads:
        for result in threads.map(function, items, buffersize=AT_A_TIME):
            results.append(result)
            advance(1)
    return results
