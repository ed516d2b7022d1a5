"""From clips to features, wherever the workers are: the path that `extract` and `predict` share."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from msf.pipeline.backbones.runner import runner_of
from msf.pipeline.cluster.compute import Compute, TaskRoom
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.encoder.task import ClipResult, WorkerTask, count_readers, encode_task
from msf.pipeline.flow.raft import load_raft
from msf.pipeline.media.chunks import CHUNKS_PER_TASK, Chunk
from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.individuals import into_jobs
from msf.pipeline.reader.process import DECODE_TIMEOUT_S, stop_readers
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.devices import announce, choose_device
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import progress

CLIPS_PER_TASK = {"cpu": 12, "mps": 32, "cuda": 64}
SEGMENTS_PER_JOB = 24


@dataclass(frozen=True, slots=True)
class ClipRequest:
    """One clip to compute."""

    path: Path
    segment: Segment
    recipes: tuple[Recipe, ...]


@contextmanager
def compute_features(
    requests: Sequence[ClipRequest], compute: Compute, *, timeout_s: float = DECODE_TIMEOUT_S, unit: str = "clips"
) -> Iterator[Iterator[list[tuple[ClipRequest, ClipResult]]]]:
    """Yields an iterator that gives, about once a second or more often, the requests that have just finished."""
    recipes = list({recipe for recipes in {request.recipes for request in requests} for recipe in recipes})
    if too_new := [recipe.name for recipe in recipes if recipe.version > PREPROCESSING_VERSION]:
        raise MsfError(
            f"{too_new[0]} was made by a newer msf, whose preprocessing this one cannot repeat; upgrade msf."
        )
    if compute.is_embedded:
        fetch_weights_of(recipes)
        start_networks(recipes, choose_device(compute.device), compute.precision)
    remote: list[str] = []  # where other machines' workers run, until their first results tell the precision

    def tasks(room: TaskRoom) -> list[WorkerTask]:
        remote.extend([] if compute.is_embedded else [f"the workers' {room.device.upper()} devices"])
        return [WorkerTask(jobs, compute.device, timeout_s, compute.precision) for jobs in plan_tasks(requests, room)]

    def finished(
        results: Iterator[list[tuple[WorkerTask, list[list[ClipResult]]]]],
    ) -> Iterator[list[tuple[ClipRequest, ClipResult]]]:
        for batch in results:
            done = [
                (ClipRequest(job.path, segment, job.recipes), result)
                for task, jobs in batch
                for job, job_results in zip(task.jobs, jobs, strict=True)
                for segment, result in zip(job.segments, job_results, strict=True)
            ]
            if remote and (streams := [result for _, result in done if not isinstance(result, str)]):
                _announce(remote.pop(), {features.precision for each in streams for features in each.values()} - {""})
            yield done

    def advance_by(task: WorkerTask, share: float) -> None:
        advance(share * sum(len(job.segments) for job in task.jobs))

    needs = [request.path for request in (*requests[:1], *requests[-1:])]
    try:
        with (
            run_tasks(encode_task, tasks if requests else [], compute, needs=needs, advance=advance_by) as results,
            progress("Extracting", len(requests), unit) as advance,
        ):
            yield finished(results)
    finally:
        stop_readers()


def start_networks(recipes: Sequence[Recipe], device: torch.device, precision: str) -> None:
    """Prepare them once, so that the workers need not each do it, and say how they will run."""
    _announce(device, {runner_of(recipe, device, precision).precision for recipe in recipes if recipe.network})


def _announce(device: torch.device | str, precisions: set[str]) -> None:
    if precisions:
        announce(device, " and ".join(sorted(precisions)))


def fetch_weights_of(recipes: Sequence[Recipe]) -> None:
    for backbone in {recipe.network.backbone for recipe in recipes if recipe.network}:
        backbone.locate()
    if any(recipe.flow and recipe.flow.method == "raft" for recipe in recipes):
        load_raft(choose_device("cpu"))


def plan_tasks(requests: Sequence[ClipRequest], room: TaskRoom) -> list[tuple[FileJob, ...]]:
    """Neighbouring segments of a file share a job, and a task has a job for each reader.

    Tasks shrink toward the end, so that all workers finish together.
    """
    are_chunks = any(isinstance(request.segment, Chunk) for request in requests)
    per_task, readers = CHUNKS_PER_TASK if are_chunks else CLIPS_PER_TASK[room.device], count_readers(room)
    by_file: defaultdict[tuple[Path, tuple[Recipe, ...]], list[Segment]] = defaultdict(list)
    for request in requests:
        by_file[request.path, request.recipes].append(request.segment)
    tasks: list[list[FileJob]] = []
    left, free = len(requests), 0
    for (path, recipes), segments in by_file.items():
        most = CHUNKS_PER_TASK if isinstance(segments[0], Chunk) else SEGMENTS_PER_JOB
        per_job = math.ceil(len(segments) / math.ceil(len(segments) / most))  # even, so that no worker waits for one
        for of_job in into_jobs(segments, per_job):
            if not tasks or (free <= 0 and len(tasks[-1]) >= readers):
                tasks.append([])
                free = per_task if len(requests) <= per_task else min(per_task, max(2, left // 6))
            tasks[-1].append(job := FileJob(path, of_job, recipes))
            left, free = left - len(job.segments), free - len(job.segments)
    return [tuple(jobs) for jobs in tasks]
