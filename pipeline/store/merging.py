"""One list of clips from several sources, which may list the same content."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msf.pipeline.store.clip import StoredClip
from msf.pipeline.store.listings import MERGED_COLUMNS


def merge_sources(sources: Sequence[list[StoredClip]]) -> list[StoredClip]:
    """Sorted by id. A clip takes its path from the largest source that lists it, and each column's newest value."""
    sources = [clips for clips in sources if clips]
    kept = _merged(sources) if len(sources) > 1 else sources
    by_id: dict[str, StoredClip] = {}
    # The older source keeps a name that two have, since tables of labels may already use it.
    for clips in sorted(filter(None, kept), key=lambda c: (c[0].listing.added_at, c[0].listing.source.location)):
        for clip in clips:
            named = clip.with_id_outside(by_id)
            by_id[named.id] = named
    return [by_id[name] for name in sorted(by_id)]


def _merged(sources: list[list[StoredClip]]) -> list[list[StoredClip]]:
    """Of each source, the clips that no source before it lists. Those whose media are there go first."""
    deleted_at: defaultdict[str | None, float] = defaultdict(float)
    for clips in sources:
        for fingerprint, time in clips[0].listing.deleted.items():
            deleted_at[fingerprint] = max(time, deleted_at[fingerprint])
    sources = sorted(sources, key=_precedence, reverse=True)
    first_source: dict[str, int] = {}
    repeats: defaultdict[str, list[StoredClip]] = defaultdict(list)  # the rows of later sources
    kept: list[list[tuple[str, StoredClip]]] = [[] for _ in sources]
    for number, clips in enumerate(sources):
        for clip in clips:
            if first_source.setdefault(content := clip.content, number) == number:
                kept[number].append((content, clip))
            else:
                repeats[content].append(clip)
    return [
        [
            _with_newest_values(clip, repeats[content]) if content in repeats else clip
            for content, clip in clips
            if clip.fingerprint not in deleted_at
            or any(row.listing.listed_at > deleted_at[clip.fingerprint] for row in (clip, *repeats.get(content, ())))
        ]
        for clips in kept
    ]


def _precedence(clips: list[StoredClip]) -> tuple[bool, int, bool, float]:
    listing = clips[0].listing
    is_there = os.path.exists(listing.source.root)  # noqa: PTH110 (no error for a colleague's folder)
    return is_there, len(clips), listing.source.table is None, listing.listed_at


def _with_newest_values(clip: StoredClip, repeats: list[StoredClip]) -> StoredClip:
    """An empty cell changes nothing. Of a source's rows for copies of one file, that with the same path is meant."""
    if len(repeats) > 1:
        same_path = {id(row.listing): row for row in repeats if row.path == clip.path}
        repeats = [same_path.get(id(row.listing), row) for row in repeats]
    if len(repeats) == 1 and repeats[0].clip == clip.clip:
        return clip
    values = {}
    for column in MERGED_COLUMNS:
        current = getattr(clip.clip, column)
        if any(getattr(row.clip, column) not in (current, (), None) for row in repeats):
            rows = [row for row in (clip, *repeats) if getattr(row.clip, column)]
            values[column] = getattr(max(rows, key=lambda row: row.listing.since(row.clip, column)).clip, column)
    return replace(clip, clip=replace(clip.clip, **values)) if values else clip
