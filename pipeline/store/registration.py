"""Entering a source in a store: its files are fingerprinted, and its table is written."""

from collections.abc import Callable, Sequence

from msf.pipeline.datasets.clips import Source
from msf.pipeline.store.fingerprints import fingerprint_all, stamp_of
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import Store
from msf.pipeline.store.writer import StoreWriter
from msf.pipeline.system.errors import UnreadableError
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

    With `recordings`, every row is kept as a label on its file, and a file's failure is stored under its stamp alone.
    """
    source = source if recordings else source.merged()
    stamps = {file: stamp_of(source.root, file) for file in dict.fromkeys(clip.file for clip in source.clips)}
    new = [file for file, stamp in stamps.items() if stamp.token not in writer.store.fingerprints and owns(file)]
    results = dict(zip(new, fingerprint_all([source.root / file for file in new]), strict=True))
    writer.add_fingerprints({stamps[file].token: found for file, found in results.items() if isinstance(found, str)})
    for clip in source.clips:
        if isinstance(error := results.get(clip.file), UnreadableError):
            writer.failures[stamps[clip.file].token + ("" if recordings else clip.segment.suffix)] = str(error)
    return writer.add_listing(Listing(source, stamps, list(streams), recordings=recordings))


def report_other_sources(writer: StoreWriter, listing: Listing) -> None:
    """After an extraction: say what else the store holds, and where other sources override this one's labels."""
    if all(old.source.location == listing.source.location for old in writer.store.listings):
        return
    store = Store(writer.path)
    labels = {clip.key: clip.clip.labels for clip in store.clips_of(listing)}
    for other in store.listings:
        if other.source.location == listing.source.location:
            continue
        theirs = [clip for clip in store.clips if clip.listing is other]
        if further := sum(clip.key not in labels for clip in theirs):
            log.info(f"The store also holds {count(further, 'clip')} from {other.source.location}.")
        if relabelled := sum(labels.get(clip.key, ()) not in ((), clip.clip.labels) for clip in theirs):
            log.info(f"{other.source.location} has relabelled {count(relabelled, 'clip')} since, and its labels stay.")
