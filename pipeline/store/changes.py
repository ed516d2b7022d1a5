"""Whether a store's labels are still those of its sources, told by content: touching a file changes nothing."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, ReadOptions, Source
from msf.pipeline.datasets.feature_files import bundles_of
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.datasets.sources import read_source
from msf.pipeline.store.fingerprints import fingerprint_all, stamp_of
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import Store
from msf.pipeline.store.tracks import has_edited_tracks
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.hashing import digest_files
from msf.pipeline.system.kinds import MEDIA
from msf.pipeline.system.log import count, log

Rows = dict[str, set[Clip]]  # by content, without their paths


@dataclass(frozen=True)
class Changes:
    """Ids of clips, or of recordings."""

    relabelled: list[str]  # or given another group, split or fold
    removed: list[str]
    added: list[str]


def refuse_outdated(store: Store, *, recordings: bool = False) -> None:
    """Stop if a source has relabelled or dropped what the store holds. A source that is not there is not asked."""
    for listing in store.listings:
        if listing.recordings != recordings or not (changes := changes_of(store, listing)):
            continue
        location, noun = listing.source.location, "recording" if recordings else "clip"
        redrawn = set(changes.added).intersection(changes.removed) if has_edited_tracks(listing.source.clips) else ()
        found = {
            "has other labels, groups or splits for": changes.relabelled,
            "has other boxes for": sorted(redrawn),
            "no longer has": [name for name in changes.removed if name not in redrawn],
        }
        if faults := [
            f"{verb} {count(len(ids), noun)} ({preview(ids, limit=3)})" for verb, ids in found.items() if ids
        ]:
            raise MsfError(
                f"{location} has changed since it was extracted: it {' and '.join(faults)}. To bring the store up to "
                f"date, which computes only what is new, run\n  {extract_command(store, listing)}"
            )
        if changes.added:
            log.warning(
                f"{location} has changed: the store lacks {count(len(changes.added), noun)} of it. To add that, run "
                f"`{extract_command(store, listing)}`."
            )


def changes_of(store: Store, listing: Listing) -> Changes | None:
    """None if it cannot have changed, or if nothing can be known about it."""
    source = listing.source
    if listing.is_absent or not os.access(source.table or source.location, os.R_OK):
        return None
    if source.table and listing.table_digest == digest_files(source.table) and not has_edited_tracks(source.clips):
        return None
    if source.options is None and not listing.is_outdated():  # format 1 does not say how the source was read
        return None
    try:
        current, fingerprints = _read_again(store, listing)
    except (MsfError, OSError) as error:
        if source.table and listing.table_digest:
            changed = f"a file of tracks in {source.table}" if has_edited_tracks(source.clips) else source.table
            raise MsfError(f"{changed} has changed since it was extracted, and cannot be read now:\n{error}") from error
        log.warning(f"cannot check that the labels of {source.location} are up to date: {str(error).splitlines()[0]}")
        return None
    stored = {file: store.fingerprints.get(stamp.token) or file for file, stamp in listing.stamps.items()}
    before, old_ids = _by_content(_without_background(source, current), stored, whole_files=listing.recordings)
    now, new_ids = _by_content(current.clips, fingerprints, whole_files=listing.recordings)
    added = [new_ids[content] for content in now if content not in before]
    if set(stored.values()).isdisjoint(fingerprints.values()):  # other data have taken its place
        return Changes([], [], added)
    return Changes(
        [new_ids[content] for content in before if content in now and before[content] != now[content]],
        [old_ids[content] for content in before if content not in now],
        added,
    )


def extract_command(store: Store, listing: Listing) -> str:
    """With the options that the source was read with. The store remembers the recipes."""
    options = listing.source.options or ReadOptions()
    recipes = [store.recipes[name] for name in listing.streams if name in store.recipes]
    given = [
        ("--root", options.root),
        ("--background", options.background),
        ("--streams", ",".join(dict.fromkeys(recipe.stream for recipe in recipes))),
        ("--views", ",".join(dict.fromkeys(recipe.view for recipe in recipes if recipe.view))),
        *(("--column", f"{role}={name}") for role, name in options.columns.items()),
    ]
    words = ["msf", "extract", str(listing.source.location), "-o", str(store.path)]
    words += ["--recordings"] * listing.recordings
    return shlex.join(words + [word for option, value in given if value for word in (option, value)])


def _read_again(store: Store, listing: Listing) -> tuple[Source, dict[str, str]]:
    """The source as it is now, and each file's fingerprint, or its name if its content is not in the store."""
    source = listing.source
    is_imported = all(store.recipes[name].is_imported for name in listing.streams if name in store.recipes)
    kinds = ("features",) if is_imported and not listing.recordings else MEDIA
    current = (
        read_source(
            source.location, source.options or ReadOptions(), Notes(), kinds=kinds, recordings=listing.recordings
        )
        if not source.table
        else _read_table(source)
    )
    current = current if listing.recordings else current.merged()
    known = {os.fspath(source.root / file): stamp for file, stamp in listing.stamps.items()}
    if kinds != MEDIA:
        bundles = bundles_of(current)
        fingerprints = {
            name: stamp.token
            if (stamp := known.get(os.fspath(current.root / name)))
            and (current.table or _are_older(bundle.paths, listing.listed_at))
            else digest_files(*bundle.paths)
            for name, bundle in bundles.items()
        }
        return replace(current, clips=[bundle.clip for bundle in bundles.values()]), fingerprints
    fingerprints, unread = {}, []
    sizes = {stamp.size for stamp in listing.stamps.values()}
    for file in dict.fromkeys(clip.file for clip in current.clips):
        earlier = known.get(os.fspath(current.root / file))
        # A table's row is about the file that was there when it was extracted, and so is that of an unread file.
        is_settled = earlier and (current.table or earlier.token not in store.fingerprints)
        stamp = earlier if earlier and is_settled else stamp_of(current.root, file)
        fingerprints[file] = store.fingerprints.get(stamp.token) or file
        if not is_settled and stamp.token not in store.fingerprints and stamp.size in sizes:
            unread.append(file)
    found = zip(unread, fingerprint_all([current.root / file for file in unread]), strict=True)
    return current, fingerprints | {file: result for file, result in found if isinstance(result, str)}


