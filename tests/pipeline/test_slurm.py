"""The shipped batch scripts and `--cluster`, against a real one-node Slurm on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import pytest
from helpers import MSF, ROOT, SMALL_ARGS, assert_same_features, msf, read_csv, require, wait_for

from msf.pipeline import MsfError, inspect
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.pool import run_tasks

pytestmark = pytest.mark.slurm
SCRIPTS = ROOT / "docs" / "slurm"
SMALL_JOBS = ["--cpus-per-task=1", "--mem=2G"]
CONFIG = """
ClusterName=msf
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
PartitionName=closed Nodes=localhost State=DOWN
"""


def output_of(*words, **options):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True, **options).stdout.strip()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module", autouse=True)
def slurm():
    programs = all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged")))
    require(programs and os.geteuid() == 0, "needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        (home / "slurm.conf").write_text(CONFIG.format(home=home, ports=[free_port(), free_port()]))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        patch.setenv("PATH", str(Path(MSF).parent), prepend=os.pathsep)
        munge = [
            f"--{name}={home}/munge.{name.split('-')[0]}" for name in ("socket", "key-file", "pid-file", "seed-file")
        ]
        for command in (["munged", "-F", "-f", *munge], ["slurmctld", "-D"], ["slurmd", "-D", "-N", "localhost"]):
            daemon = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            stack.callback(daemon.terminate)
            wait_for((home / "munge.socket").exists)
        wait_for(lambda: "idle" in subprocess.run(["sinfo", "-h"], capture_output=True, text=True).stdout)
        yield
        output_of("scancel", "--user=root")
        drained()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drained():
    wait_for(lambda: not output_of("squeue", "-h"), timeout_s=240)


def cluster_file(*changes):
    text = (SCRIPTS / "cluster.toml").read_text()
    for old, new in (("jobs = 8", "jobs = 2"), ("= 4", "= 1"), *changes):
        text = text.replace(old, new)
    Path("cluster.toml").write_text(
        f'{text}scheduler_options = {{ host = "127.0.0.1" }}\nworker_extra_args = ["--host", "127.0.0.1"]\n'
    )
    return "cluster.toml"


def test_an_array_that_is_cancelled_and_submitted_again(videos, store):
    submit = (
        "sbatch",
        "--parsable",
        "--array=1-2",
        *SMALL_JOBS,
        SCRIPTS / "extract.sbatch",
        videos,
        "-o",
        "store",
        *SMALL_ARGS,
    )
    job = output_of(*submit)
    wait_for(lambda: any("Extracting" in log.read_text() for log in Path().glob("slurm-*_1.out")))
    output_of("scancel", f"{job}_1")
    drained()
    assert 0 < inspect("store").clips < 48
    output_of(*submit)
    drained()
    assert_same_features("store", store)


def test_the_chain_of_extraction_ablation_and_merge(videos):
    settings = os.environ | {"JOBS": "2", "PRESET": "fast", "RESOURCES": " ".join(SMALL_JOBS)}
    output_of(
        SCRIPTS / "chain.sh", videos, "store", "results", "--decoder", "linear,single", "--epochs", 2, env=settings
    )
    drained()
    assert len(read_csv("results/results.csv")) == 10
    assert any("Training 0 of 10" in log.read_text() for log in Path().glob("slurm-*.out"))


def test_the_gpu_script_on_the_cpu(videos):
    clip = videos / "disc_up" / "disc_up_00.mp4"
    output_of(
        "sbatch",
        "--gres=none",
        *SMALL_JOBS,
        SCRIPTS / "extract-gpu.sbatch",
        clip,
        "-o",
        "store",
        *SMALL_ARGS,
        "--device=cpu",
    )
    drained()
    assert (inspect("store").clips, inspect("store").streams["flow_x"]["recipe"]["flow"]["method"]) == (1, "dis")


def test_jobqueue_workers_use_tls_and_are_replaced_when_cancelled(videos, store):
    command = [MSF, "extract", videos, "-o", "store", *SMALL_ARGS, "--cluster", cluster_file(("jobs = 2", "jobs = 1"))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as extraction:
        log = wait_for(
            lambda: next((log for log in Path().glob("slurm-*.out") if "Registered to" in log.read_text()), None)
        )
        output_of("scancel", log.stem.removeprefix("slurm-"))
        messages = extraction.communicate(timeout=200)[1]
    assert (extraction.returncode, "Traceback" in messages) == (0, False), messages
    assert "tls://127.0.0.1" in log.read_text()
    assert len(list(Path().glob("slurm-*.out"))) == 2
    assert_same_features("store", store)
    drained()
    assert not list(Path().glob(".msf-keys*"))


def test_workers_retire_before_their_wall_time_and_are_replaced():
    compute = Compute(cluster=cluster_file(("jobs = 2", "jobs = 1"), ("01:00:00", "00:00:05")))
    with run_tasks(time.sleep, [0.5] * 12, compute) as results:
        assert sum(map(len, results)) == 12
    drained()
    assert len(list(Path().glob("slurm-*.out"))) > 1


@pytest.mark.parametrize(("queue", "cause"), [("nowhere", "nvalid partition"), ("closed", "no job has connected")])
def test_jobs_that_are_rejected_or_never_start(videos, queue, cause):
    file = cluster_file(("start_timeout_s = 3600", f'queue = "{queue}"\nstart_timeout_s = 2'))
    assert (
        cause in msf("extract", videos, "-o", "store", *SMALL_ARGS, "--cluster", file, status=1).stderr.splitlines()[-1]
    )
    drained()


def test_a_worker_near_its_memory_is_not_paused():
    compute = Compute(cluster=cluster_file(("jobs = 2", "jobs = 1"), ('"8GB"', '"40MB"')))
    with run_tasks(time.sleep, [0.3] * 3, compute) as results:
        assert sum(len(finished) for finished in islice(results, 300)) == 3
    drained()


def test_jobs_that_die_as_they_start(monkeypatch):
    monkeypatch.setattr("msf.pipeline.cluster.fleet.SOONEST_LOOK_S", 0.5)
    compute = Compute(cluster=cluster_file(("jobs = 2", 'jobs = 1\npython = "/no/python"')))
    with pytest.raises(MsfError, match="/no/python: No such file"), run_tasks(abs, [1], compute) as results:
        list(islice(results, 600))
    drained()
