"""Where a command runs, and what this machine or batch job allows it."""

import os
import re
from dataclasses import dataclass

from msf.pipeline.system.errors import UsageError, check_choice, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json

CPU_GRANTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
PRECISIONS = ("auto", "float32")
CPUS_RESOURCE = "msf_cpus"  # how many CPUs a worker that msf starts may use; any other worker has one a thread
TASKS_AT_ONCE_ON_GPU = 2  # one decodes while the other ends on the GPU


@dataclass(frozen=True)
class TaskRoom:
    """What a worker gives each of its tasks."""

    device: str  # cpu, cuda or mps
    cpus: int


@dataclass(frozen=True, kw_only=True)
class Compute:
    """`scheduler` is the address of a running Dask cluster; `cluster` is a TOML file that describes batch jobs to
    start. With neither, an embedded cluster serves. `shard` is "I/N", with I from 1."""

    device: str = "auto"
    precision: str = "auto"  # of the frozen networks
    workers: int | None = None
    scheduler: str | None = None
    cluster: PathLike | None = None
    shard: str | None = None

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, PRECISIONS)
        check_range("--workers", self.workers, 1, 10_000)
        if self.scheduler and self.cluster:
            raise UsageError("give --scheduler or --cluster, not both.")
        if self.shard is not None:
            match = re.fullmatch(r"(\d+)/(\d+)", self.shard)
            if not match or not 1 <= int(match[1]) <= int(match[2]):
                raise UsageError(f"--shard {self.shard} must be I/N with I from 1 to N, such as 2/4.")

    @property
    def is_embedded(self) -> bool:
        return not (self.scheduler or self.cluster)

    def device_kind(self) -> str:
        """As far as is known before workers connect: other machines are taken for CPUs unless CUDA is asked for."""
        if not self.is_embedded:
            return "cuda" if self.device.startswith("cuda") else "cpu"
        from msf.pipeline.system.devices import choose_device  # imports torch, which a rerun can do without

        return choose_device(self.device).type

    def announce_training(self) -> None:
        """It also refuses a device that is not here."""
        from msf.pipeline.system.devices import announce, announce_training, choose_device

        if self.is_embedded:
            announce_training(choose_device(self.device))
        else:
            announce("the cluster's workers", "bfloat16 where they have it, else in float32")

    def owns(self, name: str | int) -> bool:
        """Whether this job of an array does the named, or numbered, piece of work."""
        if self.shard is None:
            return True
        index, total = map(int, self.shard.split("/"))
        return (name if isinstance(name, int) else int(digest_json(name), 16)) % total == index - 1


def granted_cpus() -> int:
    """Dask knows about affinity and cgroups; not every batch system enforces its grant through them."""
    from dask.system import CPU_COUNT

    grant = next((os.environ[name] for name in CPU_GRANTS if os.environ.get(name, "").isdigit()), CPU_COUNT)
    return max(1, min(int(CPU_COUNT), int(grant)))


def granted_memory_bytes() -> int:
    from distributed.system import MEMORY_LIMIT

    megabytes = (
        int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * granted_cpus()
    )
    return min(int(MEMORY_LIMIT), megabytes << 20) if megabytes else int(MEMORY_LIMIT)
