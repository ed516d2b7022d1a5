"""`msf predict` for a run that labels recordings: a row for each bout, and what a scientist takes from them."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.files import BoutOptions, bout_files, write_bout_files
from msf.decoders.commands.recordings.sources import open_source
from msf.decoders.commands.temporary_store import stored
from msf.decoders.runs.inference import Predictions
from msf.decoders.runs.outputs import guard_predictions
from msf.decoders.runs.prediction_csv import class_columns
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.results import BOUT_COLUMNS, bout_rows
from msf.decoders.segmentation.run import RecordingRun
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.clips import Source
from msf.pipeline.media.segment import individual_columns
from msf.pipeline.recordings.listed import listed_recordings, tally_recordings
from msf.pipeline.recordings.stored import StoredRecording, stored_recordings
from msf.pipeline.store.status import Fault
from msf.pipeline.store.store import Store
from msf.pipeline.store.tracks import track_files
from msf.pipeline.system.errors import preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log, progress
from msf.pipeline.system.spreadsheets import write_table


def predict_recordings(
    run: RecordingRun,
    sources: Sequence[PathLike],
    output: Path | None,
    options: BoutOptions,
    compute: Compute,
    *,
    probabilities: bool,
    min_confidence: float,
    overwrite: bool,
) -> Predictions:
    """With `probabilities`, OUT.probabilities.csv has a row for every step."""
    opened = [open_source(run, source, with_labels=False) for source in sources]
    named = _distinct_names(sources, opened)
    names = list(dict.fromkeys(name for by_id in named for name in by_id.values()))
    steps_file = output.with_suffix(".probabilities.csv") if output and probabilities else None
    listed = [source for source in opened if isinstance(source, Source)]
    if output:
        outputs = [output, *filter(None, [steps_file]), *bout_files(output, names, options)]
        media = [each.root / clip.file for each in listed for clip in each.clips]
        media += [found.clip.path for each in opened if isinstance(each, Store) for found in listed_recordings(each)]
        options.check_media(media)
        tracks = track_files(clip.segment for each in listed for clip in each.clips)
        guard_predictions(outputs, run, sources, [*media, *tracks], overwrite=overwrite)
    result = Predictions()
    with ExitStack() as stack:
        recordings: dict[str, StoredRecording] = {}
        for source, name_of in zip(opened, named, strict=True):
            recordings |= _usable(run, stack.enter_context(stored(run, source, compute)), name_of, result)
        result.clips = len(recordings)
        ethograms = []
        with progress("Labelling", len(recordings), "recordings") as advance:
            for name, recording in recordings.items():
                ethogram = _without_bouts(name, recording)
                labellings = (
                    run.segmenter.label(seen, min_confidence=min_confidence) for seen in Excerpt.seen(recording)
                )
                rows = [row | ethogram.cells for each in labellings for row in bout_rows(name, each, run.classes)]
                result.rows += rows
                ethograms.append(ethogram.with_rows(rows))
                advance(1)
        if unfamiliar := [row["path"] for row in result.rows if row["unfamiliar"]]:
            log.warning(
                f"marked {count(len(unfamiliar), 'bout')} of {len(result.rows):,} as unfamiliar: unlike the training "
                f"bouts, so of low confidence ({preview(dict.fromkeys(unfamiliar))})."
            )
        if result.is_all_failed:
            return result
        if output:
            write_table(output, [*BOUT_COLUMNS, *individual_columns(each.segment for each in ethograms)], result.rows)
            result.files = [output, *write_bout_files(output, ethograms, run.classes, options, names)]
        if steps_file:
            _write_probabilities(steps_file, run, recordings)
            result.files.append(steps_file)
    return result


def _without_bouts(name: str, recording: StoredRecording) -> Ethogram:
    path = name.removesuffix(recording.segment.suffix)
    return Ethogram(path, recording.path, recording.duration_s, [], recording.segment)


def _usable(
    run: RecordingRun, store: Store, name_of: Mapping[str, str], result: Predictions
) -> dict[str, StoredRecording]:
    """The recordings that can be labelled, by name. The others are added to `result` as failed or pending."""
    states, streams = tally_recordings(listed_recordings(store)), run.config.streams
    result.pending += states.pending
    if states.pending:
        log.warning(
            f"the extraction of {store.path.name} is unfinished: {count(states.pending, 'recording')} left out."
        )
    result.failed += [Fault(name_of[fault.path], fault.reason) for fault in states.failed]
    result.partial += [Fault(name_of[fault.path], fault.reason) for fault in states.partial]
    usable = {}
    for recording in stored_recordings(store, quiet=True):
        if any(recording.stream(stream).steps for stream in streams):
            usable[name_of[recording.id]] = recording
        else:
            result.failed.append(Fault(name_of[recording.id], f"it has no {' or '.join(streams)}"))
    return usable


def _write_probabilities(path: Path, run: RecordingRun, recordings: Mapping[str, StoredRecording]) -> None:
    rows = (
        _without_bouts(name, recording).cells | {"time_s": round(time_s, 4)} | class_columns(values, run.classes)
        for name, recording in recordings.items()
        for excerpt in Excerpt.seen(recording)
        for time_s, values in run.segmenter.class_probabilities(excerpt)
    )
    whose = individual_columns((recording.segment for recording in recordings.values()), with_file=False)
    write_table(path, ["path", *whose, "time_s", *(f"p_{name}" for name in run.classes)], rows)


def _distinct_names(given: Sequence[PathLike], opened: Sequence[Store | Source]) -> list[dict[str, str]]:
    """For each source. If another source has one of a store's names, all of these begin with the store's path."""
    named = [_names(*pair) for pair in zip(given, opened, strict=True)]
    uses = Counter(name for by_id in named for name in set(by_id.values()))
    return [
        {key: str(Path(path, name)) for key, name in by_id.items()}
        if isinstance(source, Store) and any(uses[name] > 1 for name in by_id.values())
        else by_id
        for path, source, by_id in zip(given, opened, named, strict=True)
    ]


def _names(given: PathLike, source: Store | Source) -> dict[str, str]:
    """From each recording's id in its store to its name in the output: for media, as the user would name it."""
    if isinstance(source, Store):
        return {recording.clip.id: recording.clip.id for recording in listed_recordings(source)}
    spell = str if Path(given).is_absolute() else os.path.relpath
    return {clip.id: spell(source.root / clip.file) + clip.segment.suffix for clip in source.clips}
