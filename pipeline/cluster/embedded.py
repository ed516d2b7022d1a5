"""The cluster that a command starts and stops itself: on loopback, behind TLS since other users share loopback."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, LocalCluster

from msf.pipeline.cluster.children import Child
from msf.pipeline.cluster.compute import CPUS_RESOURCE
from msf.pipeline.cluster.resources import Layout
from msf.pipeline.cluster.tls import Tls
from msf.pipeline.system.errors import MsfError

LOOPBACK = "127.0.0.1"
RESTARTS_PER_WORKER = 3
# Nobody looks at this cluster's dashboard, and sampling for it costs several percent.
QUIET: dict[str, Any] = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.worker-ttl": None,
}


@contextmanager
def embedded_cluster(layout: Layout) -> Iterator[tuple[Client, Callable[[], None]]]:
    """Yields a client, and a function to call now and then that replaces dead workers."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="msf-", ignore_cleanup_errors=True))
        workers: list[Child] = []
        stack.callback(_stop, workers)
        workers += [Child("msf.pipeline.cluster.worker", threads=layout.cpus) for _ in range(layout.workers)]
        security = Tls.temporary()
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            scheduler_port=0,
            protocol="tls",
            security=security,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        stack.callback(_stop, workers)  # before the scheduler, which would wait for them
        restarts = 0

        def connect(rank: int) -> None:
            options = {
                "name": f"{restarts}-{rank}",
                "nthreads": layout.tasks_at_once,
                "resources": {CPUS_RESOURCE: layout.cpus},
                "host": LOOPBACK,
                "dashboard_address": f"{LOOPBACK}:0",
                "security": security,
                "memory_limit": 0,  # results leave at once, so there is nothing to spill
                "local_directory": scratch,
            }
            workers[rank].send((cluster.scheduler_address, rank, QUIET, options))

        def keep_alive() -> None:
            nonlocal restarts
            for rank, worker in enumerate(workers):
                if not worker.alive:
                    restarts += 1
                    if restarts > RESTARTS_PER_WORKER * len(workers):
                        raise MsfError("workers keep dying, most often for lack of memory; try fewer --workers.")
                    worker.stop()
                    workers[rank] = Child("msf.pipeline.cluster.worker", threads=layout.cpus)
                    connect(rank)

        for rank in range(len(workers)):
            connect(rank)
        yield client, keep_alive


def _stop(workers: list[Child]) -> None:
    for worker in workers:
        worker.stop()
