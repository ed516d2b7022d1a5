"""Training the decoder that a run keeps, and writing the run's files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from msf.decoders.runs.folder import CONFIG_FILE
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.groups import write_seen
from msf.decoders.segmentation.plan import RecordingPlan
from msf.decoders.segmentation.results import RecordingResults
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.segmentation.segmenter import Segmenter
from msf.decoders.segmentation.training import Training, fit_segmenter
from msf.decoders.splits.folds import Split
from msf.pipeline.system.files import write_json
from msf.pipeline.system.log import log, progress


def fit_with_progress(
    plan: RecordingPlan, split: Split | None, config: StepConfig, seed: int, device: torch.device, scratch: Path
) -> tuple[Segmenter, Training]:
    """On all but the split's test excerpts, or on all."""
    excerpts, validation = plan.training_set(split, config.members)
    minutes = sum(excerpt.truth.duration_s for excerpt in excerpts) / 60
    log.info(f"Training {config.decoder} on {', '.join(config.streams)} with {minutes:,.1f} minutes.")
    with progress("Training", config.epochs, "epochs") as advance:
        return fit_segmenter(
            config, plan.task, excerpts, validation, seed=seed, device=device, scratch=scratch, on_epoch=advance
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
    run = RecordingRun(
        path=folder,
        segmenter=segmenter,
        classes=plan.classes,
        recipes=segmenter.inputs.recipes,
        store_path=plan.excerpts[0].recording.store.path,
        key=key,
        seed=seed,
    )
    run.save()
    return run
