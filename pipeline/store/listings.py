"""The small table that each SOURCE has in a store: its clips with their labels, groups and splits."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from msf.pipeline.datasets.clips import Clip, ReadOptions, Source
from msf.pipeline.datasets.sources import manifest_in
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.tracks import read_individual, write_individual
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.hashing import digest_json

FORMAT_1_COLUMNS = ("file", "start_s", "end_s", "labels", "group", "split", "fold", "stamp", "size", "since")
COLUMNS = (*FORMAT_1_COLUMNS, "subject", "scored_from_s", "scored_to_s", "individual")
MERGED_COLUMNS = ("labels", "group", "split", "fold", "subject")  # those of a clip that several sources may give

Since = float | list[float]  # when a row's values last changed: one time for all, or one for each of MERGED_COLUMNS


@dataclass(frozen=True)
class Listing:
    source: Source
    stamps: dict[str, Stamp]  # by file
    streams: list[str]  # those that every clip is meant to have
    listed_at: float = field(default_factory=time.time)
    kept_since: dict[str, Since] = field(default_factory=dict)  # by id, for rows that an earlier table had too
    recordings: bool = False  # its files are stored whole, and its rows are labels on them instead of clips
    deleted: dict[str, float] = field(default_factory=dict)  # when files that other sources name were found deleted
    table_digest: str | None = None  # of `source.table`, when it was read
    former_names: dict[str, list[str]] = field(default_factory=dict)  # of its renamed files, for tables that use those
    added_at: float = field(default_factory=time.time)  # when the source was first listed
    file: Path | None = None  # where it is saved, if it has been read from a store

    def since(self, clip: Clip, column: str = "labels") -> float:
        """When this column of the clip's row last changed."""
        since = self.kept_since.get(clip.id, self.listed_at)
        return since[MERGED_COLUMNS.index(column)] if isinstance(since, list) else since

    def write(self, store: Path) -> None:
        source = self.source
        individuals = {clip.recording: clip.segment.individual for clip in source.clips if clip.segment.individual}
        numbers = {recording: number for number, recording in enumerate(individuals)}
        content = {
            "location": str(source.location),
            "root": str(source.root),
            "root_from_store": os.path.relpath(source.root, store),
            "table": source.table and source.table.name,
            "table_digest": self.table_digest,
            "options": source.options and asdict(source.options),
            "has_label_column": source.has_label_column,
            "listed_at": self.listed_at,
            "streams": self.streams,
            "recordings": self.recordings,
            "deleted": self.deleted,
            "former_names": self.former_names,
            "added_at": self.added_at,
            "columns": COLUMNS,
            "individuals": [write_individual(each, store, source.root) for each in individuals.values()],
            "rows": [(*self._row(clip), numbers.get(clip.recording)) for clip in source.clips],
        }
        write_json(self.path_in(store), content, indent=None)

    def path_in(self, store: Path) -> Path:
        """A source may be in one store both as clips and as recordings."""
        return store / "sources" / f"{digest_json(str(self.source.location))}{'.recordings' * self.recordings}.json"

    @property
    def is_absent(self) -> bool:
        """Whether the source is not where it was: moved, deleted, or on a drive that is not connected."""
        return not os.path.exists(self.source.location)  # noqa: PTH110 (no error for a colleague's folder)

    def is_outdated(self) -> bool:
        """Whether modification times suggest a change. `changes.refuse_outdated` tells it by content."""
        location = self.source.location
        with suppress(OSError):  # training needs no access to the source
            if file := manifest_in(location) if location.is_dir() else location:
                return file.stat().st_mtime > self.listed_at
            names = {"", *(clip.file.rpartition("/")[0] for clip in self.source.clips)}
            folders = (self.source.root / name for name in names)
            return any(not folder.exists() or folder.stat().st_mtime > self.listed_at for folder in folders)
        return False

    def _row(self, clip: Clip) -> tuple[object, ...]:
        return (
            *(clip.file, clip.segment.start_s, clip.segment.end_s, clip.labels, clip.group, clip.split, clip.fold),
            *(*self.stamps[clip.file], self.kept_since.get(clip.id, self.listed_at)),
            *(clip.subject, clip.scored_from_s, clip.scored_to_s),
        )


def read_listings(store: Path) -> list[Listing]:
    """Oldest first."""
    listings = []
    for path in (store / "sources").glob("[!.]*.json"):
        with suppress(FileNotFoundError):  # another job has just replaced it
            listings.append(_listing(read_json(path), path, store))
    return sorted(listings, key=lambda listing: listing.listed_at)


def _listing(content: dict[str, Any], path: Path, store: Path) -> Listing:
    location, root = Path(content["location"]), Path(content["root"])
    with suppress(PermissionError):  # a colleague's media
        if not root.exists() and (beside := store / content["root_from_store"]).exists():  # they moved together
            moved = (beside / os.path.relpath(location, root)).resolve()
            location, root = moved if moved.exists() and not location.exists() else location, beside.resolve()
    # Format 1 has none of the keys that are read with `get`.
    individuals = [read_individual(entry, store, root) for entry in content.get("individuals", ())]
    clips, stamps, since = [], {}, {}
    for file, start_s, end_s, labels, group, split, fold, token, size, changed_at, *format_2 in content["rows"]:
        individual = individuals[format_2[3]] if individuals and format_2[3] is not None else None
        segment = Segment(start_s, end_s, individual=individual)
        clips.append(Clip(file, segment, tuple(labels), group, split, fold, *format_2[:3]))
        stamps[file] = Stamp(token, size)
        since[clips[-1].id] = changed_at
    name = content.get("table", location.name if location.suffix.lower() in (".csv", ".tsv", ".txt") else None)
    table = name and (location if name == location.name else location / name)
    options = content.get("options") and ReadOptions(**content["options"])
    return Listing(
        Source(location, root, clips, table, options, content.get("has_label_column", True)),
        stamps,
        content["streams"],
        content["listed_at"],
        since,
        content.get("recordings", False),
        content.get("deleted", {}),
        content.get("table_digest"),
        content.get("former_names", {}),
        content.get("added_at", 0),
        path,
    )
