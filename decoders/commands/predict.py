"""`msf predict`: a label for each clip, from media through the code and the recipes of `extract`, or from a store."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import usable_clips
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.runs.run import Run, load_run
from msf.decoders.runs.shots import split_at_cuts
from msf.decoders.scores.metrics import Floats, stream_use
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.inspect import Fault, Tally, tally
from msf.pipeline.datasets.clips import Segment
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.encoder.schedule import Order, compute_features
from msf.pipeline.features import Features, why_empty
from msf.pipeline.store.store import is_store
from msf.pipeline.system.arguments import as_paths, command
from msf.pipeline.system.errors import MsfError, UsageError, check_range
from msf.pipeline.system.files import PathLike, refuse_to_replace
from msf.pipeline.system.spreadsheets import write_table


@dataclass
class Predictions(Tally):
    rows: list[dict[str, Any]] = field(default_factory=list)  # those of the CSV
    files: list[Path] = field(default_factory=list)  # what was written


@dataclass(frozen=True)
class Judged:
    """A clip's verdict for each of its shots. It has one, unless it was split at cuts."""

    probabilities: Floats  # (shots, classes)
    stream_use: Floats  # (shots, streams), with no columns if the decoder has no gate
    steps: list[int]
    cuts_s: list[float]
    damage: str


@command
def predict(
    run: PathLike | Run,
    sources: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    probabilities: bool = False,
    min_confidence: float = 0,
    timeline: bool = False,
    window: float | None = None,
    stride: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Predictions:
    """A row for each clip or, with `timeline`, for each segment of each recording. `output` names a CSV to write."""
    check_range("--min-confidence", min_confidence, 0, 1)
    if not timeline and (window is not None or stride is not None):
        raise UsageError("--window and --stride go with --timeline.")
    compute, path = Compute(device=device, workers=workers), None if output is None else Path(output)
    if path and (path.is_dir() or str(output).endswith("/") or path.suffix.lower() in (".xlsx", ".html", ".srt")):
        raise UsageError(f"{output} cannot take the predictions; name a CSV file.")
    if path:
        refuse_to_replace(path, overwrite=overwrite)
    model = run if isinstance(run, Run) else load_run(run)
    if timeline:
        from msf.decoders.timeline.windows import Windows, predict_timelines

        windows = Windows.like(model, window, stride)
        return predict_timelines(
            model, as_paths(sources), path, windows, compute, min_confidence, probabilities, overwrite
        )

    result = Predictions()

    def add(name: str, segment: Segment, values: Floats) -> None:
        multi_label = model.classifier.multi_label
        row = prediction_row(
            name,
            values,
            model.classes,
            multi_label=multi_label,
            every_class=probabilities,
            min_confidence=min_confidence,
        )
        result.rows.append(row | ({"start_s": segment.start_s, "end_s": segment.end_s} if segment.suffix else {}))

    named: list[tuple[str, Order]] = []
    for source in as_paths(sources):
        if is_store(source):
            for row in _from_store(model, source, result):
                add(*row)
        else:
            named += orders_for(model, source)
    judged = dict(judge_media(model, list(dict.fromkeys(order for _, order in named)), compute))
    for name, order in named:
        if isinstance(outcome := judged[order], str):
            result.failed.append(Fault(name + order.segment.suffix, outcome))
            continue
        add(name, order.segment, outcome.probabilities[0])
        if outcome.damage:
            result.partial.append(Fault(name + order.segment.suffix, outcome.damage))
    result.clips = len(result.rows)
    if path:
        times = ["start_s", "end_s"] if any("start_s" in row for row in result.rows) else []
        write_table(path, prediction_columns(model.classes, times, every_class=probabilities), result.rows)
        result.files.append(path)
    return result


def orders_for(run: Run, source: PathLike) -> list[tuple[str, Order]]:
    """Each clip of a source, under the path by which the user would name it."""
    if imported := [recipe.name for recipe in run.recipes if recipe.is_imported]:
        raise MsfError(
            f"msf cannot compute the imported stream {imported[0]}; import it into a store, and predict from that."
        )
    listed = list_source(source, frames_anywhere=run.clip_s > 0)
    base = Path.cwd()
    paths = [listed.root / clip.file for clip in listed.clips]
    relative = not Path(source).is_absolute()
    names = [os.path.relpath(path, base) if relative else str(path) for path in paths]
    return [
        (name, Order(path, clip.segment, tuple(run.recipes)))
        for name, path, clip in zip(names, paths, listed.clips, strict=True)
    ]


def judge_media(
    run: Run, orders: Sequence[Order], compute: Compute, *, by_shot: bool = False
) -> Iterator[tuple[Order, Judged | str]]:
    """Each order's verdict, or why it has none, as they finish. Features are dropped at once."""
    with compute_features(orders, compute) as results:
        for finished in results:
            with _one_thread():
                judged = [
                    (order, own if isinstance(own, str) else _judge(run, own, by_shot=by_shot))
                    for order, own in finished
                ]
            yield from judged


@contextmanager
def _one_thread() -> Iterator[None]:
    """The workers have the cores, and threads that wait for each other among them take twenty times as long."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _judge(run: Run, streams: dict[str, Features], *, by_shot: bool) -> Judged | str:
    if reason := why_empty(streams):
        return reason
    clip = run.align(streams)
    shots = split_at_cuts(clip, run.classifier.decoder) if by_shot and not run.heard[0] else [clip]
    verdicts = run.classifier.judge(shots)
    return Judged(
        run.classifier.probabilities(verdicts.logits),
        stream_use(verdicts.gates) if verdicts.gates else np.empty((len(shots), 0)),
        [len(shot.times_s) for shot in shots],
        [float(before.times_s[-1] + after.times_s[0]) / 2 for before, after in pairwise(shots)],
        next((own.damage for own in streams.values() if own.damage), ""),
    )


def _from_store(run: Run, path: PathLike, result: Predictions) -> Iterator[tuple[str, Segment, Floats]]:
    store, streams = run.open_store(path), run.config.streams
    clips = usable_clips(store, streams)
    counts = tally(store, store.clips, streams)
    result.failed += counts.failed
    result.partial += counts.partial
    result.pending += counts.pending
    cache = Cache(store, [clip.key or "" for clip in clips], streams, max_steps=run.config.steps)
    logits = run.classifier.judge(map(cache.clip, range(len(clips)))).logits
    for clip, values in zip(clips, run.classifier.probabilities(logits), strict=True):
        yield clip.id.removesuffix(clip.clip.segment.suffix), clip.clip.segment, values
