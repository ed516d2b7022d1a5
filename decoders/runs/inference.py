"""Running a trained model on media, through the code and the recipes of `extract`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.runs.run import Run
from msf.decoders.runs.shots import split_at_cuts
from msf.decoders.scores.metrics import Floats, stream_use
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.encoder.schedule import ClipRequest, compute_features
from msf.pipeline.features import Features, why_empty
from msf.pipeline.store.status import Tally
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.torch_threads import at_most_threads


@dataclass
class Predictions(Tally):
    rows: list[dict[str, Any]] = field(default_factory=list)  # those of the CSV
    files: list[Path] = field(default_factory=list)  # what was written


@dataclass(frozen=True)
class ClipPrediction:
    """A clip's prediction for each of its shots. It has one, unless it was split at cuts."""

    probabilities: Floats  # (shots, classes)
    familiarity: Floats  # (shots,)
    stream_use: Floats  # (shots, streams), with no columns if the decoder has no gate
    steps: list[int]
    cuts_s: list[float]
    damage: str


def requests_for(run: Run, source: PathLike) -> list[tuple[str, ClipRequest]]:
    """Each clip of a source, under the path by which the user would name it."""
    run.refuse_imported()
    listed = list_source(source, folder_fps=run.folder_fps, frames_anywhere=run.clip_s > 0, to_predict=True)
    base = Path.cwd()
    paths = [listed.root / clip.file for clip in listed.clips]
    relative = not Path(source).is_absolute()
    names = [os.path.relpath(path, base) if relative else str(path) for path in paths]
    return [
        (name, ClipRequest(path, clip.segment, tuple(run.recipes)))
        for name, path, clip in zip(names, paths, listed.clips, strict=True)
    ]


def predict_media(
    run: Run, requests: Sequence[ClipRequest], compute: Compute, *, by_shot: bool = False
) -> Iterator[tuple[ClipRequest, ClipPrediction | str]]:
    """Each request's prediction, or why it has none, as they finish. Features are dropped at once."""
    with compute_features(requests, compute) as results:
        for finished in results:
            with at_most_threads(1):  # the workers have the cores, and threads that wait among them crawl
                predicted = [
                    (request, outcome if isinstance(outcome, str) else _predict_clip(run, outcome, by_shot=by_shot))
                    for request, outcome in finished
                ]
            yield from predicted


def _predict_clip(run: Run, streams: dict[str, Features], *, by_shot: bool) -> ClipPrediction | str:
    if reason := why_empty(streams):
        return reason
    clip = run.align(streams)
    shots = split_at_cuts(clip, run.classifier.decoder) if by_shot and not run.is_audio[0] else [clip]
    output = run.classifier.predict_logits(shots)
    return ClipPrediction(
        run.classifier.probabilities(output.logits),
        output.familiarity,
        stream_use(output.gates) if output.gates else np.empty((len(shots), 0)),
        [len(shot.times_s) for shot in shots],
        [float(before.times_s[-1] + after.times_s[0]) / 2 for before, after in pairwise(shots)],
        next((features.damage for features in streams.values() if features.damage), ""),
    )
