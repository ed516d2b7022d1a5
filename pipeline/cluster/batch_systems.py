"""What Slurm, PBS, SGE and LSF each need beyond dask-jobqueue's job scripts, and how each lists its jobs."""

import getpass
import math
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, ClassVar

from dask_jobqueue.core import Job
from dask_jobqueue.lsf import LSFJob
from dask_jobqueue.pbs import PBSJob
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob
from distributed import Security

from msf.pipeline.cluster.compute import CPUS_RESOURCE, TASKS_AT_ONCE_ON_GPU
from msf.pipeline.system.errors import UsageError

LISTING_TIMEOUT_S = 20


class WorkerJob(Job):
    """A batch job of msf's workers. dask-jobqueue joins their command line with spaces, so paths are quoted here."""

    list_command: ClassVar[tuple[str, ...]]  # with a user's name after it, prints a line a job, its number first
    ended_line: ClassVar[str | None] = None  # matches a job that is listed, but will never run

    def __init__(self, scheduler: str, *, security: Security, walltime: str, run_folder: Path, **settings: Any) -> None:
        self.run_folder = run_folder
        self.users_options = [str(word) for word in settings.pop("worker_extra_args", [])]
        self.keys = security.get_tls_config_for_role("worker")
        self.wall_s = walltime_seconds(walltime, str(self.config_name))
        settings.setdefault("python", shlex.quote(sys.executable))
        settings["walltime"] = self.written_walltime()
        super().__init__(scheduler, **settings)  # type: ignore[no-untyped-call]

    def written_walltime(self) -> str:
        return f"{self.wall_s // 3600:02}:{self.wall_s // 60 % 60:02}:{self.wall_s % 60:02}"

    @property
    def log(self) -> Path:
        """A copy of what the workers print."""
        return self.run_folder / f"{self.name}.log"

    def job_script(self) -> str:
        cpus = max(1, self.worker_process_threads)
        options = {
            "nthreads": min(cpus, TASKS_AT_ONCE_ON_GPU),
            "resources": f"{CPUS_RESOURCE}={cpus}",
            "lifetime": f"{self.wall_s * 0.85:.0f}s",  # another job then takes this one's place
            "lifetime-stagger": f"{self.wall_s * 0.05:.0f}s",
            "memory-limit": 0,  # near it Dask would pause a worker until it spills results, of which it holds none
            **{f"tls-{part.replace('_', '-')}": self.keys[part] for part in ("ca_file", "cert", "key")},
        }
        ours = [f"--{name} {shlex.quote(str(value))}" for name, value in options.items()]
        script: str = super().job_script()  # type: ignore[no-untyped-call]
        words = [script.rstrip(), *ours, "--no-dashboard", *self.users_options]  # the last value counts
        return f"{' '.join(words)} 2>&1 | tee {shlex.quote(str(self.log))}\n"

    @classmethod
    def live_jobs(cls) -> set[str] | None:
        """The numbers of this user's jobs that wait or run; None if the batch system does not answer."""
        try:
            listing = subprocess.check_output(
                [*cls.list_command, getpass.getuser()],
                stderr=subprocess.DEVNULL,
                errors="replace",
                timeout=LISTING_TIMEOUT_S,
            )
        except OSError, subprocess.SubprocessError:
            return None
        lines = (line for line in listing.splitlines() if not (cls.ended_line and re.search(cls.ended_line, line)))
        return {number[1] for line in lines if (number := re.match(r"\s*(\d+)", line))}


class SlurmWorkers(WorkerJob, SLURMJob):
    list_command = ("squeue", "--all", "--noheader", "--format=%i", "--user")


class PbsWorkers(WorkerJob, PBSJob):
    list_command = ("qstat", "-u")
    ended_line = r"\s[CF]\s+\S+\s*$"


class SgeWorkers(WorkerJob, SGEJob):
    list_command = ("qstat", "-u")
    ended_line = r"\sE\w*qw\s"

    def __init__(self, scheduler: str, *, parallel_environment: str = "smp", **settings: Any) -> None:
        """Memory is asked for by the slot, and as `mem_free`: `h_vmem` limits addresses, of which torch maps many."""
        super().__init__(scheduler, **settings)
        lines: list[str] = [self.job_header]
        if "#$ -S " not in self.job_header:  # a queue may ignore the first line of a script, and run csh
            lines.append("#$ -S /bin/bash")
        if "-pe " not in self.job_header and self.worker_cores > 1:
            lines.append(f"#$ -pe {parallel_environment} {self.worker_cores}")
        if not re.search(r"-l .*(mem|rss|h_data)", self.job_header):
            lines.append(f"#$ -l mem_free={math.ceil(self.worker_memory / self.worker_cores / 2**20)}M")
        self.job_header: str = "\n".join(lines)


class LsfWorkers(WorkerJob, LSFJob):
    list_command = ("bjobs", "-a", "-w", "-u")
    ended_line = r"^\d+\s+\S+\s+(DONE|EXIT)\s"

    def written_walltime(self) -> str:
        hours, minutes = divmod(math.ceil(self.wall_s / 60), 60)
        return f"{hours}:{minutes:02}"

    async def _submit_job(self, script_filename: str) -> Any:
        """dask-jobqueue discards what bsub says when it refuses a job."""
        redirection = "<" if self.use_stdin else ""
        command = f"{self.submit_command} {redirection} {shlex.quote(script_filename)}"
        return await self._call([command], shell=True)  # type: ignore[no-untyped-call]


SYSTEMS: dict[str, type[WorkerJob]] = {"slurm": SlurmWorkers, "pbs": PbsWorkers, "sge": SgeWorkers, "lsf": LsfWorkers}


def walltime_seconds(text: str, system: str) -> int:
    """H:M:S everywhere. Two fields are M:S, but H:M on LSF; one is minutes on Slurm and LSF; Slurm also has D-H:M:S."""
    days, _, clock = text.rpartition("-")
    fields = clock.split(":")
    if len(fields) > 3 or not all(field.isdigit() for field in (days or "0", *fields)):
        raise UsageError(f'walltime is "{text}", not a time such as "02:00:00".')
    if days or len(fields) == 3 or (len(fields) == 2 and system == "lsf"):
        units = [3600, 60, 1]
    else:
        units = [60, 1] if len(fields) == 2 or system in ("slurm", "lsf") else [1]
    return int(days or 0) * 86400 + sum(int(field) * unit for field, unit in zip(fields, units, strict=False))
