"""The job scripts for each batch system, against stand-ins for its commands; and how workers share a machine."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from distributed import Security

from msf.pipeline import MsfError
from msf.pipeline.cluster import resources
from msf.pipeline.cluster.batch_systems import SYSTEMS, walltime_seconds
from msf.pipeline.cluster.compute import CPUS_RESOURCE, Compute, TaskRoom
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.encoder.schedule import ClipRequest, plan_tasks
from msf.pipeline.encoder.task import count_readers
from msf.pipeline.media.chunks import Chunk
from msf.pipeline.media.segment import Segment

# Job N is process N. Its shell waits for it, as a batch system would.
BSUB = """cat > job.$$; setsid bash -c "bash job.$$; rm job.$$" > /dev/null 2>&1 &
echo $! > pid.$$; echo "Job <$$> is submitted."
"""
BJOBS = """for job in job.*; do echo "${job#job.} me RUN normal"; done"""
BKILL = """[ -e job.$1 ] && kill -9 -- -$(cat pid.$1)"""
LOOPBACK = 'scheduler_options = { host = "127.0.0.1" }\nworker_extra_args = ["--host", "127.0.0.1"]\nnanny = false'


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes commands from shell scripts. The test runs in a folder with a space in its name."""
    (home := tmp_path / "my lab").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("msf.pipeline.cluster.fleet.SOONEST_LOOK_S", 0.1)

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{script}")
            (tmp_path / name).chmod(0o755)

    return install


def run_on_lsf(more=""):
    Path("c.toml").write_text(f'system = "lsf"\ncores = 1\nmemory = "1GB"\nwalltime = 01:00:00\n{LOOPBACK}\n{more}')
    started = time.monotonic()
    with run_tasks(abs, [-1, -2], Compute(cluster="c.toml")) as results:
        values = []
        for finished in results:
            assert time.monotonic() - started < 120
            values += [value for _, value in finished]
    return sorted(values)


def script_of(system, **settings):
    keys = Security(tls_ca_file="ca", tls_worker_cert="cert", tls_worker_key="key")
    settings = {"cores": 4, "memory": "8GiB", "walltime": "01:30:20", "name": "a", "run_folder": Path()} | settings
    return SYSTEMS[system]("tls://127.0.0.1:1", security=keys, **settings).job_script()


def test_wall_times_as_each_system_reads_them():
    times = [("1-02", "slurm"), ("01:30:00", "pbs"), ("90", "slurm"), ("90", "sge"), ("01:30", "lsf"), ("1:30", "pbs")]
    assert [walltime_seconds(*pair) for pair in times] == [93_600, 5400, 5400, 90, 5400, 90]
    assert "#BSUB -W 1:31\n" in script_of("lsf")
    assert "walltime=26:00:00\n" in script_of("pbs", walltime="1-02")


def test_an_sge_job_asks_for_its_slots_and_memory_unless_the_user_has():
    assert {"#$ -pe smp 4", "#$ -l mem_free=2048M", "#$ -S /bin/bash"} < set(script_of("sge").splitlines())
    assert "#$ -pe threads 4\n" in script_of("sge", parallel_environment="threads")
    own = script_of("sge", resource_spec="h_vmem=9G", job_extra_directives=["-pe shared 4"])
    assert ("smp" in own, "mem_free" in own) == (False, False)


@pytest.mark.parametrize(
    ("system", "command", "listing"),
    [
        ("slurm", "squeue", "11\n12"),
        (
            "pbs",
            "qstat",
            "Job ID Username\n11.head me C w 1 1 4 8gb 01:00 R 00:01\n12.head me q w -- Q --\n13.h me C --",
        ),
        (
            "sge",
            "qstat",
            "job-ID prior\n---\n   11 0.5 w me r 01/02\n   12 0.5 w me qw 01/02\n   13 0.5 w me Eqw 01/02",
        ),
        ("lsf", "bjobs", "JOBID USER STAT\n11 me RUN q\n12 me PEND q\n13 me EXIT q\n14 me DONE q"),
    ],
)
def test_which_jobs_live(install, system, command, listing):
    install(**{command: f"echo '{listing}'"})
    assert SYSTEMS[system].live_jobs() == {"11", "12"}
    install(**{command: "exit 1"})
    assert SYSTEMS[system].live_jobs() is None


def test_lsf_says_why_it_refuses_a_job(install):
    install(bsub="echo 'No such queue. Job not submitted.' >&2; exit 255")
    with pytest.raises(MsfError, match=r"did not accept a job of c\.toml: No such queue\. Job not submitted"):
        run_on_lsf()


def test_a_job_that_dies_before_it_connects_is_replaced_and_paths_may_have_spaces(install):
    install(bsub=BSUB, bjobs=BJOBS, bkill=BKILL)
    assert run_on_lsf('job_script_prologue = ["mkdir first && exit 1"]') == [1, 2]
    assert len(list(Path().glob("pid.*"))) == 2


def test_jobs_that_all_die_stop_the_command_with_their_reason(install):
    install(bsub=BSUB, bjobs=BJOBS, bkill=BKILL)
    with pytest.raises(MsfError, match=r"3 jobs of c\.toml in a row ended .*/no/python: No such file"):
        run_on_lsf('python = "/no/python"')


@pytest.mark.parametrize(
    ("line", "cause"),
    [('jobs = "8"', "must be a number"), ("processes = 2", "from 1 to 1"), ('log_directory = "a b"', "has a space")],
)
def test_settings_that_cannot_work(install, line, cause):
    with pytest.raises(MsfError, match=cause):
        run_on_lsf(line)


def worker(threads, **granted):
    return SimpleNamespace(state=SimpleNamespace(nthreads=threads, total_resources=granted))


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux has several GPUs")
def test_workers_take_turns_at_the_gpus_and_a_successor_takes_the_free_one(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("SLURM_JOB_ID", str(tmp_path))
    workers = [worker(1) for _ in range(6)]
    assert [resources._rank(each) for each in [*workers[:4], workers[0]]] == [0, 1, 2, 3, 0]
    workers[2].msf_claim.close()
    assert resources._rank(workers[4]) == 2
    monkeypatch.setenv("SLURM_JOB_ID", f"{tmp_path} another")  # which has other GPUs under the same numbers
    assert resources._rank(workers[5]) == 0
    for each in workers:
        each.msf_claim.close()


def test_a_gpus_worker_starts_a_reader_a_core():
    assert f"--nthreads 2 --resources {CPUS_RESOURCE}=16" in script_of("slurm", cores=16, processes=1)
    for each in (worker(2, **{CPUS_RESOURCE: 16}), worker(16)):  # a batch job's, and one that the user started
        assert each.state.nthreads * count_readers(TaskRoom("cuda", resources.room_of("cpu", each).cpus)) == 16


def test_tasks_fit_the_device_and_have_a_job_for_each_reader():
    clips = [ClipRequest(Path(f"{number}.mp4"), Segment(), ()) for number in range(1000)]
    assert [len(plan_tasks(clips, TaskRoom(device, 1))[0]) for device in ("cpu", "cuda")] == [12, 64]
    chunks = [ClipRequest(Path("day.mp4"), Chunk.of(number, 86_400), ()) for number in range(1000)]
    assert len(plan_tasks(chunks, TaskRoom("cuda", 8))[0]) == 8
