"""Keeping the number of batch jobs up. Dask's adaptive scaling hides rejections, and misses some lost jobs."""

import re
import time
from collections import deque
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import count, log

SOONEST_LOOK_S, LATEST_LOOK_S = 5.0, 60.0  # at the batch system's list of jobs, which all its users share
SPARE_TRIES = 2  # when every job has died before it connected


class Fleet(SchedulerPlugin):
    def __init__(self, cluster: Any, jobs: int, timeout_s: float, file: Path) -> None:
        self.cluster, self.jobs, self.timeout_s, self.file = cluster, jobs, timeout_s, file
        self.arrivals: deque[str] = deque()  # from the scheduler's thread: a worker may come and go between two looks
        self.connected: set[str] = set()
        self.unlisted: set[str] = set()  # the batch system's numbers for the jobs that the last look did not find
        self.failed_starts = 0  # since a job last connected
        self.last_running_at = self.submitted_at = self.looked_at = time.monotonic()
        cluster.scheduler.add_plugin(self, name="msf-fleet")

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.arrivals.append(str(scheduler.workers[worker].name))

    def keep_alive(self) -> None:
        if arrived := self._jobs_of([self.arrivals.popleft() for _ in range(len(self.arrivals))]):
            self.connected |= arrived
            self.failed_starts = 0
        running = self._jobs_of([str(worker.name) for worker in dict.copy(self.cluster.scheduler.workers).values()])
        ended = (self.connected - running) | self._died_unconnected(running)
        self.connected = running
        if ended or len(self.cluster.worker_spec) < self.jobs:
            try:
                self.cluster.sync(self._submit, ended)
            except (OSError, RuntimeError, ValueError) as error:
                raise MsfError(f"the batch system did not accept a job of {self.file}: {complaint(error)}") from error
            self.submitted_at = time.monotonic()
        if running:
            self.last_running_at = time.monotonic()
        elif time.monotonic() - self.last_running_at > self.timeout_s:
            raise MsfError(
                f"no job has connected for {self.timeout_s} s. "
                f"See the queue and the jobs' logs; start_timeout_s in {self.file} allows a longer wait."
            )

    def _jobs_of(self, workers: list[str]) -> set[str]:
        """A job's workers have its name, with a number after it if there are several."""
        return {*workers, *(name.rpartition("-")[0] for name in workers)} & set(self.cluster.worker_spec)

    def _died_unconnected(self, running: set[str]) -> set[str]:
        """A job has died when two looks in a row do not find it: a new one may take a moment to be listed."""
        known = self.connected | running
        awaited = {name: job for name, job in dict(self.cluster.workers).items() if name not in known}
        now = time.monotonic()
        if not awaited or now - self.looked_at < min(max(SOONEST_LOOK_S, (now - self.submitted_at) / 4), LATEST_LOOK_S):
            return set()
        live, self.looked_at = self.cluster.job_cls.live_jobs(), now
        if live is None:
            return set()
        before, self.unlisted = self.unlisted, {job.job_id for job in awaited.values()} - live
        dead = {name: job for name, job in awaited.items() if job.job_id in before & self.unlisted}
        if dead:
            self.failed_starts += len(dead)
            reason = _reason_in_log(next(iter(dead.values())).log)
            if not running and self.failed_starts >= self.jobs + SPARE_TRIES:
                raise MsfError(
                    f"{self.failed_starts} jobs of {self.file} in a row ended before they connected. {reason}"
                )
            log.warning(f"Replacing {count(len(dead), 'job')} that ended without connecting. {reason}")
        return set(dead)

    async def _submit(self, ended: set[str]) -> None:
        for name in ended & self.cluster.workers.keys():
            self.cluster.workers[name].log.unlink(missing_ok=True)  # its successor may get its name
        await self.cluster.scale_down(ended)
        while len(self.cluster.worker_spec) < self.jobs:
            self.cluster.worker_spec.update(self.cluster.new_worker_spec())
        await self.cluster


def _reason_in_log(log_file: Path) -> str:
    lines = log_file.read_text(errors="replace").strip().splitlines() if log_file.exists() else []
    if not lines:
        return f"See the batch system's logs, and check that its nodes can read {log_file.parents[1]}."
    errors = [line for line in lines if re.match(r"[\w.]*Error\b", line)]  # Dask logs on after an exception
    return f"One said: {(errors or lines)[-1].strip()}"


def complaint(error: BaseException) -> str:
    """dask-jobqueue wraps the batch system's own words in a long report."""
    while error.__cause__:
        error = error.__cause__
    printed, _, errors = str(error).rpartition("stderr:")
    return " ".join((errors.strip() or printed.rpartition("stdout:")[2]).split()) or "it gave no reason"
