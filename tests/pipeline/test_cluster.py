"""Dask, array jobs, and being killed."""

import json
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from helpers import MSF, SMALL, SMALL_ARGS, assert_same_features, msf, wait_for

from msf.pipeline import MsfError, Store, extract, inspect
from msf.pipeline.cluster.compute import Compute, granted_cpus
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.cluster.reporting import REPORT_EVERY_S, task_progress
from msf.pipeline.cluster.tls import Tls

KILLS = int(os.environ.get("MSF_TEST_KILLS", 2))
# The command, but with a shard after every task, so that a kill can fall between and within writes.
EAGER = "import itertools, time, msf.cli, msf.pipeline.store.writer as w; w.FLUSH_AFTER_S = 0"
# It also stalls before the last of the 48 clips, so that it cannot end before the kill.
STALL = """add, calls = w.StoreWriter.add, itertools.count(1)
w.StoreWriter.add = lambda *arguments: add(*arguments) if next(calls) < 48 else time.sleep(600)"""
EAGER_MSF = (sys.executable, "-c", f"{EAGER}\nmsf.cli.main()")
STALLING_MSF = (sys.executable, "-c", f"{EAGER}\n{STALL}\nmsf.cli.main()")

pytestmark = pytest.mark.usefixtures("workers")


def start(videos, store, *more, command=(MSF,)):
    words = [*command, "extract", videos, "-o", store, *SMALL_ARGS, "--device", "cpu", *more]
    marker = os.environ | {"MSF_TEST_JOB": str(store)}
    return psutil.Popen(list(map(str, words)), env=marker, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def processes_of(store):
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("MSF_TEST_JOB") == str(store)]


def workers_among(processes):
    """`process_iter` passes over those that end while it looks."""
    running = psutil.process_iter(["cmdline"])
    return [p for p in running if p in processes and "msf.pipeline.cluster.worker" in (p.info["cmdline"] or ())]


def workers_of(job):
    return [worker for worker in workers_among(job.children()) if worker.children()]


def rows_stored(store):
    return sum(len(shard.keys) for name in Store(store).recipes for shard in Store(store).index(name).shards)


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_loses_and_doubles_nothing(videos, store, tmp_path, seed):
    chance = random.Random(seed)
    job = start(videos, tmp_path, command=STALLING_MSF)
    # Start-up takes most of so short a job, so two kills in three wait for a shard of each stream.
    wait_for(lambda: seed % 3 == 0 or len({shard.parent for shard in tmp_path.glob("streams/*/[!.]*.h5")}) == 3)
    time.sleep(chance.uniform(0, 0.6 if seed % 3 else 5))
    assert job.poll() is None
    job.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
    job.communicate(timeout=30)
    wait_for(lambda: not processes_of(tmp_path), timeout_s=10)
    kept = inspect(tmp_path).clips if (tmp_path / "store.json").exists() else 0
    assert job.returncode and (1 if seed % 3 else 0) <= kept < 48
    assert extract(videos, tmp_path, device="cpu", **SMALL).computed == 48 - kept
    assert_same_features(tmp_path, store)
    assert rows_stored(tmp_path) == 3 * 48


def test_ctrl_c_writes_what_is_finished(videos, tmp_path, monkeypatch):
    from msf.pipeline.store.writer import StoreWriter

    def interrupt(writer):
        if writer.finished:
            raise KeyboardInterrupt

    monkeypatch.setattr(StoreWriter, "flush_if_due", interrupt)
    with pytest.raises(KeyboardInterrupt):
        extract(videos, tmp_path, **SMALL)
    assert 0 < inspect(tmp_path).clips < 48
    assert not workers_among(psutil.Process().children())


def test_only_loopback_listens_a_dead_worker_is_replaced_and_readers_are_safe(videos, store, tmp_path):
    job = start(videos, tmp_path, "--workers", 2, command=EAGER_MSF)
    workers = wait_for(lambda: workers_of(job))
    listening = [c.laddr.ip for p in (job, *workers) for c in p.net_connections() if c.status == "LISTEN"]
    workers[0].kill()
    assert set(listening) == {"127.0.0.1"}
    while job.poll() is None:
        summary = inspect(tmp_path)
        assert (summary.clips + summary.pending, summary.damaged_shards) == (48, [])
        time.sleep(0.2)
    assert job.returncode == 0
    assert "Traceback" not in job.communicate()[1]
    assert_same_features(tmp_path, store)


