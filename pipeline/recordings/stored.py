"""The recordings of a store, with their bouts and scored time, as training and prediction see them."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.manifest import base_folder
from msf.pipeline.features import Features
from msf.pipeline.media.segment import Segment
from msf.pipeline.recordings.bouts import Bout, TimeSpan
from msf.pipeline.recordings.features import RecordingStream
from msf.pipeline.recordings.labels import bouts_of, events_of, label_warnings
from msf.pipeline.recordings.listed import (
    WHOLE_FILE_COLUMNS,
    ListedRecording,
    listed_recordings,
    rows_by_recording,
    whole_file,
    with_scored_time,
)
from msf.pipeline.recordings.scored import scored_time
from msf.pipeline.store.changes import refuse_outdated
from msf.pipeline.store.lookup import ClipLookup
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log

__all__ = ["Bout", "StoredRecording", "has_recordings", "stored_recordings"]


@dataclass(frozen=True)
class StoredRecording:
    clip: StoredClip  # a file or an individual, with its group, split and fold, and the labels that occur in it
    duration_s: float
    bouts: tuple[Bout, ...]  # by start; those of one class never overlap, and all lie in scored time
    scored: tuple[TimeSpan, ...]  # in order; none if the file is unlabelled
    store: Store = field(repr=False, compare=False)
    is_scored_time_given: bool = True  # by its rows, as opposed to judged from where the labels lie

    @property
    def id(self) -> str:
        return self.clip.id

    @property
    def path(self) -> Path:
        return self.clip.path

    @property
    def fingerprint(self) -> str:
        return self.clip.fingerprint or ""

    @property
    def key(self) -> str:
        """The key of its features. Unlike the fingerprint, it tells apart the individuals of a file."""
        return self.clip.key or ""

    @property
    def segment(self) -> Segment:
        """Says whom it shows."""
        return self.clip.clip.segment

    @property
    def group(self) -> str | None:
        return self.clip.clip.named_group

    @property
    def split(self) -> str | None:
        return self.clip.clip.split

    @property
    def fold(self) -> str | None:
        return self.clip.clip.fold

    def stream(self, name: str) -> RecordingStream:
        return RecordingStream(self.store.index(name), self.key, self.duration_s, self.segment)

    def read(self, stream: str, start_s: float = 0, end_s: float = math.inf) -> Features:
        """The steps that overlap this span of time, without loading the rest; none if it lacks the stream."""
        return self.stream(stream).read(start_s, end_s)


def has_recordings(store: Store) -> bool:
    return any(listing.recordings for listing in store.listings)


def stored_recordings(store: Store, manifest: PathLike | None = None, *, quiet: bool = False) -> list[StoredRecording]:
    """The recordings that are extracted whole, by id. `manifest` chooses among them and replaces their labels.

    Unless `quiet`, it says what is left out and what is wrong with the labels.
    """
    listed = listed_recordings(store)
    if manifest is not None:
        listed = _relabel(listed, manifest)
    stored = [recording for recording in listed if recording.is_stored]
    if not quiet:
        store.refuse_damaged(store.recipes)
        failed = sum(bool(recording.failure) for recording in listed)
        if pending := len(listed) - len(stored) - failed:
            log.warning(f"the extraction of {store.path.name} is unfinished: {count(pending, 'recording')} left out.")
        if failed:
            log.info(f"Left out {count(failed, 'recording')} of {store.path.name} that could not be read.")
        if manifest is None:
            refuse_outdated(store, recordings=True)
    return with_labels(store, stored, quiet=quiet)


def with_labels(store: Store, listed: Sequence[ListedRecording], *, quiet: bool = False) -> list[StoredRecording]:
    """Stored recordings with their rows turned into bouts. Unless `quiet`, each fault in the rows gets a line."""
    rows = {recording.clip.id: recording.rows for recording in listed}
    durations_s = {recording.clip.id: recording.duration_s or 0 for recording in listed}
    scored = scored_time(rows, durations_s)
    recordings = []
    for recording in listed:
        name = recording.clip.id
        bouts = bouts_of(events_of(rows[name]), scored.spans[name])
        whole = replace(recording.clip.clip, labels=tuple(sorted({bout.label for bout in bouts})))
        clip = replace(recording.clip, clip=whole)
        is_given = any(row.has_scored_time for row in rows[name])
        recordings.append(StoredRecording(clip, durations_s[name], bouts, tuple(scored.spans[name]), store, is_given))
    if listed and not quiet:
        for warning in label_warnings(rows, durations_s, scored, max(stream.rate_hz for stream in listed[0].streams)):
            log.warning(warning)
    return recordings


def _relabel(listed: Sequence[ListedRecording], manifest: PathLike) -> list[ListedRecording]:
    """The manifest's files with its rows; a column that it lacks keeps the store's values."""
    lookup = ClipLookup([recording.clip for recording in listed])
    source = lookup.read(manifest)
    rows_of = rows_by_recording(source.clips)
    places = {name: (os.fspath(source.root / row.file), row.segment.untimed) for name, (row, *_) in rows_of.items()}
    positions = lookup.find_all(places.values(), base_folder(manifest))
    has_labels = source.has_label_column and any(row.labels or row.has_scored_time for row in source.clips)
    found: defaultdict[int, list[Clip]] = defaultdict(list)
    missing = []
    for name, place in places.items():
        if place in positions:
            found[positions[place]] += rows_of[name]
        else:
            missing.append(name)
    if not found:
        raise MsfError(f"no file of {manifest} is in the store, whose paths look like {listed[0].clip.id}.")
    if missing:
        log.warning(f"left out {count(len(missing), 'file')} of {manifest} that the store lacks: {preview(missing)}.")
    given = [name for name in WHOLE_FILE_COLUMNS if any(getattr(row, name) for row in source.clips)]
    relabelled = []
    for position, rows in sorted(found.items()):
        old, new = listed[position], whole_file(rows, source.location)
        clip = replace(old.clip, clip=replace(old.clip.clip, **{name: getattr(new, name) for name in given}))
        kept = with_scored_time(old.rows, rows) if any(row.has_scored_time for row in rows) else old.rows
        relabelled.append(replace(old, clip=clip, rows=rows if has_labels else kept))
    return relabelled
