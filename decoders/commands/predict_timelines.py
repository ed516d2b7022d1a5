"""`msf predict --timeline` for a run on clips: segments, a page, subtitles and summaries."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.files import BoutOptions, bout_files, write_bout_files
from msf.decoders.runs.inference import Predictions, requests_for
from msf.decoders.runs.outputs import guard_predictions
from msf.decoders.runs.run import Run
from msf.decoders.timeline.subtitles import subtitles
from msf.decoders.timeline.windows import Timeline, Windows, compute_timelines, segment_columns, segment_rows
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.boxes.tracks import TrackedVideo
from msf.pipeline.store.store import is_store
from msf.pipeline.store.tracks import track_files
from msf.pipeline.system.errors import UsageError
from msf.pipeline.system.files import PathLike, write_text
from msf.pipeline.system.spreadsheets import write_table


def tracked_video(sources: Sequence[PathLike], tracks: PathLike) -> TrackedVideo:
    if len(sources) != 1 or is_store(sources[0]):
        raise UsageError("--tracks goes with one video. For several, give a manifest with path and tracks columns.")
    return TrackedVideo(sources[0], tracks)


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
    paths = {name: request.path for name, request in recordings}
    ids = list(dict.fromkeys(name + request.segment.untimed.suffix for name, request in recordings))
    suffixes = {name: ".srt" if len(paths) == 1 else f".{n}-{Path(name).stem}.srt" for n, name in enumerate(paths, 1)}
    if output:
        bout_options.check_media(paths.values())
        beside = [output.with_suffix(suffix) for suffix in (".html", *suffixes.values())]
        inputs = [*paths.values(), *track_files(request.segment for _, request in recordings)]
        guard_predictions(
            [output, *beside, *bout_files(output, ids, bout_options)], run, sources, inputs, overwrite=overwrite
        )
    result = Predictions()
    timelines = list(compute_timelines(run, recordings, windows, compute, min_confidence, result))
    rows = [segment_rows([timeline], run.classes, every_class=every_class) for timeline in timelines]
    result.clips, result.rows = len(timelines), list(chain.from_iterable(rows))
    if output and not result.is_all_failed:
        from msf.decoders.reports.timeline import write_timeline_page

        result.files = [output, output.with_suffix(".html")]
        write_table(output, segment_columns(timelines, run.classes, every_class=every_class), result.rows)
        write_timeline_page(output.with_suffix(".html"), run, timelines, windows)
        by_file: dict[str, list[Timeline]] = {}
        for timeline in timelines:
            by_file.setdefault(timeline.path, []).append(timeline)
        for name, of_file in by_file.items():
            result.files.append(output.with_suffix(suffixes[name]))
            write_text(result.files[-1], subtitles(of_file, run.classes))
        ethograms = [
            Ethogram(each.path, paths[each.path], each.file_s, [], each.recording).with_rows(its_rows)
            for each, its_rows in zip(timelines, rows, strict=True)
        ]
        result.files += write_bout_files(output, ethograms, run.classes, bout_options, ids)
    return result