def test_jobs_on_the_same_clips_at_once(videos, store, tmp_path):
    jobs = [start(videos, tmp_path, "--workers", 1, *more) for more in ((), ("--shard", "1/2"))]
    assert [job.communicate()[1] if job.wait() else 0 for job in jobs] == [0, 0]
    assert json.loads(msf("inspect", tmp_path, "--json").stdout)["clips"] == 48
    assert_same_features(tmp_path, store)


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


def test_someone_elses_scheduler(scheduler, videos, store, tmp_path):
    extract(videos, tmp_path, scheduler=scheduler.scheduler_address, device="cpu", **SMALL)
    assert_same_features(tmp_path, store)


def test_workers_that_lack_the_files_or_the_version(scheduler):
    compute = Compute(scheduler=scheduler.scheduler_address)
    with (
        pytest.raises(MsfError, match="cannot read /no/such"),
        run_tasks(abs, [1], compute, needs=[Path("/no/such")]) as results,
    ):
        list(results)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("msf.pipeline.cluster.pool.our_version", lambda: "0.0.0")
        with pytest.raises(MsfError, match=r"this is msf 0\.0\.0"), run_tasks(abs, [1], compute) as results:
            list(results)


def test_the_scheduler_holds_a_bounded_number_of_tasks(scheduler):
    held, values = [], []
    with run_tasks(abs, range(-200, 0), Compute(scheduler=scheduler.scheduler_address)) as results:
        for finished in results:
            held.append(len(scheduler.scheduler.tasks))
            values += [value for _, value in finished]
    assert sorted(values) == list(range(1, 201))
    assert max(held) < 20


def test_a_worker_tells_how_far_its_task_has_come(scheduler):
    def task(pause_s):
        advance = task_progress(4)
        time.sleep(pause_s)
        advance(1)
        time.sleep(pause_s)

    shares, compute = [], Compute(scheduler=scheduler.scheduler_address)
    with run_tasks(task, [REPORT_EVERY_S], compute, advance=lambda _, share: shares.append(share)) as results:
        list(results)
    assert shares == [0.25, 0.75]


def test_an_unreachable_scheduler(videos, tmp_path):
    import socket

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(MsfError, match="cannot reach a Dask scheduler"):
            extract(videos, tmp_path, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}", **SMALL)


def test_a_jobs_grant(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert granted_cpus() == 1


def test_a_signal_that_arrives_in_a_finaliser_still_stops_the_command():
    work = "weakref.finalize(set(), signal.raise_signal, signal.SIGTERM), time.sleep(5)"
    script = f"import signal, time, weakref, msf.cli; msf.cli.msf = lambda: ({work}); msf.cli.main()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 128 + signal.SIGTERM and "Traceback" not in result.stderr


def test_a_broken_connection_breaks_no_other():
    keys = Tls.temporary()
    listening, calling = keys.get_listen_args("scheduler"), keys.get_connection_args("worker")

    def connected():
        ours, theirs = socket.socketpair()
        with ThreadPoolExecutor() as thread:
            peer = thread.submit(calling["ssl_context"].wrap_socket, theirs)
            return listening["ssl_context"].wrap_socket(ours, server_side=True), peer.result()

    (broken, dead), (healthy, alive) = connected(), connected()
    dead.close()
    with broken, pytest.raises(OSError):
        broken.send(b"work")
    healthy.setblocking(False)
    with healthy, alive, pytest.raises(ssl.SSLWantReadError):
        healthy.recv(1)


def test_a_result_outlives_its_worker():
    """Waiting for a lost result would keep the command from ever replacing its only worker."""
    with run_tasks(time.sleep, [0, 0.5], Compute(workers=1, device="cpu")) as results:
        done = len(next(filter(None, results)))
        time.sleep(1.5)
        (worker,) = workers_among(psutil.Process().children())
        worker.kill()
        assert done + sum(map(len, results)) == 2
