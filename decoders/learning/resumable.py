"""Running a grid of trials so that it can be stopped, resumed, and shared among the jobs of an array."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.system.log import count, log, progress

WATCHED_PACKS = 256  # they run in order, so later ones have not begun


class SavedTrial(Protocol):
    @property
    def path(self) -> Path:
        """The file that holds its result once it is finished. Its name covers all that the result depends on."""


Trial = TypeVar("Trial", bound=SavedTrial)
Work = TypeVar("Work")


def run_missing_trials(
    packs: Sequence[Sequence[Trial]],
    describe: Callable[[list[Trial]], Work],
    run: Callable[[Work], None],
    compute: Compute,
    *,
    needs: Sequence[Path],
) -> int:
    """Run this job's share of the trials that have no file yet, and return how many those were.

    The trials of a pack go to one worker, as `run(describe(trials))`. Workers must see the paths in `needs`.
    """
    # Packs are dealt to the jobs of an array before the finished trials are taken out, so that all jobs agree.
    share = [pack for number, pack in enumerate(packs) if compute.owns(number)]
    missing = [left for pack in share if (left := [trial for trial in pack if not trial.path.exists()])]
    work = [describe(trials) for trials in missing]
    waiting = {id(item): trials for item, trials in zip(work, missing, strict=True)}
    total, done, shown = sum(map(len, missing)), 0, 0.0
    if missing:
        compute.announce_training()
    log.info(f"Training {total:,} of {count(sum(map(len, packs)), 'trial')}.")
    with run_tasks(run, work, compute, needs=needs) as results, progress("Training", total, "trials") as advance:
        for finished in results:
            done += sum(len(waiting.pop(id(item))) for item, _ in finished)
            begun = sum(map(_trials_done, islice(waiting.values(), WATCHED_PACKS)))
            advance(step := max(0, done + begun - shown))
            shown += step
    return total


@contextmanager
def reported_progress(trials: Sequence[SavedTrial], epochs: int) -> Iterator[Callable[[int], None]]:
    """On a worker: yields a function to call with finished epochs, which moves the command's progress bar."""
    path, done = _progress_file(trials), 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        path.write_text(f"{min(1, done / epochs) * len(trials):.2f}")

    try:
        yield advance
    finally:
        path.unlink(missing_ok=True)


def _trials_done(trials: Sequence[SavedTrial]) -> float:
    try:
        return float(_progress_file(trials).read_text())
    except (FileNotFoundError, ValueError):  # not begun, or just being written
        return 0


def _progress_file(trials: Sequence[SavedTrial]) -> Path:
    return trials[0].path.with_name(f".{trials[0].path.stem}.progress")
