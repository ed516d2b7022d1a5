"""`msf predict`: a label for each clip, from media through the code and the recipes of `extract`, or from a store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msf.decoders.bouts.files import BoutOptions
from msf.decoders.commands.load_run import load_run
from msf.decoders.commands.predict_timelines import predict_timelines, tracked_video
from msf.decoders.commands.recordings.options import refuse_clip_options
from msf.decoders.commands.recordings.predict import predict_recordings
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import usable_clips
from msf.decoders.runs.inference import Predictions, predict_media, requests_for
from msf.decoders.runs.outputs import guard_predictions
from msf.decoders.runs.prediction_csv import prediction_columns, prediction_row
from msf.decoders.runs.run import Run
from msf.decoders.scores.metrics import Floats
from msf.decoders.segmentation.run import RecordingRun
from msf.decoders.timeline.windows import Windows
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.encoder.schedule import ClipRequest
from msf.pipeline.media.segment import Segment, individual_columns
from msf.pipeline.store.status import Fault, tally
from msf.pipeline.store.store import is_store
from msf.pipeline.store.tracks import track_files
from msf.pipeline.system.arguments import as_paths, command
from msf.pipeline.system.devices import CPU, announce
from msf.pipeline.system.errors import UsageError, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import count, log
from msf.pipeline.system.outputs import protect_inputs
from msf.pipeline.system.spreadsheets import write_table

NOT_CSV = (".xlsx", ".html", ".srt", ".json", ".h5", ".safetensors")


@command
def predict(
    run: PathLike | Run | RecordingRun,
    sources: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    probabilities: bool = False,
    min_confidence: float = 0,
    timeline: bool = False,
    window: float | None = None,
    stride: float | None = None,
    tracks: PathLike | None = None,
    video: PathLike | None = None,
    bins: float | None = None,
    annotations: str | Sequence[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Predictions:
    """A row for each clip or, with `timeline`, for each segment of each recording. `output` names a CSV to write.

    With `tracks`, each individual of one video gets a timeline. `video` names an MP4 to draw the labels in.
    """
    if tracks is not None:
        sources, timeline = tracked_video(as_paths(sources), tracks), True
    check_range("--min-confidence", min_confidence, 0, 1)
    if not as_paths(sources):
        raise UsageError("give at least one source.")
    if not timeline and (window is not None or stride is not None):
        raise UsageError("--window and --stride go with --timeline.")
    bout_options = BoutOptions.of(bins, annotations, video)
    compute = Compute(device=device, precision=precision, workers=workers)
    path = None if output is None else Path(output)
    if bout_options != BoutOptions() and not path:
        raise UsageError("--bins, --annotations and --video write files, so they need an output.")
    if path and (path.is_dir() or str(output).endswith("/") or path.suffix.lower() in NOT_CSV or kind_of(path.name)):
        raise UsageError(f"{output} cannot take the predictions; name a CSV file.")
    model = run if isinstance(run, Run | RecordingRun) else load_run(run)
    if path:
        guard_predictions([path], model, as_paths(sources), overwrite=overwrite)
    if all(map(is_store, as_paths(sources))):  # else the networks say where they run
        announce(CPU, "float32")
    if isinstance(model, RecordingRun):
        refuse_clip_options(window=window, stride=stride)
        return predict_recordings(
            model, as_paths(sources), path, bout_options, compute,
            probabilities=probabilities, min_confidence=min_confidence, overwrite=overwrite,
        )  # fmt: skip
    if timeline:
        windows = Windows.like(model, window, stride)
        return predict_timelines(
            model, as_paths(sources), path, windows, compute, min_confidence, probabilities, bout_options, overwrite
        )
    if bout_options != BoutOptions():
        raise UsageError(
            "--bins, --annotations and --video are about bouts; they go with --timeline or a run on recordings."
        )

    result, segments = Predictions(), list[Segment]()

    def add(name: str, segment: Segment, values: Floats, familiarity: float) -> None:
        row = prediction_row(
            name,
            values,
            model.classes,
            model.classifier.task,
            familiarity=familiarity,
            every_class=probabilities,
            min_confidence=min_confidence,
        )
        result.rows.append(row | segment.columns())
        segments.append(segment)

    named: list[tuple[str, ClipRequest]] = []
    for source in as_paths(sources):
        if is_store(source):
            for row in _from_store(model, source, result):
                add(*row)
        else:
            named += requests_for(model, source)
    if path:
        protect_inputs(path, [*(each.path for _, each in named), *track_files(each.segment for _, each in named)])
    outcomes = dict(predict_media(model, list(dict.fromkeys(request for _, request in named)), compute))
    for name, request in named:
        if isinstance(outcome := outcomes[request], str):
            result.failed.append(Fault(name + request.segment.suffix, outcome))
            continue
        add(name, request.segment, outcome.probabilities[0], outcome.familiarity[0])
        if outcome.damage:
            result.partial.append(Fault(name + request.segment.suffix, outcome.damage))
    result.clips = len(result.rows)
    if unfamiliar := sum(row["unfamiliar"] for row in result.rows):
        log.warning(
            f"marked {count(unfamiliar, 'clip')} as unfamiliar: unlike the training clips, so of low confidence."
        )
    if path and not result.is_all_failed:
        times = ["start_s", "end_s"] if any(segment.has_times for segment in segments) else []
        extra = [*times, *individual_columns(segments), "unfamiliar"]
        write_table(path, prediction_columns(model.classes, extra, every_class=probabilities), result.rows)
        result.files.append(path)
    return result


def _from_store(run: Run, path: PathLike, result: Predictions) -> Iterator[tuple[str, Segment, Floats, float]]:
    store, streams = run.open_store(path), run.config.streams
    clips = usable_clips(store, streams)
    counts = tally(store, store.clips, streams)
    result.failed += counts.failed
    result.partial += counts.partial
    result.pending += counts.pending
    cache = Cache(store, [clip.key or "" for clip in clips], streams, max_steps=run.config.steps)
    output = run.classifier.predict_logits(map(cache.clip, range(len(clips))))
    for clip, values, familiarity in zip(
        clips, run.classifier.probabilities(output.logits), output.familiarity, strict=True
    ):
        yield clip.id.removesuffix(clip.clip.segment.suffix), clip.clip.segment, values, familiarity
