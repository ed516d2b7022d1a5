"""Tables that a program holds in memory. Each is saved as a CSV for the length of a command, and read as any other."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msf.pipeline.system.argument_types import conform
from msf.pipeline.system.errors import MsfError, UsageError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.spreadsheets import cell_text, write_table

Rows = list[Mapping[Any, Any]]


@dataclass(frozen=True)
class Manifest(os.PathLike[str]):
    """A manifest with the roles of its columns, as in `Manifest("sheet.csv", {"label": "Verhalten"})`.

    It can stand wherever a manifest's path can.
    """

    path: Any  # or a DataFrame
    columns: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        conform("columns", self.columns, Mapping[str, str])
        if not is_data_frame(self.path):
            conform("a Manifest's table", self.path, PathLike, advice=" A DataFrame will do too.")

    def __fspath__(self) -> str:
        return os.path.expanduser(self.path)  # type: ignore[no-any-return]  # noqa: PTH111

    def __str__(self) -> str:
        return "a DataFrame" if is_data_frame(self.path) else os.fspath(self)


class SavedTable(Manifest):
    """The file of a table from memory. Its paths are relative to the working directory."""


def is_data_frame(value: object) -> bool:
    """Whether it is a DataFrame of pandas or Polars. Neither is imported."""
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def rows_of(value: Any) -> Rows | None:
    """The rows of a DataFrame or a list of dicts; None for anything else."""
    table = value.path if isinstance(value, Manifest) else value
    if is_data_frame(table):
        names = getattr(getattr(table, "index", None), "names", ())
        if only_in_index := [name for name in names if name and name not in table.columns]:
            table = table.reset_index(only_in_index)
        if twice := [str(name) for name, times in Counter(table.columns).items() if times > 1]:
            raise UsageError(f"the DataFrame has several columns named {preview(twice)}; keep one of each.")
        return [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy().tolist()]
    is_rows = isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table)
    return list(table) if is_rows else None


def rows_of_paths(paths: Iterable[PathLike], *, label_by_folder: bool) -> Rows:
    """Folders are classes only if there are several."""
    labels = {path: Path(path).absolute().parent.name for path in paths}
    if label_by_folder and len(set(labels.values())) > 1:
        return [{"path": path, "label": label} for path, label in labels.items()]
    return [{"path": path} for path in labels]


@contextmanager
def saved(name: str, rows: Rows, columns: Mapping[str, str]) -> Iterator[SavedTable]:
    """Errors within the block speak of the argument `name`, and count its rows from 0."""
    if not rows:
        raise UsageError(f"{name} is empty.")
    cells = [{str(column): _cell(value) for column, value in row.items()} for row in rows]
    with tempfile.TemporaryDirectory(prefix="msf-") as folder:
        path = Path(folder, "table-in-memory.csv")
        write_table(path, list(dict.fromkeys(column for row in cells for column in row)), cells)
        # Outputs spell paths as the table's own path is spelt, absolute or relative.
        spelt = str(path) if any(map(os.path.isabs, cells[0].values())) else os.path.relpath(path)
        try:
            yield SavedTable(spelt, columns)
        except MsfError as error:
            error.args = ("\n".join(_reworded(line, name, (spelt, str(path))) for line in str(error).splitlines()),)
            raise


def _cell(value: Any) -> str:
    value = os.fsdecode(value) if isinstance(value, bytes) else value  # as h5py and NumPy's files give text
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ";".join(map(_cell, value))
    is_missing = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
    return "" if is_missing else cell_text(value)


def _reworded(line: str, name: str, spellings: Iterable[str]) -> str:
    if not (spelling := max((each for each in spellings if each in line), key=len, default="")):
        return line
    line = line.replace(spelling, name).replace("the manifest, or to --root", "the working directory")
    return re.sub(r"\brow (\d+)", lambda found: f"row {int(found[1]) - 2}", line)
