"""Finding the stored clip that a row of a table means."""

import os
from collections.abc import Sequence
from functools import cached_property

from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.clip import StoredClip


class ClipLookup:
    def __init__(self, clips: Sequence[StoredClip]) -> None:
        self.clips = clips
        self._by_place = {(os.fspath(clip.path), clip.clip.segment): at for at, clip in enumerate(clips)}

    def find(self, path: str, segment: Segment) -> int | None:
        """The position of the clip at this absolute path, or else of the one whose path ends like it."""
        if (position := self._by_place.get((path, segment))) is not None:
            return position
        return next((at for at in self._by_name.find(path) if self.clips[at].clip.segment == segment), None)

    @cached_property
    def _by_name(self) -> NameIndex:
        return NameIndex([clip.clip.file for clip in self.clips])
