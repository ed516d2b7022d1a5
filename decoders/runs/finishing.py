"""Training the weights that a run keeps, and writing the run's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.config import Config
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Labels
from msf.decoders.learning.classification import Assignment, Fitted, fit
from msf.decoders.learning.classifier import Classifier
from msf.decoders.runs.folder import CONFIG_FILE, SEEN_FILE
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.runs.run import Run
from msf.decoders.scores.metrics import Positions
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import write_json
from msf.pipeline.system.log import log, progress


def refit_on(
    positions: Positions,
    cache: Cache,
    labels: Labels,
    config: Config,
    seed: int,
    trainings: Sequence[Mapping[str, Any]],
    checkpoints: Path,
) -> Classifier:
    """Train with no validation clips, for the epochs and with the temperature that earlier trainings found."""
    epochs = round(float(np.median([training["best_epoch"] for training in trainings])))
    classifier = fit_with_progress(
        cache, labels, config, Assignment(seed, positions, positions[:0], epochs), checkpoints
    ).classifier
    classifier.temperature = float(np.median([training["temperature"] for training in trainings]))
    return classifier


def finish_run(run: Run, findings: PooledResults, facts: Mapping[str, Any], seen: Positions) -> None:
    (run.path / CONFIG_FILE).unlink(missing_ok=True)
    assert findings.study
    ids = [clip.id for clip in findings.examples.clips]
    splits = {
        split.name: {side: [ids[at] for at in getattr(split, side).tolist()] for side in ("train", "val", "test")}
        for split in findings.study.plan.splits
    }
    write_json(run.path / "splits.json", splits)
    clips = [findings.examples.clips[at] for at in seen.tolist()]
    groups = sorted({group for clip in clips if (group := clip.clip.named_group)})
    key_of = dict(zip(ids, findings.examples.labels.keys, strict=True))
    write_json(run.path / SEEN_FILE, {"keys": [c.key for c in clips], "groups": groups, "key_of": key_of}, indent=None)
    findings.write(run.path, {"decoder": run.config.decoder, "streams": run.config.streams, **facts})
    run.save()


def fit_with_progress(
    cache: Cache, labels: Labels, config: Config, assignment: Assignment, checkpoints: Path
) -> Fitted:
    if checkpoints.exists():
        log.info("Resuming from a checkpoint.")
    most = assignment.epoch or config.epochs * (2 if config.retrain else 1)
    with progress("Training", most, "epochs") as advance:
        (fitted,) = fit(cache, labels, config, [assignment], checkpoints=checkpoints, on_epoch=advance)
    if fitted.diverged:
        raise MsfError(f"the loss of {config.decoder} turned NaN; try a lower learning_rate.")
    return fitted
