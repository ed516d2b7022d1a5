"""The small table that each SOURCE has in a store: its clips with their labels, groups and splits."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.sources import manifest_in
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.hashing import digest_json

COLUMNS = (
    "file",
    "start_s",
    "end_s",
    "labels",
    "group",
    "split",
    "fold",
    "stamp",
    "size",
    "since",
    "subject",
    "scored_from_s",
    "scored_to_s",
)


@dataclass(frozen=True)
class Listing:
    source: Source
    stamps: dict[str, Stamp]  # by file
    streams: list[str]  # those that every clip is meant to have
    listed_at: float = field(default_factory=time.time)
    kept_since: dict[str, float] = field(default_factory=dict)  # by id, for rows that an earlier table had too
    recordings: bool = False  # its files are stored whole, and its rows are labels on them instead of clips

    def since(self, clip: Clip) -> float:
        """When the clip's row last changed."""
        return self.kept_since.get(clip.id, self.listed_at)

    def write(self, store: Path) -> None:
        rows = [
            (
                c.file,
                c.segment.start_s,
                c.segment.end_s,
                c.labels,
                c.group,
                c.split,
                c.fold,
                *self.stamps[c.file],
                self.since(c),
                c.subject,
                c.scored_from_s,
                c.scored_to_s,
            )
            for c in self.source.clips
        ]
        content = {
            "location": str(self.source.location),
            "root": str(self.source.root),
            "root_from_store": os.path.relpath(self.source.root, store),
            "listed_at": self.listed_at,
            "streams": self.streams,
            "recordings": self.recordings,
            "columns": COLUMNS,
            "rows": rows,
        }
        write_json(self.path_in(store), content, indent=None)

    def path_in(self, store: Path) -> Path:
        """A source may be in one store both as clips and as recordings."""
        return store / "sources" / f"{digest_json(str(self.source.location))}{'.recordings' * self.recordings}.json"

    def is_outdated(self) -> bool:
        """Whether its manifest has been saved since, or a file has come to or gone from one of its folders."""
        location = self.source.location
        with suppress(OSError):  # training needs no access to the source
            if file := manifest_in(location) if location.is_dir() else location:
                return file.stat().st_mtime > self.listed_at
            names = {"", *(clip.file.rpartition("/")[0] for clip in self.source.clips)}
            folders = (self.source.root / name for name in names)
            return any(not folder.exists() or folder.stat().st_mtime > self.listed_at for folder in folders)
        return False

    def is_moved_copy_of(self, old: "Listing", fingerprints: Mapping[str, str]) -> bool:
        """Whether `old` has gone from its place and most of its files are here, by content or by name and size."""
        if old.source.location.exists():
            return False
        contents = {fingerprints.get(stamp.token) for stamp in self.stamps.values()} - {None}
        names = {(file.rpartition("/")[2], stamp.size) for file, stamp in self.stamps.items()}
        found = sum(
            fingerprints.get(stamp.token) in contents or (file.rpartition("/")[2], stamp.size) in names
            for file, stamp in old.stamps.items()
        )
        return 2 * found >= len(old.stamps)


def read_listings(store: Path) -> list[Listing]:
    """Oldest first."""
    listings = []
    for path in (store / "sources").glob("[!.]*.json"):
        try:
            content = read_json(path)
        except FileNotFoundError:  # another job has just replaced it
            continue
        clips, stamps, since = [], {}, {}
        for file, start_s, end_s, labels, group, split, fold, token, size, changed_at, *format_2 in content["rows"]:
            clips.append(Clip(file, Segment(start_s, end_s), tuple(labels), group, split, fold, *format_2))
            stamps[file] = Stamp(token, size)
            since[clips[-1].id] = changed_at
        root = Path(content["root"])
        with suppress(PermissionError):  # a colleague's media
            if not root.exists() and (beside := store / content["root_from_store"]).exists():  # they moved together
                root = beside.resolve()
        source = Source(Path(content["location"]), root, clips)
        listings.append(
            Listing(source, stamps, content["streams"], content["listed_at"], since, content.get("recordings", False))
        )
    return sorted(listings, key=lambda listing: listing.listed_at)
