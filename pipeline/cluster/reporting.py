"""How far a task has come, told to the command while the task runs, in this process or on any worker."""

import time
from collections.abc import Callable
from contextvars import ContextVar

REPORT_EVERY_S = 0.5


_listener: ContextVar[Callable[[float], None]] = ContextVar("listener", default=lambda share: None)


def task_progress(total: float) -> Callable[[float], None]:
    """Within a task: a function to call with each further amount of `total` that is done."""
    listener, done = _listener.get(), 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        listener(done / total)

    return advance


def run_reporting[Task, Result](
    function: Callable[[Task], Result], task: Task, listener: Callable[[float], None]
) -> Result:
    """`function(task)`, while `listener` now and then gets the share of it that is done."""
    reported_at = time.monotonic()

    def now_and_then(share: float) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= REPORT_EVERY_S:
            reported_at = time.monotonic()
            listener(share)

    token = _listener.set(now_and_then)
    try:
        return function(task)
    finally:
        _listener.reset(token)


def run_on_worker[Task, Result](function: Callable[[Task], Result], task: Task, topic: str, number: int) -> Result:
    """Its reports become Dask events of `topic`, each with the task's `number`."""
    from distributed import get_worker

    worker = get_worker()
    return run_reporting(function, task, lambda share: worker.log_event(topic, (number, share)))
