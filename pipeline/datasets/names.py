"""Finding a clip by a name that may lack its folders or its suffix."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from msf.pipeline.datasets.clips import KINETICS_NAME
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import without_suffix


class NameIndex:
    """Finds clips by the end of their path, whatever the letter case and the extension."""

    def __init__(self, files: Sequence[str], paths: Sequence[PathLike] = ()) -> None:
        """`paths` are the same files in full. They tell apart those that have one name in different sources."""
        self.paths = paths
        self.by_name: defaultdict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        for position, file in enumerate(files):
            parts = path_parts(file)
            self.by_name[parts[-1]].append((position, parts))
            if match := re.fullmatch(KINETICS_NAME, parts[-1]):  # Kinetics lists only the YouTube id
                self.by_name[match[1]].append((position, [*parts[:-1], match[1]]))

    def find(self, name: str) -> list[int]:
        """The clips of the one file that `name` means."""
        wanted = path_parts(name)
        candidates = self.by_name.get(wanted[-1], [])
        found = [(at, parts) for at, parts in candidates if parts == wanted] or [
            (at, parts) for at, parts in candidates if shared_ending(parts, wanted) == min(len(parts), len(wanted))
        ]
        if self.paths and len(found) > 1:
            found = [(at, path_parts(os.fspath(self.paths[at]))[: -len(parts)] + parts) for at, parts in found]
            most = max(shared_ending(parts, wanted) for _, parts in found)
            found = [(at, parts) for at, parts in found if shared_ending(parts, wanted) == most]
        if len(files := sorted({"/".join(parts) for _, parts in found})) > 1:
            raise MsfError(f'"{name}" could be {files[0]} or {files[1]}; give its folder too.')
        return [position for position, _ in found]


def shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    """How many last parts two paths have in common."""
    return [*map(str.__eq__, reversed(first), reversed(second), strict=False), False].index(False)


def path_parts(name: str) -> list[str]:
    """Its folders and its file name, in plain spelling and without the suffix."""
    parts = plain_spelling(without_suffix(name)).replace("\\", "/").split("/")
    return [part for part in parts if part != "."] or [""]
