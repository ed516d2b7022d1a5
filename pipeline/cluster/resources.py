"""What a task may use in the process that runs it."""

import re
import sys
from dataclasses import dataclass

import torch

from msf.pipeline.cluster.compute import granted_cpus
from msf.pipeline.system.devices import choose_device


@dataclass(frozen=True)
class WorkerResources:
    device: torch.device
    cpus: int


def worker_resources(device: str) -> WorkerResources:
    """A Dask worker takes the GPU that the number at the end of its name gives it."""
    if "distributed" in sys.modules:
        from distributed import get_worker

        try:
            worker = get_worker()
        except ValueError:
            pass
        else:
            number = re.search(r"(\d*)$", str(worker.name))
            rank = int(number[1] or 0) if number else 0
            return WorkerResources(choose_device(device, rank=rank), getattr(worker, "msf_cpus", worker.state.nthreads))
    cpus = granted_cpus()
    torch.set_num_threads(min(cpus, torch.get_num_threads()))  # torch sees the whole node, whatever the job was given
    return WorkerResources(choose_device(device), cpus)
