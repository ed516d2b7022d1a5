"""Running a grid of trials so that it can be stopped, resumed, and shared among the jobs of an array."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.cluster.pool import run_tasks
from msf.pipeline.system.log import count, log, progress


class SavedTrial(Protocol):
    @property
    def path(self) -> Path:
        """The file that holds its result once it is finished. Its name covers all that the result depends on."""


def run_missing_trials[Trial: SavedTrial, Work](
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
    sizes = {id(item): len(trials) for item, trials in zip(work, missing, strict=True)}
    total = sum(map(len, missing))
    if missing:
        compute.announce_training()
    log.info(f"Training {total:,} of {count(sum(map(len, packs)), 'trial')}.")

    def advance_by(item: Work, share: float) -> None:
        advance(share * sizes[id(item)])

    with (
        run_tasks(run, work, compute, needs=needs, advance=advance_by) as results,
        progress("Training", total, "trials") as advance,
    ):
        for _ in results:
            pass
    return total
