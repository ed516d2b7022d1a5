"""The one path by which `extract`, `predict` and `ablate` run their tasks, wherever the workers are."""

import importlib.metadata
import logging
import os
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msf.pipeline.cluster.compute import Compute, TaskRoom
from msf.pipeline.cluster.reporting import run_on_worker, run_reporting
from msf.pipeline.system.errors import MsfError, first_line

if TYPE_CHECKING:
    from distributed import Client

DISTRIBUTION = "multistream-fusion"
CONNECT_TIMEOUT_S = 5
TASKS_PER_THREAD = 2
LOOK_EVERY_S = 0.1  # while workers may still be arriving
INLINE_TASKS = 1  # so few that a cluster could only add its start-up

Reach = Callable[[int, float], None]  # takes a task's number, and the share of it that is done


@contextmanager
def run_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task] | Callable[[TaskRoom], Sequence[Task]],
    compute: Compute,
    *,
    needs: Sequence[Path] = (),
    advance: Callable[[Task, float], None] = lambda task, share: None,
) -> Iterator[Iterator[list[tuple[Task, Result]]]]:
    """Yields an iterator that gives, at least once a second, the tasks that have finished since its last item.

    `tasks` may be a function that cuts the work to fit the workers, once these are known. Workers must be able to read
    the paths in `needs`. A lone task runs in this process. While the iterator is read, `advance` gets each further
    share of a task that is done, as far as the task reports it, and the rest when it ends.
    """
    if callable(tasks) and compute.is_embedded:
        from msf.pipeline.cluster.resources import plan_layout

        tasks = tasks(plan_layout(compute).room)
    if not callable(tasks) and len(tasks) <= (INLINE_TASKS if compute.is_embedded else 0):
        yield _results_here(function, tasks, _progress_of(tasks, advance))
        return
    import dask

    from msf.pipeline.cluster.embedded import QUIET

    # Whatever goes wrong there reaches the caller as one error; Dask would also log it at length.
    levels = {logger: logger.level for logger in map(logging.getLogger, ("distributed", "tornado", "asyncio"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with (
            dask.config.set(QUIET if compute.is_embedded else {"distributed.comm.timeouts.connect": "10s"}),
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}),  # labels travel with a pack
            _connect(compute, None if callable(tasks) else len(tasks)) as (client, keep_alive),
        ):
            if callable(tasks):
                tasks = tasks(_first_room(client, keep_alive, compute.device))
            reach = _progress_of(tasks, advance)
            yield _results(client, keep_alive, function, tasks, None if compute.is_embedded else needs, reach)
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _progress_of[Task](tasks: Sequence[Task], advance: Callable[[Task, float], None]) -> Reach:
    shares = [0.0] * len(tasks)

    def reach(number: int, share: float) -> None:
        if (more := min(share, 1) - shares[number]) > 0:  # reports may come late, and a task may start again
            shares[number] += more
            advance(tasks[number], more)

    return reach


def _results_here[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], reach: Reach
) -> Iterator[list[tuple[Task, Result]]]:
    for number, task in enumerate(tasks):
        result = run_reporting(function, task, partial(reach, number))
        reach(number, 1)
        yield [(task, result)]


def _connect(compute: Compute, tasks: int | None) -> AbstractContextManager[tuple[Client, Callable[[], None]]]:
    if compute.scheduler:
        return _existing_cluster(compute.scheduler)
    if compute.cluster:
        from msf.pipeline.cluster.jobqueue import batch_cluster

        return batch_cluster(Path(compute.cluster), compute.workers)
    from msf.pipeline.cluster.embedded import embedded_cluster
    from msf.pipeline.cluster.resources import plan_layout

    return embedded_cluster(plan_layout(compute, tasks))


