"""The classes in the order of their keys, which stays the same from day to day. Some may have no label yet."""

from collections.abc import Iterable
from pathlib import Path

from msf.pipeline.datasets.labels import comma_lists, plain_spelling, split_label_cells
from msf.pipeline.system.errors import UsageError
from msf.pipeline.system.files import read_json, write_json

LONGEST_NAME = 100


class ClassList:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = read_json(path) if path.exists() else []

    def include(self, names: Iterable[str]) -> None:
        """Names from the labels file, whose spelling goes first."""
        spellings = {plain_spelling(name): name for name in [*self.names, *sorted(names)]}
        self._save(list(spellings.values()))

    def add(self, typed: str) -> str:
        """Returns the name as it is spelt in the list."""
        name = " ".join(typed.split())
        if known := next((known for known in self.names if plain_spelling(known) == plain_spelling(name)), None):
            return known
        if not plain_spelling(name) or len(name) > LONGEST_NAME or not name.isprintable():
            raise UsageError(f"a class needs a name of 1 to {LONGEST_NAME} printable characters.")
        if split_label_cells([name])[name] != (name,) or comma_lists([*self.names, name])[0]:
            raise UsageError(f'"{name}" would be read as a list of labels; leave out its ; | , or brackets.')
        self._save([*self.names, name])
        return name

    def remove(self, name: str) -> None:
        self._save([known for known in self.names if known != name])

    def _save(self, names: list[str]) -> None:
        if names != self.names:
            write_json(self.path, names)
            self.names = names
