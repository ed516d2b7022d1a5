"""Finding the stored clips that the rows of a table mean, also if the media have moved."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msf.pipeline.datasets.names import NameIndex, path_parts, shared_ending
from msf.pipeline.media.segment import Segment
from msf.pipeline.store.clip import StoredClip
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike

Place = tuple[str, Segment]  # a file's absolute path, and a part of that file
Agreement = tuple[bool, int, bool]  # whether two paths are equal, how many last parts are, and whether the suffix is


class ClipLookup:
    """Cameras repeat their file names, so a name alone does not settle which file a row is about."""

    def __init__(self, clips: Sequence[StoredClip]) -> None:
        self.clips = clips
        self._by_place = {(os.fspath(clip.path), clip.clip.segment): at for at, clip in enumerate(clips)}
        self._files = {path: clips[at].clip.file for (path, _), at in self._by_place.items()}  # within their sources

    def find_all(self, rows: Iterable[Place], folder: PathLike) -> dict[Place, int]:
        """The position of each row's clip, if the store has it. `folder` is where the table's relative paths start."""
        places, claims = dict.fromkeys(rows), defaultdict[str, list[str]](list)
        for path in dict.fromkeys(path for path, _ in places):
            if stored := path if path in self._files else self._most_like(path):
                claims[stored].append(path)
        prefix = os.path.abspath(folder).rstrip("/") + "/"  # noqa: PTH100 (links must keep their names)
        meant = {path: stored for stored, paths in claims.items() for path in _names_of(stored, paths, prefix)}
        found = {(path, segment): self._by_place.get((meant.get(path, ""), segment)) for path, segment in places}
        return {place: position for place, position in found.items() if position is not None}

    def _most_like(self, path: str) -> str | None:
        """The stored file whose path ends most like this one."""
        paths, index = self._by_name
        return max((paths[at] for at in index.find(path)), key=lambda file: _agreement(path, file), default=None)

    @cached_property
    def _by_name(self) -> tuple[list[str], NameIndex]:
        paths = list(self._files)
        return paths, NameIndex(list(self._files.values()), paths)


def _names_of(stored: str, paths: Sequence[str], prefix: str) -> list[str]:
    """Of a table's `paths` that end like the stored file's: the closest, and those that may name the same file."""
    if len(paths) == 1:
        return list(paths)
    best = max(paths, key=lambda path: _agreement(path, stored))
    others = [path for path in paths if _are_different_files(path, best, prefix)]
    if tied := [path for path in others if _agreement(path, stored) == _agreement(best, stored)]:
        raise MsfError(f'"{best}" and "{tied[0]}" could both be {stored} of the store; give that one its full path.')
    return [path for path in paths if path not in others]


def _agreement(path: str, stored: str) -> Agreement:
    ending = shared_ending(path_parts(path), path_parts(stored))
    return path == stored, ending, path.rpartition(".")[2] == stored.rpartition(".")[2]


def _are_different_files(first: str, second: str, prefix: str) -> bool:
    """If they are not both there to compare, they are different when the table gives them different folders."""
    if os.path.exists(first) and os.path.exists(second):  # noqa: PTH110 (no error for a closed folder)
        return not os.path.samefile(first, second)  # noqa: PTH121
    ours, theirs = (path_parts(path.removeprefix(prefix)) for path in (first, second))
    return shared_ending(ours, theirs) < min(len(ours), len(theirs))