@contextmanager
def _existing_cluster(address: str) -> Iterator[tuple[Client, Callable[[], None]]]:
    from distributed import Client

    from msf.pipeline.system.log import log

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise MsfError(f"cannot reach a Dask scheduler at {address}: {first_line(error)}") from error
    with client:
        if not client.nthreads():
            log.info(f"The scheduler at {address} has no workers yet; waiting for some.")
        yield client, lambda: None


def _first_room(client: Client, keep_alive: Callable[[], None], device: str) -> TaskRoom:
    """Waits for a worker, and asks it."""
    from msf.pipeline.cluster.resources import room_of

    while True:
        keep_alive()
        if first := list(_threads(client))[:1]:
            _check_workers(client, first, ())
            (answer,) = client.run(room_of, device, workers=first, on_error="return").values()
            if isinstance(answer, TaskRoom):
                return answer
            if not isinstance(answer, OSError):  # which is a worker that has just left
                raise MsfError(f"the worker at {first[0]} cannot work: {first_line(answer)}") from answer
        time.sleep(LOOK_EVERY_S)


def _threads(client: Client) -> dict[str, int]:
    try:
        threads: dict[str, int] = client.nthreads()
    except OSError as error:
        raise MsfError(f"lost the Dask scheduler: {first_line(error)}") from error
    return threads


def _results[Task, Result](
    client: Client,
    keep_alive: Callable[[], None],
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    needs: Sequence[Path] | None,
    reach: Reach,
) -> Iterator[list[tuple[Task, Result]]]:
    """The scheduler holds a few tasks for each worker thread, however many there are in all."""
    from distributed import KilledWorker

    waiting = list(reversed(range(len(tasks))))
    running: dict[Future[Result], int] = {}
    topic, reports = f"msf-{uuid.uuid4().hex}", deque[tuple[int, float]]()
    client.subscribe_topic(topic, lambda event: reports.append(event[1]))  # in another thread
    executor = client.get_executor(pure=False)  # fetches each result at once, before its worker can die with it
    checked: set[str] = set()
    while waiting or running:
        keep_alive()
        threads = _threads(client)
        if needs is not None:  # the embedded workers share this installation and these files
            _check_workers(client, sorted(threads.keys() - checked), needs)
        checked.update(threads)
        while waiting and len(running) < TASKS_PER_THREAD * sum(threads.values()):
            number = waiting.pop()
            running[executor.submit(run_on_worker, function, tasks[number], topic, number)] = number
        if not running:
            time.sleep(LOOK_EVERY_S)
        finished, _ = wait(running, 1 if len(threads) > 1 else LOOK_EVERY_S, FIRST_COMPLETED)
        reports.extend((running[future], 1) for future in finished)
        while reports:
            reach(*reports.popleft())
        try:
            yield [(tasks[running.pop(future)], future.result()) for future in finished]
        except CancelledError as error:
            raise MsfError("lost the Dask scheduler: it has cancelled a task.") from error
        except KilledWorker as error:
            raise MsfError("one task has killed several workers, most often for lack of memory.") from error


def our_version() -> str:
    return importlib.metadata.version(DISTRIBUTION)


def _check_workers(client: Client, workers: list[str], needs: Sequence[Path]) -> None:
    """Only the standard library is called, since a worker may lack msf."""
    if not workers:
        return
    ours = our_version()
    for worker, theirs in client.run(
        importlib.metadata.version, DISTRIBUTION, workers=workers, on_error="return"
    ).items():
        if theirs != ours and not isinstance(theirs, OSError):  # an OSError is a worker that has just left
            found = f"msf {theirs}" if isinstance(theirs, str) else "no msf"
            raise MsfError(
                f"the worker at {worker} has {found}, and this is msf {ours}; install the same version on both."
            )
    for path in needs:
        for worker, readable in client.run(os.access, str(path), os.R_OK, workers=workers, on_error="ignore").items():
            if not readable:
                raise MsfError(
                    f"the worker at {worker} cannot read {path}; workers need the same files at the same paths."
                )
