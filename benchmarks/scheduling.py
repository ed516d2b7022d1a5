"""What Dask costs: the same tasks through the embedded cluster, and in bare processes with no scheduler."""

import multiprocessing
import os
import time

from common import arguments, show

from msf.pipeline.cluster.children import THREAD_SETTINGS
from msf.pipeline.cluster.compute import Compute, TaskRoom, granted_cpus
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.encoder.schedule import ClipRequest, plan_tasks
from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import PRESETS
from msf.pipeline.streams import DEFAULT_STREAMS


def main() -> None:
    options, cores = arguments(__doc__, clips=428, preset="default"), granted_cpus()
    recipes = tuple(PRESETS[options.preset][name] for name in DEFAULT_STREAMS["video"])
    requests = [
        ClipRequest(path, Segment(), recipes) for path in sorted((options.data / "ucf12").glob("*/*"))[: options.clips]
    ]
    tasks = [WorkerTask(jobs, "cpu", 60) for jobs in plan_tasks(requests, TaskRoom("cpu", 1))]

    started = time.perf_counter()
    with run_tasks(encode_task, tasks, Compute(device="cpu", workers=cores)) as results:
        list(results)
    dask_s, started = time.perf_counter() - started, time.perf_counter()
    os.environ |= dict.fromkeys(THREAD_SETTINGS, "1")
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        list(pool.imap_unordered(encode_task, tasks))
    bare_s = time.perf_counter() - started
    show("clips", "Dask, s", "bare, s", "cost, %")
    show(len(requests), dask_s, bare_s, 100 * (dask_s / bare_s - 1))


if __name__ == "__main__":
    main()
