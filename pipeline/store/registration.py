"""Entering a source in a store: its files are fingerprinted, and its table is written."""

from collections.abc import Callable, Sequence

from msf.pipeline.datasets.clips import Source
from msf.pipeline.store.fingerprints import fingerprint_all, stamp_of
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import Store
from msf.pipeline.store.writer import StoreWriter
from msf.pipeline.system.errors import UnreadableError
from msf.pipeline.system.hashing import digest_files
from msf.pipeline.system.log import count, log


def register_source(
    source: Source,
    streams: Sequence[str],
    writer: StoreWriter,
    owns: Callable[[str], bool],
    *,
    recordings: bool = False,
) -> Listing:
    """Fingerprint the new and changed files that this job `owns`, and replace the source's table.

    With `recordings`, every row is kept as a label on its file, and a failure is stored without the row's times.
    """
    source = source if recordings else source.merged()
    stamps = {file: stamp_of(source.root, file) for file in dict.fromkeys(clip.file for clip in source.clips)}
    # Whether a source has moved here is told by content, so every job of an array reads the files that could tell it.
    is_new = all(old.source.location != source.location for old in writer.store.listings)
    sizes = {stamp.size for old in writer.store.listings if is_new and old.is_absent for stamp in old.stamps.values()}
    new = [
        file
        for file, stamp in stamps.items()
        if stamp.token not in writer.store.fingerprints and (owns(file) or stamp.size in sizes)
    ]
    results = dict(zip(new, fingerprint_all([source.root / file for file in new]), strict=True))
    writer.add_fingerprints({stamps[file].token: found for file, found in results.items() if isinstance(found, str)})
    for clip in source.clips:
        if isinstance(error := results.get(clip.file), UnreadableError):
            segment = clip.segment.untimed if recordings else clip.segment
            writer.failures[stamps[clip.file].token + segment.key] = str(error)
    digest = digest_files(source.table) if source.table else None
    return writer.add_listing(Listing(source, stamps, list(streams), recordings=recordings, table_digest=digest))


def report_other_sources(writer: StoreWriter, listing: Listing) -> None:
    """After an extraction: say what else the store holds, and where other sources override this one's values."""
    if all(old.source.location == listing.source.location for old in writer.store.listings):
        return
    store = Store(writer.path)
    rows = {clip.content: clip.clip for clip in store.clips_of(listing)}
    merged = {clip.content: clip.clip for clip in store.clips}
    for other in store.listings:
        if other.source.location == listing.source.location or other.recordings:
            continue
        location, theirs = other.source.location, store.clips_of(other)
        if further := sum(clip.content in merged and clip.content not in rows for clip in theirs):
            absent = f", which is not there now; `msf remove-source {writer.path.name} SOURCE` drops them"
            log.info(f"The store also holds {count(further, 'clip')} from {location}{absent * other.is_absent}.")
        for column, verb in (("labels", "relabelled"), ("group", "regrouped"), ("split", "changed the split of")):
            overridden = sum(
                getattr(rows[clip.content], column) not in ((), None, value)
                and getattr(merged[clip.content], column) == value
                for clip in theirs
                if clip.content in rows and (value := getattr(clip.clip, column))
            )
            if overridden:
                log.info(f"{location} has {verb} {count(overridden, 'clip')} since, and that stays.")
