"""`msf suggest`: what to label next, and which labels to look at again."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msf.decoders.labelling.holdout import Score
from msf.decoders.labelling.learner import ClipLearner
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.pool import ClipPool, clips_with_labels
from msf.decoders.labelling.recording_learner import RecordingLearner, Stretch
from msf.decoders.labelling.tables import guard_table, has_no_rows, read_descriptions, row_of, spelt_like
from msf.decoders.labelling.words import Descriptions
from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.media.segment import individual_columns
from msf.pipeline.recordings.stored import StoredRecording, has_recordings, stored_recordings
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.arguments import command, split_names
from msf.pipeline.system.errors import check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.spreadsheets import write_table

MOST_SUGGESTIONS = 20_000
DOUBTED_SHARE = 0.1  # of the labels are listed in any case
TIMES, SCORED = ["start_s", "end_s"], ["scored_from_s", "scored_to_s"]

Row = dict[str, Any]


@dataclass
class Suggestions:
    rows: list[Row]  # those of the manifest: what to label, the most useful first
    doubted: list[Row]  # the labels that agree least with the others, the clearest case first
    score: Score | None  # of a quick model from the labels so far
    columns: list[str]
    files: list[Path] = field(default_factory=list)  # what was written


@command
def suggest(
    store: PathLike,
    output: PathLike | None = None,
    *,
    manifest: PathLike | None = None,
    number: int = 20,
    describe: PathLike | Mapping[str, str | Sequence[str]] | None = None,
    streams: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Suggestions:
    """Writes OUT.csv, a manifest whose labels are to be filled in, and OUT.doubted.csv if any label is doubted.

    The labels so far are those of `manifest`, or else the store's own.
    """
    check_range("-n", number, 1, MOST_SUGGESTIONS)
    opened, descriptions = Store(store), {} if describe is None else read_descriptions(describe)
    paths = [] if output is None else [Path(output), Path(output).with_name(f"{Path(output).stem}.doubted.csv")]
    guard_table(paths, opened, [manifest, None if isinstance(describe, Mapping) else describe], overwrite=overwrite)
    on_store = _on_recordings if has_recordings(opened) else _on_clips
    result = on_store(opened, opened.filled(split_names(streams)), manifest, descriptions, number)
    if paths:
        write_table(paths[0], result.columns, result.rows)
        paths[1].unlink(missing_ok=True)
        result.files = paths if result.doubted else paths[:1]
        if result.doubted:
            write_table(paths[1], list({name: None for row in result.doubted for name in row}), result.doubted)
    return result


def _on_clips(
    store: Store, streams: Sequence[str], manifest: PathLike | None, descriptions: Descriptions, number: int
) -> Suggestions:
    pool = ClipPool(store, streams, clips_with_labels(store, streams, manifest))
    labels, cells_of = pool.read_labels(), _Cells(pool.clips)
    named = {name for label in labels.values() for name in label.classes}
    learner = ClipLearner(pool, labels, spelt_like(descriptions, named))
    rows = [
        cells_of(each.position)
        | {"label": "", "split": each.split, "reason": each.reason}
        # A guess would sway the person, and flatter the score.
        | {"guess": "" if each.reason == "random" else ";".join(learner.guess(each.position))}
        for each in learner.suggest(number)
    ]
    doubted = [
        cells_of(doubt.position)
        | {"label": ";".join(labels[doubt.position].classes), "guess": ";".join(doubt.instead)}
        | {"probability": round(doubt.probability, 4), "likely_wrong": int(doubt.is_likely)}
        for rank, doubt in enumerate(learner.doubts, 1)
        if doubt.is_likely or rank <= DOUBTED_SHARE * len(labels)
    ]
    segments = [clip.clip.segment for clip in pool.clips]
    times = TIMES * any(segment.has_times for segment in segments)
    columns = ["path", "label", *times, *individual_columns(segments), "split", "reason", "guess"]
    return Suggestions(rows, doubted, learner.score, columns)


def _on_recordings(
    store: Store, streams: Sequence[str], manifest: PathLike | None, descriptions: Descriptions, number: int
) -> Suggestions:
    """A row with times and no label is an event that waits for one, so it counts as scored only once it is edited."""
    pool, recordings = MomentPool(store, streams), _recordings_with_labels(store, manifest)
    named = {bout.label for recording in recordings for bout in recording.bouts}
    learner = RecordingLearner(pool, recordings, spelt_like(descriptions, named))
    scored = {pool.positions[recording.id]: recording for recording in learner.recordings if recording.scored}
    cells_of = _Cells([recording.clip for recording in pool.recordings])

    def stretch_row(stretch: Stretch, *column_pairs: list[str]) -> Row:
        row = cells_of(stretch.recording)
        for start, end in column_pairs:
            row |= {start: round(stretch.start_s, 3), end: round(stretch.end_s, 3)}
        return row

    stretches = [
        replace(each, split=scored[each.recording].split or "") if each.recording in scored else each
        for each in learner.suggest(number)
    ]
    rows = [
        stretch_row(each, TIMES, SCORED) | {"label": "", "split": each.split, "reason": each.reason}
        for each in stretches
    ]
    # Once a row gives a file's scored time, only what rows give is scored.
    for at in sorted({each.recording for each in stretches} & scored.keys()):
        spans = () if scored[at].is_scored_time_given else scored[at].scored
        rows += [stretch_row(Stretch(at, *span), SCORED) | {"label": "", "reason": "scored before"} for span in spans]
    doubted = [stretch_row(doubt, TIMES) | {"guess": doubt.reason} for doubt in learner.doubts]
    whose = individual_columns(recording.segment for recording in pool.recordings)
    return Suggestions(rows, doubted, learner.score, ["path", "label", *TIMES, *SCORED, *whose, "split", "reason"])


def _recordings_with_labels(store: Store, manifest: PathLike | None) -> list[StoredRecording]:
    """With the labels of the manifest, or else the store's own, each class in one spelling."""
    recordings = [] if manifest is not None and has_no_rows(manifest) else stored_recordings(store, manifest)
    names = merge_spellings(bout.label for recording in recordings for bout in recording.bouts)
    return [
        replace(recording, bouts=tuple(replace(bout, label=names[bout.label]) for bout in recording.bouts))
        for recording in recordings
    ]


class _Cells:
    """Names a clip so that the row finds it again. Where two sources have its name, that takes its whole path."""

    def __init__(self, clips: Sequence[StoredClip]) -> None:
        self.clips = clips
        self.folders = Counter(name for name, _ in {(clip.clip.file, clip.listing.source.root) for clip in clips})

    def __call__(self, position: int) -> Row:
        clip = self.clips[position]
        return row_of(clip) | ({"path": os.fspath(clip.path)} if self.folders[clip.clip.file] > 1 else {})
