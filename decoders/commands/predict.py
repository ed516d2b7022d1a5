"""`msf predict`: a label for each clip, from media through the code and the recipes of `extract`, or from a store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msf.decoders.bouts.ethogram import ethograms
from msf.decoders.bouts.files import BoutOptions, bout_files, write_bout_files
from msf.decoders.commands.load_run import load_run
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
from msf.decoders.timeline.subtitles import subtitles
from msf.decoders.timeline.windows import Windows, compute_timelines, segment_rows
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.encoder.schedule import ClipRequest
from msf.pipeline.media.kinds import kind_of
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.status import Fault, tally
from msf.pipeline.store.store import is_store
from msf.pipeline.system.arguments import as_paths, command
from msf.pipeline.system.errors import UsageError, check_range
from msf.pipeline.system.files import PathLike, write_text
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
    bins: float | None = None,
    annotations: str | Sequence[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Predictions:
    """A row for each clip or, with `timeline`, for each segment of each recording. `output` names a CSV to write."""
    check_range("--min-confidence", min_confidence, 0, 1)
    if not timeline and (window is not None or stride is not None):
        raise UsageError("--window and --stride go with --timeline.")
    bout_options = BoutOptions.of(bins, annotations)
    compute, path = Compute(device=device, workers=workers), None if output is None else Path(output)
    if bout_options != BoutOptions() and not path:
        raise UsageError("--bins and --annotations write files, so they need an output.")
    if path and (path.is_dir() or str(output).endswith("/") or path.suffix.lower() in NOT_CSV or kind_of(path.name)):
        raise UsageError(f"{output} cannot take the predictions; name a CSV file.")
    model = run if isinstance(run, Run | RecordingRun) else load_run(run)
    if path:
        guard_predictions([path], model, as_paths(sources), overwrite=overwrite)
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
        raise UsageError("--bins and --annotations are about bouts; they go with --timeline or a run on recordings.")

    result = Predictions()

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
        result.rows.append(row | ({"start_s": segment.start_s, "end_s": segment.end_s} if segment.suffix else {}))

    named: list[tuple[str, ClipRequest]] = []
    for source in as_paths(sources):
        if is_store(source):
            for row in _from_store(model, source, result):
                add(*row)
        else:
            named += requests_for(model, source)
    if path:
        protect_inputs(path, (request.path for _, request in named))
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
    if path:
        times = ["start_s", "end_s"] if any("start_s" in row for row in result.rows) else []
        write_table(
            path, prediction_columns(model.classes, [*times, "unfamiliar"], every_class=probabilities), result.rows
        )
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


def predict_timelines(
    run: Run,
    sources: Sequence[PathLike],
    output: Path | None,
    windows: Windows,
    compute: Compute,
    min_confidence: float,
    every_class: bool,
    bout_options: BoutOptions,
    overwrite: bool,
) -> Predictions:
    """Writes OUT.csv, OUT.html, the summaries, and OUT.srt or, for several recordings, OUT.<number>-<name>.srt."""
    if stores := [source for source in sources if is_store(source)]:
        raise UsageError(f"--timeline slides over recordings, and {stores[0]} is a store.")
    recordings = [recording for source in sources for recording in requests_for(run, source)]
    names = list(dict.fromkeys(name for name, _ in recordings))
    suffixes = {name: ".srt" if len(names) == 1 else f".{n}-{Path(name).stem}.srt" for n, name in enumerate(names, 1)}
    if output:
        beside = [output.with_suffix(suffix) for suffix in (".html", *suffixes.values())]
        outputs = [output, *beside, *bout_files(output, names, bout_options)]
        guard_predictions(outputs, run, sources, (request.path for _, request in recordings), overwrite=overwrite)
    result = Predictions()
    timelines = list(compute_timelines(run, recordings, windows, compute, min_confidence, result))
    result.clips, result.rows = len(timelines), segment_rows(timelines, run.classes, every_class=every_class)
    if output:
        from msf.decoders.reports.timeline import write_timeline_page

        result.files = [output, output.with_suffix(".html")]
        write_table(output, prediction_columns(run.classes, ["start_s", "end_s"], every_class=every_class), result.rows)
        write_timeline_page(output.with_suffix(".html"), run, timelines, windows)
        for timeline in timelines:
            result.files.append(output.with_suffix(suffixes[timeline.name]))
            write_text(result.files[-1], subtitles(timeline, run.classes))
        paths = {name: request.path for name, request in recordings}
        media = {timeline.name: (paths[timeline.name], float(timeline.edges_s[-1])) for timeline in timelines}
        result.files += write_bout_files(output, ethograms(result.rows, media), run.classes, bout_options, names)
    return result
