"""The files that a store's sources list as recordings, each with its rows and the state of its extraction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.recordings.features import RecordingStream, stored_duration_s
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.status import Fault, Tally
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError

WHOLE_FILE_COLUMNS = ("group", "split", "fold")


@dataclass(frozen=True)
class ListedRecording:
    clip: StoredClip  # the whole file
    rows: Sequence[Clip]
    duration_s: float | None  # None until its first chunk is stored
    streams: list[RecordingStream]  # those that its source was asked for
    is_stored: bool
    failure: str


def rows_by_file(rows: Iterable[Clip]) -> dict[str, list[Clip]]:
    by_file = defaultdict(list)
    for row in rows:
        by_file[row.file].append(row)
    return dict(by_file)


def is_annotated(row: Clip) -> bool:
    """Whether it has a label, or says which time was scored."""
    return bool(row.labels) or row.scored_from_s is not None or row.scored_to_s is not None


def whole_file(rows: Sequence[Clip], source: Path) -> Clip:
    """One file's rows as a clip without labels. Any of them may give its group, split and fold."""
    columns: dict[str, Any] = {}
    for name in WHOLE_FILE_COLUMNS:
        values = sorted({getattr(row, name) for row in rows} - {None})
        if len(values) > 1:
            raise MsfError(
                f'{source}: the rows of {rows[0].file} give it the {name}s "{values[0]}" and "{values[1]}", but a '
                f"recording has one {name}. Leave the column out to have a lone recording split into blocks of time."
            )
        columns[name] = next(iter(values), None)
    return Clip(rows[0].file, **columns)


def recordings_of(store: Store, listing: Listing) -> list[ListedRecording]:
    indexes = [store.index(name) for name in listing.streams if name in store.recipes]
    recordings = []
    for file, rows in rows_by_file(listing.source.clips).items():
        fingerprint = store.fingerprints.get(listing.stamps[file].token)
        clip = StoredClip(file, whole_file(rows, listing.source.location), listing, fingerprint)
        duration_s = known_duration_s(store, fingerprint)
        streams = [RecordingStream(index, fingerprint or "", duration_s or 0) for index in indexes]
        is_stored = len(streams) == len(listing.streams) and not any(stream.missing_chunks() for stream in streams)
        failure = "" if is_stored else store.failures.get(clip.attempt, "")
        recordings.append(ListedRecording(clip, rows, duration_s, streams, is_stored, failure))
    return recordings


def known_duration_s(store: Store, fingerprint: str | None) -> float | None:
    durations_s = (stored_duration_s(store.index(name), fingerprint) for name in store.recipes if fingerprint)
    return next(filter(None, durations_s), None)


def listed_recordings(store: Store) -> list[ListedRecording]:
    """By id. If two sources list the same content, its rows, group, split and fold are each the newest given."""
    listings = [listing for listing in store.listings if listing.recordings]
    listed = [recording for listing in listings for recording in recordings_of(store, listing)]
    newest: dict[str, Listing] = {}
    columns: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for recording in sorted(listed, key=_precedence):
        newest[_content(recording)] = recording.clip.listing
        columns[_content(recording)] |= _given_columns(recording.clip.clip)
    by_id: dict[str, ListedRecording] = {}
    for recording in sorted(listed, key=lambda recording: recording.clip.listing.source.location):
        if newest[_content(recording)] is recording.clip.listing:
            name, clip = recording.clip.id, recording.clip.clip
            while name in by_id:
                name = f"{recording.clip.listing.source.root.name or 'other'}/{name}"
            clip = replace(clip, **columns[_content(recording)] | _given_columns(clip))
            by_id[name] = replace(recording, clip=replace(recording.clip, id=name, clip=clip))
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


def _content(recording: ListedRecording) -> str:
    return recording.clip.key or recording.clip.attempt


def _given_columns(clip: Clip) -> dict[str, Any]:
    return {name: value for name in WHOLE_FILE_COLUMNS if (value := getattr(clip, name)) is not None}


def _precedence(recording: ListedRecording) -> tuple[bool, float]:
    """Listing a source again changes nothing, so it does not undo another's corrections."""
    return any(map(is_annotated, recording.rows)), max(map(recording.clip.listing.since, recording.rows))
