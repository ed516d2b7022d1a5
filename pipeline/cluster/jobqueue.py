"""Workers as Slurm, PBS, SGE or LSF jobs, through dask-jobqueue."""

import inspect
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client

from msf.pipeline.cluster.fleet import Fleet, complaint
from msf.pipeline.cluster.tls import Tls
from msf.pipeline.system.errors import MsfError, UsageError, check_choice, check_range, first_line
from msf.pipeline.system.files import PathLike, read_toml

MSF_KEYS = ("system", "jobs", "start_timeout_s")
OWN_ARGUMENTS = {"job_cls", "job_kwargs", "base_class_kwargs", "settings", "run_folder", "security", "silence_logs"}
START_TIMEOUT_S = 3600


@contextmanager
def batch_cluster(file: Path, jobs: int | None) -> Iterator[tuple[Client, Callable[[], None]]]:
    """Yields a client, and a function to call now and then that replaces jobs, and fails if none can be had."""
    try:
        from dask_jobqueue.core import JobQueueCluster
    except ImportError as error:
        raise MsfError("--cluster needs dask-jobqueue: install msf with its `cluster` extra.") from error
    from msf.pipeline.cluster.batch_systems import SYSTEMS

    settings = read_toml(file)
    system = str(settings.pop("system", "slurm")).lower()
    check_choice("batch system", system, SYSTEMS)
    _check_settings(settings, file, takers=[*SYSTEMS[system].__mro__[:-1], JobQueueCluster])
    listed_jobs, timeout_s = settings.pop("jobs", 1), settings.pop("start_timeout_s", START_TIMEOUT_S)
    settings["walltime"] = str(settings["walltime"])
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings["scheduler_options"] = no_dashboard | settings.get("scheduler_options", {})
    with _run_folder(settings.pop("shared_temp_directory", Path.cwd())) as folder:
        try:
            cluster = JobQueueCluster(
                job_cls=SYSTEMS[system],  # type: ignore[arg-type]
                run_folder=Path(folder),
                security=_keys_in(Path(folder)),
                silence_logs=logging.CRITICAL,
                **settings,
            )
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise MsfError(f"cannot set up the cluster of {file}: {complaint(error)}") from error
        try:
            with Client(cluster, set_as_default=False) as client:
                yield client, Fleet(cluster, jobs or listed_jobs, timeout_s, file).keep_alive
        finally:
            with suppress(AssertionError):  # Dask's last check fails on a job that was never accepted
                cluster.close()


def _check_settings(settings: dict[str, Any], file: Path, *, takers: list[type]) -> None:
    accepted = {name for taker in takers for name in inspect.signature(taker).parameters} - OWN_ARGUMENTS
    for key in settings:
        check_choice(f"key in {file}", key, sorted({*accepted, *MSF_KEYS}))
    if missing := [key for key in ("cores", "memory", "walltime") if key not in settings]:
        raise UsageError(f"{file} must set {' and '.join(missing)} for each job.")
    for key in sorted(settings.keys() & {"jobs", "cores", "processes", "start_timeout_s"}):
        if not isinstance(settings[key], int | float):
            raise UsageError(f"{key} in {file} must be a number, without quotes.")
        check_range(f"{key} in {file}", settings[key], 1, settings["cores"] if key == "processes" else 10**7)
    for key in ("log_directory", "local_directory"):
        if re.search(r"\s", str(settings.get(key, ""))):
            raise UsageError(f"{key} in {file} has a space, which job scripts cannot take; a relative path may do.")


def _run_folder(shared: PathLike) -> tempfile.TemporaryDirectory[str]:
    """For the keys and the workers' logs. The jobs can reach it, and only this user can read it."""
    parent = Path(shared).expanduser().absolute()
    try:
        return tempfile.TemporaryDirectory(prefix=".msf-keys-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise MsfError(
            f"cannot keep the cluster's keys in {parent} ({first_line(error)}); set shared_temp_directory."
        ) from error


def _keys_in(folder: Path) -> Tls:
    """TLS keys for one run."""
    made = Tls.temporary()
    paths = {"cert": folder / "cert.pem", "key": folder / "key.pem"}
    for part, path in paths.items():
        path.write_text(getattr(made, f"tls_client_{part}"))
    roles = {f"tls_{role}_{part}": str(paths[part]) for role in ("client", "scheduler", "worker") for part in paths}
    return Tls(require_encryption=True, tls_ca_file=str(paths["cert"]), **roles)
