"""Finding the media that a table or an annotation file names, also if they were named on another computer."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from msf.pipeline.datasets.folders import walk
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.datasets.names import shared_ending
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.kinds import DIGITS, kind_of, without_suffix

NAME_SEPARATORS = "._- "


class MediaFinder:
    """Searches a folder, all below it, and the files `elsewhere`. Paths come back absolute; links keep their names."""

    def __init__(self, folder: Path, elsewhere: Collection[str] = ()) -> None:
        self.folder, self.elsewhere = folder, elsewhere

    def by_name(self, name: str, *, moved: bool = True) -> str | None:
        """The file with this name, in any letter case and, failing that, with any suffix or none.

        Of several, the one whose folders agree best. Unless it may have `moved`, all the folders named must agree.
        """
        *folders, file_name = plain_spelling(name).replace("\\", "/").split("/")
        ranked = defaultdict(list)
        for path in self._by_stem.get(without_suffix(file_name), ()):
            *found_folders, found_name = plain_spelling(path).split("/")
            agreeing = shared_ending(folders, found_folders)
            if agreeing == len(folders) or (moved and not self._is_next_door(folders, file_name, found_folders)):
                ranked[agreeing, found_name == file_name, _preference(path)].append(path)
        return _only(ranked[max(ranked)], name) if ranked else None

    def named_like(self, annotations: Path) -> str | None:
        """The recording whose name the annotation file's name begins with: yard.wav for yard.Table.1.selections.txt.

        The longest such name counts; of files that share it, the one nearest to the annotation file.
        """
        name = plain_spelling(annotations.name)
        for end in reversed([at for at, letter in enumerate(name) if letter in NAME_SEPARATORS]):
            if found := self.by_name(f"{annotations.parent}/{name[:end]}"):
                return None if name[end + 1 : end + 2].isdigit() else found  # yard_2.txt is about another recording
        return None

    def only_recording(self) -> str | None:
        recordings = [path for paths in self._by_stem.values() for path in paths if _preference(path)]
        return recordings[0] if len(recordings) == 1 else None

    def _is_next_door(self, named: list[str], file_name: str, found: list[str]) -> bool:
        """Whether the folders `found` only lie beside those `named`. Cameras repeat their file names.

        They do if they differ in a number, as mouse1 and mouse2 do, or if the named ones are here with such files.
        """
        depth = shared_ending(named, found) + 1
        above = found[:-depth]
        if not "/".join([*above, ""]).startswith(plain_spelling(absolute(self.folder)).rstrip("/") + "/"):
            return False  # the searched folder itself may have any name
        is_series = DIGITS.sub("#", named[-depth]) == DIGITS.sub("#", found[-depth])
        return is_series or _pattern("/".join([*above, *named[-depth:], file_name])) in self._patterns

    @cached_property
    def _patterns(self) -> set[str]:
        return {_pattern(plain_spelling(path)) for paths in self._by_stem.values() for path in paths}

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        below = (
            absolute(self.folder, *parts, name)
            for parts, names in walk(self.folder, skip_unreadable=True)
            for name in filter(kind_of, names)
        )
        for path in dict.fromkeys((*below, *self.elsewhere)):
            by_stem[plain_spelling(without_suffix(path.rpartition("/")[2]))].append(path)
        return by_stem


def absolute(*parts: str | Path) -> str:
    return os.path.abspath(os.path.join(*parts))  # noqa: PTH100, PTH118 (links must keep their names)


def existing_path(folder: Path, name: str) -> str | None:
    """macOS and Windows spell accents, and separators, in their own ways."""
    if os.path.lexists(path := absolute(folder, name)):
        return path
    paths = (absolute(folder, unicodedata.normalize(form, name.replace("\\", "/"))) for form in ("NFC", "NFD"))
    return next(filter(os.path.lexists, paths), None)


def _pattern(path: str) -> str:
    """Such as "folder/*.mp4"."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/*{name[len(without_suffix(name)) :]}"


def _preference(path: str) -> int:
    """A video goes before its sound track, and both before a thumbnail."""
    return {"video": 2, "sound": 1}.get(kind_of(path) or "", 0)


def _only(paths: list[str], name: str) -> str:
    if len(paths) > 1:
        raise MsfError(f'"{name}" could be {paths[0]} or {paths[1]}; give its folder too, or pass --root.')
    return paths[0]
