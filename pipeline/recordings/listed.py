"""The files that a store's sources list as recordings, each with its rows and the state of its extraction."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.recordings.bouts import union
from msf.pipeline.recordings.features import RecordingStream, stored_duration_s
from msf.pipeline.recordings.labels import bouts_of
from msf.pipeline.recordings.scored import declared_spans
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.status import Fault, Tally
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError

WHOLE_FILE_COLUMNS = ("group", "split", "fold")


@dataclass(frozen=True)
class ListedRecording:
    clip: StoredClip  # the whole file, or one individual in it
    rows: Sequence[Clip]
    duration_s: float | None  # None until its first chunk is stored
    streams: list[RecordingStream]  # those that its source was asked for
    is_stored: bool
    failure: str

    @property
    def source(self) -> Path:
        return self.clip.listing.source.location

    @property
    def changed_at(self) -> float:
        """Listing a source again changes nothing, so it does not undo another's corrections."""
        return max(map(self.clip.listing.since, self.rows))


def rows_by_recording(rows: Iterable[Clip]) -> dict[str, list[Clip]]:
    """Each individual of a file is a recording of its own."""
    by_recording = defaultdict(list)
    for row in rows:
        by_recording[row.recording].append(row)
    return dict(by_recording)


def gives_labels(recording: ListedRecording) -> bool:
    """Scored time beside an empty label says that all is background. Without a label column, it says no such thing."""
    has_column = recording.clip.listing.source.has_label_column
    return any(row.labels or (has_column and row.has_scored_time) for row in recording.rows)


def with_scored_time(rows: Sequence[Clip], scored: Sequence[Clip]) -> list[Clip]:
    """The labels of `rows`, with the scored time that the rows of `scored` declare."""
    bounds = dict.fromkeys((row.scored_from_s, row.scored_to_s) for row in scored if row.has_scored_time)
    whole = Clip(rows[0].file, rows[0].segment.untimed)
    return [
        *(replace(row, scored_from_s=None, scored_to_s=None) for row in rows),
        *(replace(whole, scored_from_s=from_s, scored_to_s=to_s) for from_s, to_s in bounds),
    ]


def whole_file(rows: Sequence[Clip], source: Path) -> Clip:
    """One recording's rows as a clip without labels. Any of them may give its group, split and fold."""
    columns: dict[str, Any] = {}
    for name in WHOLE_FILE_COLUMNS:
        values = sorted({getattr(row, name) for row in rows} - {None})
        if len(values) > 1:
            raise MsfError(
                f'{source}: the rows of {rows[0].recording} give it the {name}s "{values[0]}" and "{values[1]}", but a '
                f"recording has one {name}. Leave the column out to have a lone recording split into blocks of time."
            )
        columns[name] = next(iter(values), None)
    return Clip(rows[0].file, rows[0].segment.untimed, **columns)


def recordings_of(store: Store, listing: Listing) -> list[ListedRecording]:
    indexes = [store.index(name) for name in listing.streams if name in store.recipes]
    recordings = []
    for name, rows in rows_by_recording(listing.source.clips).items():
        fingerprint = store.fingerprints.get(listing.stamps[rows[0].file].token)
        clip = StoredClip(name, whole_file(rows, listing.source.location), listing, fingerprint)
        duration_s = known_duration_s(store, clip)
        streams = [RecordingStream(index, clip.key or "", duration_s or 0, clip.clip.segment) for index in indexes]
        is_stored = len(streams) == len(listing.streams) and not any(stream.missing_chunks() for stream in streams)
        failure = "" if is_stored else store.failures.get(clip.attempt, "")
        recordings.append(ListedRecording(clip, rows, duration_s, streams, is_stored, failure))
    return recordings


def known_duration_s(store: Store, clip: StoredClip) -> float | None:
    durations_s = (
        stored_duration_s(store.index(name), clip.key, clip.clip.segment) for name in store.recipes if clip.key
    )
    return next(filter(None, durations_s), None)


def recordings_by_content(store: Store) -> dict[str, list[ListedRecording]]:
    """What each source says about each content, oldest first."""
    listed = [found for listing in store.listings if listing.recordings for found in recordings_of(store, listing)]
    by_content = defaultdict(list)
    for recording in sorted(listed, key=lambda recording: recording.changed_at):
        by_content[recording.clip.content].append(recording)
    return by_content


def listed_recordings(store: Store) -> list[ListedRecording]:
    """The recordings, by id. If several sources list one, each column takes its newest value."""
    merged = []
    for recordings in recordings_by_content(store).values():
        source = max(reversed(recordings), key=gives_labels).source
        others = [recording for recording in recordings if recording.source != source]
        merged += [_merged(copy, others) for copy in recordings if copy.source == source]
    by_id: dict[str, ListedRecording] = {}
    for recording in sorted(merged, key=lambda each: (each.clip.listing.added_at, each.source)):
        named = recording.clip.with_id_outside(by_id)
        by_id[named.id] = replace(recording, clip=named)
    return [by_id[name] for name in sorted(by_id)]


def tally_recordings(recordings: Collection[ListedRecording]) -> Tally:
    counts = Tally()
    for recording in recordings:
        if recording.is_stored:
            counts.clips += 1
            if damage := next(filter(None, (stream.damage() for stream in recording.streams)), ""):
                counts.partial.append(Fault(recording.clip.id, damage))
        elif recording.failure:
            counts.failed.append(Fault(recording.clip.id, recording.failure))
        else:
            counts.pending += 1
    return counts


def _merged(labelled: ListedRecording, others: Sequence[ListedRecording]) -> ListedRecording:
    """The recording of the source that gives the labels, with the newest value of each other column."""
    if not others:
        return labelled
    by_age = sorted([*others, labelled], key=lambda recording: recording.changed_at)
    columns = {
        name: value
        for recording in by_age
        for name in WHOLE_FILE_COLUMNS
        if (value := getattr(recording.clip.clip, name)) is not None
    }
    scored = next((found for found in reversed(by_age) if any(row.has_scored_time for row in found.rows)), labelled)
    # Newer labels outside the scored time show that somebody has looked further since.
    applies = scored.changed_at > labelled.changed_at or _lie_within(labelled.rows, scored.rows)
    rows = with_scored_time(labelled.rows, scored.rows) if applies and scored is not labelled else labelled.rows
    return replace(labelled, clip=replace(labelled.clip, clip=replace(labelled.clip.clip, **columns)), rows=rows)


def _lie_within(rows: Sequence[Clip], scored: Sequence[Clip]) -> bool:
    """Whether every label at least reaches into the time that `scored` declares."""
    spans = union(declared_spans(scored, math.inf))
    return all(bouts_of([row], spans) for row in rows if row.labels)
