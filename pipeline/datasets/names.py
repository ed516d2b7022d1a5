"""Finding a clip by a name that may lack its folders or its suffix."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msf.pipeline.datasets.clips import KINETICS_NAME
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.media.kinds import without_suffix
from msf.pipeline.system.errors import MsfError


class NameIndex:
    """Finds clips by the end of their path, whatever the letter case and the extension."""

    def __init__(self, files: Sequence[str]) -> None:
        self.by_name: defaultdict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        for position, file in enumerate(files):
            parts = self._parts(file)
            self.by_name[parts[-1]].append((position, parts))
            if match := re.fullmatch(KINETICS_NAME, parts[-1]):  # Kinetics lists only the YouTube id
                self.by_name[match[1]].append((position, [*parts[:-1], match[1]]))

    def find(self, name: str) -> list[int]:
        """The clips of the one file that `name` means."""
        wanted = self._parts(name)
        candidates = self.by_name.get(wanted[-1], [])
        found = [(at, parts) for at, parts in candidates if parts == wanted] or [
            (at, parts) for at, parts in candidates if all(map(str.__eq__, reversed(parts), reversed(wanted)))
        ]
        if len(files := sorted({"/".join(parts) for _, parts in found})) > 1:
            raise MsfError(f'"{name}" could be {files[0]} or {files[1]}; give its folder too.')
        return [position for position, _ in found]

    @staticmethod
    def _parts(name: str) -> list[str]:
        return [part for part in plain_spelling(without_suffix(name)).replace("\\", "/").split("/") if part != "."] or [
            ""
        ]
