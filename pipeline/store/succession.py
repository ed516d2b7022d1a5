"""What a source's new table takes over from the one it replaces, which is found by location or else by content."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msf.pipeline.store.clip import StoredClip
from msf.pipeline.store.listings import MERGED_COLUMNS, Listing, Since
from msf.pipeline.store.store import Store


def predecessors(store: Store, listing: Listing) -> list[Listing]:
    """The table at the same location, or else that of the absent source which has moved here."""
    peers = [old for old in store.listings if old.recordings == listing.recordings]
    if same := [old for old in peers if old.source.location == listing.source.location]:
        return same
    moved = [old for old in peers if old.is_absent and _has_moved(store.clips_of(old), store.clips_of(listing))]
    return moved[-1:]


def inherit(store: Store, listing: Listing, replaced: Sequence[Listing]) -> Listing:
    """It keeps their streams, and the age of each value that has not changed, however its file was renamed."""
    requested = [name for old in replaced for name in old.streams if name in store.recipes]
    added_at = min(each.added_at for each in (listing, *replaced))
    listing = replace(listing, streams=list(dict.fromkeys(requested + listing.streams)), added_at=added_at)
    if not replaced or (listing.source.options and listing.source.options.in_memory):  # what a program passes is new
        return listing
    before, now = [clip for old in replaced for clip in store.clips_of(old)], store.clips_of(listing)
    since = _since_by_recording(before, now) if listing.recordings else _since_by_clip(before, now)
    deleted = _deleted(store, listing, replaced, before, now)
    return replace(listing, kept_since=since, deleted=deleted, former_names=_former_names(before, now))


def _former_names(before: list[StoredClip], now: list[StoredClip]) -> dict[str, list[str]]:
    files, file_with = {clip.clip.file for clip in now}, {clip.fingerprint: clip.clip.file for clip in now}
    names: defaultdict[str, set[str]] = defaultdict(set)
    for old in before:
        if old.fingerprint and (file := file_with.get(old.fingerprint)):
            names[file] |= {old.clip.file, *old.listing.former_names.get(old.clip.file, ())} - files
    return {file: sorted(former) for file, former in names.items() if former}


def _since_by_recording(before: list[StoredClip], now: list[StoredClip]) -> dict[str, Since]:
    """A recording's rows change together, since a row that is taken away changes its labels too."""
    earlier, current = _by_recording(before), _by_recording(now)
    by_content = {_recording_key(rows[0]): rows for rows in earlier.values() if rows[0].fingerprint}
    kept_since: dict[str, Since] = {}
    for name, rows in current.items():
        old = by_content.get(_recording_key(rows[0])) or earlier.get(name, [])
        if {replace(row.clip, file="") for row in old} == {replace(row.clip, file="") for row in rows}:
            kept_since |= dict.fromkeys((row.id for row in rows), old[0].listing.since(old[0].clip))
    return kept_since


def _by_recording(clips: list[StoredClip]) -> dict[str, list[StoredClip]]:
    by_recording: dict[str, list[StoredClip]] = {}
    for clip in clips:
        by_recording.setdefault(clip.clip.recording, []).append(clip)
    return by_recording


def _recording_key(row: StoredClip) -> str:
    return (row.fingerprint or "") + row.clip.segment.untimed.key


def _since_by_clip(before: list[StoredClip], now: list[StoredClip]) -> dict[str, Since]:
    by_id, by_content = {clip.id: clip for clip in before}, {clip.content: clip for clip in before}
    kept_since = {}
    for clip in now:
        # A job of an array does not know the content of the other jobs' new files.
        same_id = by_id.get(clip.id)
        is_same = same_id is not None and (same_id.key == clip.key or not (same_id.key and clip.key))
        if earlier := same_id if is_same else by_content.get(clip.content):
            kept_since[clip.id] = _since(earlier, clip)
    return kept_since


def _has_moved(before: list[StoredClip], now: list[StoredClip]) -> bool:
    """Names and sizes count for nothing, and a table of corrections is never taken for the data that it corrects."""
    old, new = before[0].listing.source, now[0].listing.source
    if old.table and _rows(before) == _rows(now):
        return True
    if old.table and new.table:  # an edited table has moved only if its media have too
        is_same_kind = old.table.name == new.table.name and not os.path.exists(old.root)  # noqa: PTH110
    else:
        # Format 1 does not say whether a folder had a manifest; one that gave groups did.
        is_same_kind = not old.table and (not new.table or (old.options is None and new.table != new.location))
        is_same_kind &= all(_gives(now, column) for column in MERGED_COLUMNS if _gives(before, column))
    contents = {clip.fingerprint for clip in before} - {None}
    return is_same_kind and 2 * len(contents.intersection(clip.fingerprint for clip in now)) > len(contents)


def _gives(clips: list[StoredClip], column: str) -> bool:
    return any(getattr(clip.clip, column) for clip in clips)


def _rows(clips: list[StoredClip]) -> set[tuple[object, ...]]:
    return {(clip.content, replace(clip.clip, file="")) for clip in clips}


def _since(earlier: StoredClip, clip: StoredClip) -> Since:
    if earlier.clip == clip.clip:
        return earlier.listing.kept_since.get(earlier.id, earlier.listing.listed_at)
    return [
        earlier.listing.since(earlier.clip, column)
        if getattr(earlier.clip, column) == getattr(clip.clip, column)
        else clip.listing.listed_at
        for column in MERGED_COLUMNS
    ]


def _deleted(
    store: Store, listing: Listing, replaced: Sequence[Listing], before: list[StoredClip], now: list[StoredClip]
) -> dict[str, float]:
    """A file that the user has deleted must not live on, without its group and split, in a table of corrections."""
    present = {clip.fingerprint for clip in now}
    deleted = {key: time for old in replaced for key, time in old.deleted.items() if key not in present}
    dropped = {clip.fingerprint for clip in before} - present
    if dropped and not any(clip.fingerprint is None and clip.listing.stamps[clip.clip.file].size for clip in now):
        others = [other for other in store.listings if not any(other is old for old in replaced)]
        rows = [clip for other in others for clip in store.clips_of(other) if clip.fingerprint in dropped]
        with_copy = {clip.fingerprint for clip in rows if not clip.listing.source.table or os.path.exists(clip.path)}  # noqa: PTH110
        deleted |= {
            clip.fingerprint: listing.listed_at
            for clip in rows
            if clip.fingerprint and clip.fingerprint not in with_copy
        }
    return deleted