def _read_table(source: Source) -> Source:
    """Training needs no media, so a table whose files are gone is compared by the paths that it gives."""
    options = source.options or ReadOptions()
    try:
        return read_source(source.location, options, Notes())
    except MsfError:
        return read_source(source.location, options, Notes(), must_exist=False)


def _are_older(paths: Iterable[Path], time: float) -> bool:
    return all(path.stat().st_ctime < time - 1 for path in paths)  # a file system's clock is coarse


def _without_background(source: Source, current: Source) -> list[Clip]:
    """The rows that `--background` has added are in no table. Format 1 does not say which label they have."""
    listed = {clip.id for clip in current.clips}
    labels = {label for clip in current.clips for label in clip.labels}

    def is_gap(clip: Clip) -> bool:
        if source.options:
            return clip.labels == (source.options.background,)
        return clip.segment.has_times and labels.isdisjoint(clip.labels)

    return [clip for clip in source.clips if clip.id in listed or not is_gap(clip)]


def _by_content(
    clips: Iterable[Clip], fingerprints: dict[str, str], *, whole_files: bool
) -> tuple[Rows, dict[str, str]]:
    """The rows about each content, and an id for it."""
    rows: Rows = defaultdict(set)
    ids = {}
    for clip in clips:
        content = fingerprints[clip.file] + (clip.segment.untimed if whole_files else clip.segment).key
        rows[content].add(replace(clip, file="", labels=tuple(sorted(clip.labels))))
        ids[content] = clip.recording if whole_files else clip.id
    return rows, ids
