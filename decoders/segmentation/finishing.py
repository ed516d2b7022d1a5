"""Training the decoder that a run keeps, and writing the run's files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from msf.decoders.runs.folder import CONFIG_FILE
from msf.decoders.scores.metrics import Positions
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.groups import write_seen
from msf.decoders.segmentation.plan import RecordingPlan
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.segmenter import Segmenter
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.segmentation.training import Training, fit_segmenter
from msf.decoders.splits.folds import Split
from msf.pipeline.store.store import Store
from msf.pipeline.system.files import write_json
from msf.pipeline.system.log import log, progress

Guesses = Callable[[Sequence[Excerpt], Sequence[Excerpt]], list[Excerpt]]  # from the learned and the tested excerpts


def fit_with_progress(
    plan: RecordingPlan,
    split: Split | None,
    config: StepConfig,
    seed: int,
    device: torch.device,
    scratch: Path,
    guesses: Guesses | None = None,
) -> tuple[Segmenter, Training]:
    """Trains on all excerpts but the split's test ones. `guesses` makes further excerpts out of unscored time."""
    excerpts, validation = plan.training_set(split, config.members)
    guessed = guesses(excerpts, [plan.excerpts[at] for at in split.test] if split else []) if guesses else []
    return fit_excerpts(config, plan.task, [*excerpts, *guessed], validation, seed, device, scratch)


def fit_excerpts(
    config: StepConfig,
    task: StepLabels,
    excerpts: Sequence[Excerpt],
    validation: Sequence[Positions],
    seed: int,
    device: torch.device,
    scratch: Path,
) -> tuple[Segmenter, Training]:
    minutes = sum(excerpt.truth.duration_s for excerpt in excerpts) / 60
    log.info(f"Training {config.decoder} on {', '.join(config.streams)} with {minutes:,.1f} minutes.")
    with progress("Training", config.epochs, "epochs") as advance:
        return fit_segmenter(
            config, task, excerpts, validation, seed=seed, device=device, scratch=scratch, on_epoch=advance
        )


def finish_run(
    folder: Path,
    segmenter: Segmenter,
    plan: RecordingPlan,
    split: Split | None,
    results: RecordingResults,
    facts: Mapping[str, Any],
    *,
    key: str,
    seed: int,
) -> RecordingRun:
    """`split` is the one that `segmenter` was trained on; None if that was on all excerpts."""
    (folder / CONFIG_FILE).unlink(missing_ok=True)
    names = [excerpt.name for excerpt in plan.excerpts]
    splits = {
        each.name: {"train": [names[at] for at in plan.learned(each)], "test": [names[at] for at in each.test]}
        for each in plan.folds.splits
    }
    write_json(folder / "splits.json", splits)
    write_seen(folder, [plan.excerpts[at] for at in plan.learned(split)], plan.margin_s, segmenter.config.streams)
    config = segmenter.config
    results.write(folder, {"decoder": config.decoder, "streams": config.streams, "refit": split is None, **facts})
    return save_run(folder, segmenter, plan.classes, plan.excerpts[0].recording.store, key=key, seed=seed)


def save_run(
    folder: Path, segmenter: Segmenter, classes: list[str], store: Store, *, key: str, seed: int
) -> RecordingRun:
    run = RecordingRun(
        path=folder,
        segmenter=segmenter,
        classes=classes,
        recipes=segmenter.inputs.recipes,
        store_path=store.path,
        key=key,
        seed=seed,
    )
    run.save()
    return run
