"""Keeping predictions from replacing the media or the labels that they come from."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msf.decoders.runs.base import BaseRun
from msf.pipeline.datasets.sources import manifest_in
from msf.pipeline.store.listings import read_listings
from msf.pipeline.store.store import is_store
from msf.pipeline.store.tracks import track_files
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.outputs import refuse_to_replace


def guard_predictions(
    outputs: Sequence[Path], run: BaseRun, sources: Sequence[PathLike], media: Iterable[Path] = (), *, overwrite: bool
) -> None:
    """The inputs include what the run's store, and any store among the `sources`, was extracted from."""
    if not (existing := [path for path in outputs if path.exists()]):
        return
    inputs = [*sources, *media, *run.path.glob("*.json")]
    for source in (*sources, run.store_path):
        if is_store(source):
            inputs += _extracted_from(Path(source), existing)
        elif Path(source).is_dir() and (manifest := manifest_in(Path(source))):
            inputs.append(manifest)
    for path in existing:
        refuse_to_replace(path, overwrite=overwrite, inputs=inputs)


def _extracted_from(store: Path, outputs: Sequence[Path]) -> Iterator[Path]:
    """Each source, and those outputs that lay in a source's folder when it was read, or that are annotations there."""
    for listing in read_listings(store):
        source = listing.source
        yield from filter(None, (source.location, source.table))
        yield from track_files(clip.segment for clip in source.clips)
        for path in outputs:
            was_there = path.stat().st_mtime < listing.listed_at or path.suffix not in (".csv", ".html", ".srt")
            if was_there and path.resolve().is_relative_to(source.location.resolve()):
                yield path
