"""A row of a source table, joined to the content of its file."""

import re
from collections.abc import Collection, Container
from dataclasses import dataclass, replace
from pathlib import Path

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.store.listings import Listing
from msf.pipeline.system.files import PathLike


@dataclass(frozen=True, slots=True)
class StoredClip:
    id: str  # unique in the store
    clip: Clip
    listing: Listing
    fingerprint: str | None  # None until a job has read the file

    @property
    def key(self) -> str | None:
        """The key of its features in the shards."""
        return self.fingerprint and self.fingerprint + self.clip.segment.key

    @property
    def attempt(self) -> str:
        """The key of its entry in `Store.failures`."""
        return self.listing.stamps[self.clip.file].token + self.clip.segment.key

    @property
    def content(self) -> str:
        """What tells that two rows are about the same clip."""
        return self.key or self.attempt

    @property
    def path(self) -> Path:
        return self.listing.source.root / self.clip.file

    def with_id_outside(self, taken: Container[str]) -> StoredClip:
        """If its id is taken, the name of its source's folder goes before it."""
        name = self.id
        while name in taken:
            name = f"{self.listing.source.root.name or 'other'}/{name}"
        return self if name == self.id else replace(self, id=name)

    def requested_streams(self, streams: Collection[str] | None) -> list[str]:
        """The streams that its source was extracted with, limited to `streams` if given."""
        return [name for name in self.listing.streams if streams is None or name in streams]

    def path_under(self, root: PathLike | None) -> Path:
        """Where it is if the media have moved to `root`."""
        return self.path if root is None else Path(root, self.clip.file)


def fingerprint_in(key: str) -> str:
    """The fingerprint of the file whose features have this key."""
    return re.split("[@#]", key, maxsplit=1)[0]
