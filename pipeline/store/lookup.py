"""Finding the stored clips that the rows of a table mean, also if the media have moved or been renamed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from msf.pipeline.datasets.clips import Source
from msf.pipeline.datasets.manifest import read_manifest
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
        self._files = {path: clips[at] for (path, _), at in self._by_place.items()}

    def read(self, manifest: PathLike) -> Source:
        """Its paths may be the store's ids, and its files need not be there."""
        return read_manifest(manifest, must_exist=False, paths_by_id=self.paths_by_id)

    @cached_property
    def paths_by_id(self) -> dict[str, str]:
        """Former names are among the ids, unless another clip has such an id now."""
        current = {clip.id.removesuffix(clip.clip.segment.suffix): path for path, clip in self._files.items()}
        return dict(self._former_names) | current

    def find_all(self, rows: Iterable[Place], folder: PathLike) -> dict[Place, int]:
        """The position of each row's clip, if the store has it. `folder` is where the table's relative paths start."""
        places, claims = dict.fromkeys(rows), defaultdict[str, list[str]](list)
        has_true_paths = any(path in self._files for path, _ in places)
        for path in dict.fromkeys(path for path, _ in places):
            stored = path if path in self._files else self._most_like(path)
            if stored and not (has_true_paths and self._is_namesake(path, stored)):
                claims[stored].append(path)
        prefix = os.path.abspath(folder).rstrip("/") + "/"  # noqa: PTH100 (links must keep their names)
        meant = {path: stored for stored, paths in claims.items() for path in _names_of(stored, paths, prefix)}
        found = {(path, segment): self._by_place.get((meant.get(path, ""), segment)) for path, segment in places}
        return {place: position for place, position in found.items() if position is not None}

    def _most_like(self, path: str) -> str | None:
        """The stored file whose path ends most like this one, or else once did."""
        for paths, index in self._by_name:
            if found := index.find(path):
                return max((paths[at] for at in found), key=lambda file: _agreement(path, file))
        return None

    def _is_namesake(self, path: str, stored: str) -> bool:
        """Whether another file than the stored one, or a copy of it, is at `path`."""
        clip = self._files[stored]
        is_elsewhere = path != stored and os.path.isfile(path)  # noqa: PTH113 (no error for a closed folder)
        return is_elsewhere and Path(path).stat().st_size != clip.listing.stamps[clip.clip.file].size

    @cached_property
    def _former_names(self) -> list[tuple[str, str]]:
        """Each with the file's present path."""
        files = self._files.items()
        return [(name, path) for path, clip in files for name in clip.listing.former_names.get(clip.clip.file, ())]

    @cached_property
    def _by_name(self) -> list[tuple[list[str], NameIndex]]:
        """The stored paths with an index of their names in their sources: the present names, and the former."""
        paths, former = list(self._files), self._former_names
        return [
            (paths, NameIndex([clip.clip.file for clip in self._files.values()], paths)),
            ([path for _, path in former], NameIndex([name for name, _ in former])),
        ]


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
