"""How a machine's GPUs and CPUs are shared out among workers, and among a worker's tasks."""

import errno
import itertools
import os
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from msf.pipeline.cluster.compute import (
    CPUS_RESOURCE,
    TASKS_AT_ONCE_ON_GPU,
    Compute,
    TaskRoom,
    granted_cpus,
    granted_memory_bytes,
)
from msf.pipeline.system.allocator import collect_garbage_seldom
from msf.pipeline.system.devices import choose_device
from msf.pipeline.system.hashing import digest_json

WORKER_BYTES = 1200 << 20
# Workers that agree on these see the same GPUs.
GPU_GRANTS = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID", "PBS_JOBID", "JOB_ID", "LSB_JOBID")

_claiming = threading.Lock()


@dataclass(frozen=True)
class Layout:
    workers: int
    cpus: int  # of each
    device: str

    @property
    def tasks_at_once(self) -> int:
        return 1 if self.device == "cpu" else TASKS_AT_ONCE_ON_GPU

    @property
    def room(self) -> TaskRoom:
        return TaskRoom(self.device, max(1, self.cpus // self.tasks_at_once))


def plan_layout(compute: Compute, tasks: int | None = None) -> Layout:
    """One worker a GPU. On CPUs a process a core is fastest; past four cores, workers take more, to bound memory."""
    device, cpus = choose_device(compute.device), granted_cpus()
    if device.type == "cpu":
        workers = min(max(4, cpus // 4), cpus, max(1, granted_memory_bytes() // WORKER_BYTES - 1))
    else:
        workers = torch.cuda.device_count() if device.type == "cuda" and ":" not in compute.device else 1
    workers = compute.workers or workers
    workers = min(workers, tasks or workers)
    return Layout(workers, max(1, cpus // workers), device.type)


@dataclass(frozen=True)
class WorkerResources:
    device: torch.device
    cpus: int  # of one task


def worker_resources(device: str) -> WorkerResources:
    """What a task may use in the process that runs it."""
    if worker := _dask_worker():
        collect_garbage_seldom()
        cpus = _cpus_of_a_task(worker)
        if CPUS_RESOURCE in worker.state.total_resources:  # a batch job's nanny has set one thread
            torch.set_num_threads(cpus)
        return WorkerResources(choose_device(device, rank=_rank(worker)), cpus)
    cpus = granted_cpus()
    torch.set_num_threads(min(cpus, torch.get_num_threads()))  # torch sees the whole node, whatever the job was given
    return WorkerResources(choose_device(device), cpus)


def room_of(device: str, dask_worker: Any) -> TaskRoom:
    """For `Client.run`, which passes the worker."""
    return TaskRoom(choose_device(device, rank=_rank(dask_worker)).type, _cpus_of_a_task(dask_worker))


def _dask_worker() -> Any:
    if "distributed" in sys.modules:
        from distributed import get_worker

        with suppress(ValueError):
            return get_worker()
    return None


def _cpus_of_a_task(worker: Any) -> int:
    threads = worker.state.nthreads
    return max(1, int(worker.state.total_resources.get(CPUS_RESOURCE, threads) // threads))


def _rank(worker: Any) -> int:
    """Its number among the workers that see the same GPUs. The embedded cluster numbers its own."""
    with _claiming:
        if not hasattr(worker, "msf_rank"):
            worker.msf_rank, worker.msf_claim = _claim_rank() if torch.cuda.device_count() > 1 else (0, None)
    return int(worker.msf_rank)


def _claim_rank() -> tuple[int, socket.socket]:
    """The lowest number that no other worker on this machine holds, and what holds it.

    That is a name among Linux's abstract sockets: nothing listens on it, and the kernel frees it when the worker dies.
    """
    grant = digest_json([os.getuid(), *map(os.environ.get, GPU_GRANTS)])
    claim = socket.socket(socket.AF_UNIX)
    for rank in itertools.count():
        try:
            claim.bind(f"\0msf-{grant}-{rank}")
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    return rank, claim
