"""Workers as Slurm, PBS, SGE or LSF jobs, through dask-jobqueue."""

import inspect
import logging
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin, Security

from msf.pipeline.system.errors import MsfError, UsageError, check_choice
from msf.pipeline.system.files import PathLike, read_toml

SYSTEMS = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster", "lsf": "LSFCluster"}
MSF_KEYS = ("system", "jobs", "start_timeout_s")
START_TIMEOUT_S = 3600


@contextmanager
def batch_cluster(file: Path, jobs: int | None) -> Iterator[tuple[Client, Callable[[], None]]]:
    """Yields a client, and a function to call now and then that fails once no worker has run for too long."""
    try:
        import dask_jobqueue
    except ImportError as error:
        raise MsfError("--cluster needs dask-jobqueue: install msf with its `cluster` extra.") from error
    settings = read_toml(file)
    system = str(settings.pop("system", "slurm")).lower()
    check_choice("batch system", system, SYSTEMS)
    kind = getattr(dask_jobqueue, SYSTEMS[system])
    accepted = {name for base in (*kind.job_cls.__mro__[:-1], kind) for name in inspect.signature(base).parameters}
    for key in settings:
        check_choice(f"key in {file}", key, sorted({*accepted, *MSF_KEYS}))
    if missing := [key for key in ("cores", "memory", "walltime") if key not in settings]:
        raise UsageError(f"{file} must set {' and '.join(missing)} for each job.")
    listed_jobs, timeout_s = settings.pop("jobs", 1), settings.pop("start_timeout_s", START_TIMEOUT_S)
    jobs = jobs or listed_jobs

    # A worker retires before its job's wall time; another job then takes its place.
    wall_s = walltime_seconds(str(settings["walltime"]), system)
    retire = ["--lifetime", f"{wall_s * 0.85:.0f}s", "--lifetime-stagger", f"{wall_s * 0.05:.0f}s"]
    # Near its limit Dask pauses a worker until it has spilled results. It holds none, and would never go on.
    settings["worker_extra_args"] = [
        *retire,
        "--memory-limit",
        "0",
        "--no-dashboard",
        *settings.get("worker_extra_args", []),
    ]
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings["scheduler_options"] = no_dashboard | settings.get("scheduler_options", {})
    with _keys_in(settings.pop("shared_temp_directory", Path.cwd())) as security:
        try:
            cluster = kind(security=security, silence_logs=logging.CRITICAL, **settings)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise MsfError(f"cannot set up the cluster of {file}: {_complaint(error)}") from error
        try:
            with Client(cluster, set_as_default=False) as client:
                yield client, _Fleet(cluster, jobs, timeout_s, file).keep_alive
        finally:
            with suppress(AssertionError):  # Dask's last check fails on a job that was never accepted
                cluster.close()


@contextmanager
def _keys_in(shared: PathLike) -> Iterator[Security]:
    """TLS keys for one run, in a folder that the jobs can reach and only this user can read."""
    made = Security.temporary()
    with tempfile.TemporaryDirectory(prefix=".msf-keys-", dir=Path(shared).expanduser().absolute()) as folder:
        paths = {"cert": Path(folder, "cert.pem"), "key": Path(folder, "key.pem")}
        for part, path in paths.items():
            path.write_text(getattr(made, f"tls_client_{part}"))
        roles = {f"tls_{role}_{part}": str(paths[part]) for role in ("client", "scheduler", "worker") for part in paths}
        yield Security(require_encryption=True, tls_ca_file=str(paths["cert"]), **roles)


class _Fleet(SchedulerPlugin):
    """Keeps the number of jobs up. Dask's adaptive scaling hides rejections, and misses some lost jobs."""

    def __init__(self, cluster: Any, jobs: int, timeout_s: float, file: Path) -> None:
        self.cluster, self.jobs, self.timeout_s, self.file = cluster, jobs, timeout_s, file
        self.arrivals: deque[str] = deque()  # from the scheduler's thread: a worker may come and go between two looks
        self.connected: set[str] = set()
        self.last_running_at = time.monotonic()
        cluster.scheduler.add_plugin(self, name="msf-fleet")

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.arrivals.append(str(scheduler.workers[worker].name))

    def _jobs_of(self, workers: list[str]) -> set[str]:
        """A job's workers have its name, with a number after it if there are several."""
        return {*workers, *(name.rpartition("-")[0] for name in workers)} & set(self.cluster.worker_spec)

    def keep_alive(self) -> None:
        self.connected |= self._jobs_of([self.arrivals.popleft() for _ in range(len(self.arrivals))])
        running = self._jobs_of([str(worker.name) for worker in dict.copy(self.cluster.scheduler.workers).values()])
        ended, self.connected = self.connected - running, running
        if ended or len(self.cluster.worker_spec) < self.jobs:
            try:
                self.cluster.sync(self._submit, ended)
            except (OSError, RuntimeError, ValueError) as error:
                raise MsfError(f"the batch system did not accept a job of {self.file}: {_complaint(error)}") from error
        if running:
            self.last_running_at = time.monotonic()
        elif time.monotonic() - self.last_running_at > self.timeout_s:
            raise MsfError(
                f"no job has connected for {self.timeout_s} s: they are queued, or fail as they start. "
                f"See the queue and the jobs' logs; start_timeout_s in {self.file} allows a longer wait."
            )

    async def _submit(self, ended: set[str]) -> None:
        await self.cluster.scale_down(ended)
        while len(self.cluster.worker_spec) < self.jobs:
            self.cluster.worker_spec.update(self.cluster.new_worker_spec())
        await self.cluster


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


def _complaint(error: BaseException) -> str:
    """dask-jobqueue wraps the batch system's own words in a long report."""
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).rpartition("stderr:")[2].split())
