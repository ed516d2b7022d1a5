"""From clips to features, wherever the workers are: the path that `extract` and `predict` share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.backbones.resnet.folding import NotFoldableError, load_folded
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.encoder.task import Outcome, WorkerTask, encode_task
from msf.pipeline.flow.raft import load_raft
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.process import DECODE_TIMEOUT_S, stop_readers
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recipes import PREPROCESSING_VERSION, Recipe
from msf.pipeline.system.devices import choose_device
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import progress

CLIPS_A_TASK = {"cpu": 12, "mps": 32, "cuda": 64}
SEGMENTS_A_JOB = 24


@dataclass(frozen=True, slots=True)
class ClipRequest:
    """One clip to compute."""

    path: Path
    segment: Segment
    recipes: tuple[Recipe, ...]


@contextmanager
def compute_features(
    orders: Sequence[ClipRequest], compute: Compute, *, timeout_s: float = DECODE_TIMEOUT_S, unit: str = "clips"
) -> Iterator[Iterator[list[tuple[ClipRequest, Outcome]]]]:
    """Yields an iterator that gives, about once a second or more often, the orders that have just finished."""
    recipes = list({recipe for recipes in {order.recipes for order in orders} for recipe in recipes})
    if outdated := [recipe.name for recipe in recipes if recipe.version != PREPROCESSING_VERSION]:
        raise MsfError(f"{outdated[0]} was made by another version of msf, whose preprocessing this one cannot repeat.")
    device = compute.device_kind()
    if compute.is_embedded:
        fetch_weights_of(recipes)
    tasks = [WorkerTask(jobs, compute.device, timeout_s) for jobs in plan_tasks(orders, CLIPS_A_TASK[device])]

    def finished(
        results: Iterator[list[tuple[WorkerTask, list[list[Outcome]]]]],
    ) -> Iterator[list[tuple[ClipRequest, Outcome]]]:
        for batch in results:
            done = [
                (ClipRequest(job.path, segment, job.recipes), outcome)
                for task, jobs in batch
                for job, outcomes in zip(task.jobs, jobs, strict=True)
                for segment, outcome in zip(job.segments, outcomes, strict=True)
            ]
            advance(len(done))
            yield done

    needs = [order.path for order in (*orders[:1], *orders[-1:])]
    try:
        with (
            run_tasks(encode_task, tasks, compute, needs=needs) as results,
            progress("Extracting", len(orders), unit) as advance,
        ):
            yield finished(results)
    finally:
        stop_readers()


def fetch_weights_of(recipes: Sequence[Recipe]) -> None:
    """Download and fold once, before several workers would each try."""
    for backbone in {recipe.encoding.backbone for recipe in recipes if recipe.encoding}:
        with suppress(NotFoldableError):
            load_folded(backbone)
    if any(recipe.flow and recipe.flow.method == "raft" for recipe in recipes):
        load_raft(choose_device("cpu"))


def plan_tasks(orders: Sequence[ClipRequest], clips_a_task: int) -> list[tuple[FileJob, ...]]:
    """Neighbouring segments of a file share a job. Tasks shrink toward the end, so that all workers finish together."""
    by_file: defaultdict[tuple[Path, tuple[Recipe, ...]], list[Segment]] = defaultdict(list)
    for order in orders:
        by_file[order.path, order.recipes].append(order.segment)
    tasks: list[list[FileJob]] = []
    left, room = len(orders), 0
    for (path, recipes), segments in by_file.items():
        segments.sort(key=lambda segment: segment.start_s or 0)
        for start in range(0, len(segments), SEGMENTS_A_JOB):
            if room <= 0:
                tasks.append([])
                room = clips_a_task if len(orders) <= clips_a_task else min(clips_a_task, max(2, left // 6))
            tasks[-1].append(job := FileJob(path, tuple(segments[start : start + SEGMENTS_A_JOB]), recipes))
            left, room = left - len(job.segments), room - len(job.segments)
    return [tuple(jobs) for jobs in tasks]
