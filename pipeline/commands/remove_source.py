"""`msf remove-source`: take one source's clips and labels out of a store."""

from pathlib import Path

from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import command
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike


@command
def remove_source(store: PathLike, source: PathLike) -> int:
    """Delete the table of `source`, a path as `inspect` lists it, which need not exist any more. Returns its rows.

    Features stay, so extracting the source again computes nothing. No media are touched.
    """
    opened, path = Store(store), Path(source).resolve()
    found = [listing for listing in opened.listings if path in (listing.source.location, listing.source.table)]
    if not found:
        sources = preview((str(listing.source.location) for listing in opened.listings), limit=20)
        raise MsfError(f"{path} is not a source of {store}, whose sources are: {sources or 'none'}.")
    for listing in found:
        (listing.file or listing.path_in(opened.path)).unlink(missing_ok=True)
    return sum(len(listing.source.clips) for listing in found)
