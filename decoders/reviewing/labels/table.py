"""A manifest as rows that can be changed. What is not changed is written back exactly as it was."""

import csv
import io
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, ReadOptions
from msf.pipeline.datasets.events import widen_points
from msf.pipeline.datasets.finder import MediaFinder, absolute
from msf.pipeline.datasets.formats import recognise
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.manifest import clips_in
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.datasets.times import SECONDS_IN
from msf.pipeline.store.clip import StoredClip
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import atomic
from msf.pipeline.system.spreadsheets import escape_cell

ELSEWHERE = "Give --labels the name of a new .csv file, and pass this one as --manifest to start from it."


@dataclass(eq=False, slots=True)
class Row:
    cells: list[str]
    text: str  # as in the file, with the end of its line


class EditableTable:
    """Columns go by their usual names, such as `start_s`, whatever the file calls them and whatever their unit."""

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        notes: Notes,
        *,
        new_header: str = "",
        paths_by_id: Mapping[str, str] | None = None,
    ) -> None:
        """With `new_header`, it starts empty, and the file is not read."""
        self.path, self._folder = path, absolute(path.parent)
        self.clips: list[tuple[Row, Clip]] = []  # as they were read, with absolute paths
        self._delimiter, self._line_end, self._decimal_mark = ",", "\n", "."
        self._columns: dict[str, tuple[int, float]] = {}  # by role: the position, and the seconds in a unit of time
        if new_header:
            self._header = Row(new_header.split(","), new_header + "\n")
            self.rows = {self._header: None}  # an ordered set
            self._columns = {name.removesuffix("_s"): (at, 1) for at, name in enumerate(self._header.cells)}
        else:
            self._read(
                LabelFile(
                    path, options, MediaFinder(path.parent), notes, must_exist=False, paths_by_id=paths_by_id or {}
                )
            )

    def _read(self, file: LabelFile) -> None:
        kind = recognise(file)
        if kind is None or kind.name != "table":
            raise MsfError(f'{self.path} is no table with a header and a "path" column. {ELSEWHERE}')
        (sheet,) = file.sheets
        columns = file.columns_of(sheet)
        if "path" not in columns or "time" in columns or columns.classes or {*columns.units.values()} - {*SECONDS_IN}:
            raise MsfError(
                f"{self.path} can be edited only if it has a path column, labels in one column, and any times as a "
                f"start and an end that are not frames or samples. {ELSEWHERE}"
            )
        if not all(columns.cell(row, "path") for _, row in sheet.rows):  # an edit could give them to another file
            number = next(number for number, row in sheet.rows if not columns.cell(row, "path"))
            raise MsfError(f"{self.path}, {sheet.place(number)}: the path is empty. Fill it in. {ELSEWHERE}")
        file.problems.clear()  # reading the clips finds them again
        clips_in(file, kind)
        self._delimiter = sheet.delimiter
        rows = list(self._split(self.path.read_bytes().decode()))
        self.rows, self._header = dict.fromkeys(rows), rows[len(sheet.above)]
        self._line_end = "\r\n" if self._header.text.endswith("\r\n") else "\n"
        for role, column in columns.by_role.items():
            self._columns[role] = (sheet.columns.index(column), SECONDS_IN[columns.units.get(role, "s")])
        times = (cell for role in columns.units for cell in columns.values(columns.by_role[role]))
        if self._delimiter != "," and any("," in cell for cell in times):
            self._decimal_mark = ","
        by_place = {sheet.place(number): row for number, row in enumerate(rows, 1)}
        clips = widen_points([clip for _, clip in file.rows], Notes())
        self.clips = [(by_place[place], clip) for (place, _), clip in zip(file.rows, clips, strict=True)]

    def _split(self, text: str) -> Iterator[Row]:
        lines, taken = list(io.StringIO(text, newline="")), 0
        reader = csv.reader((line.lstrip("\ufeff") for line in lines), delimiter=self._delimiter, skipinitialspace=True)
        for cells in reader:
            yield Row(cells, "".join(lines[taken : reader.line_num]))
            taken = reader.line_num

    def __contains__(self, name: str) -> bool:
        return name.removesuffix("_s") in self._columns

    def append(self, cells: Mapping[str, object], *, like: Row | None = None) -> Row:
        last = next(reversed(self.rows))
        if not last.text.endswith(("\n", "\r")):
            last.text += self._line_end
        row = Row(list(like.cells) if like else [], "")
        self.rows[row] = None
        self.set(row, cells)
        return row

    def cells_for(self, clip: StoredClip, path: str | None = None) -> dict[str, object]:
        """The cells that name a clip, by `path` or else by its own. The path is relative if it lies below the table."""
        return {
            "path": os.fspath(path or clip.path).removeprefix(self._folder.rstrip("/") + "/"),
            **clip.clip.segment.columns(),
        }

    def set(self, row: Row, cells: Mapping[str, object]) -> None:
        """A column that is missing is added, unless the value is None."""
        values = {name.removesuffix("_s"): value for name, value in cells.items()}
        if "duration" in self._columns and isinstance(end_s := values.pop("end", None), float | int):
            start_s = values.get("start")
            values["duration"] = end_s - (start_s if isinstance(start_s, float | int) else 0)
        for name in cells:
            if values.get(name.removesuffix("_s")) is not None and name not in self:
                self._add_column(name)
        row.cells += [""] * (len(self._header.cells) - len(row.cells))
        for role in values.keys() & self._columns.keys():
            position, unit_s = self._columns[role]
            row.cells[position] = self._cell(values[role], unit_s)
        self._rewrite(row)

    def _cell(self, value: object, unit_s: float) -> str:
        if isinstance(value, float | int):
            return f"{value / unit_s:.9f}".rstrip("0").rstrip(".").replace(".", self._decimal_mark)
        return "" if value is None else str(escape_cell(value))

    def _add_column(self, name: str) -> None:
        width = len(self._header.cells)
        self._columns[name.removesuffix("_s")] = (width, 1)
        header = [cell.strip() for cell in self._header.cells]
        rows = list(self.rows)
        for row in rows[rows.index(self._header) :]:
            if any(row.cells):  # where files were joined, the header comes again
                added = name if [cell.strip() for cell in row.cells] == header else ""
                row.cells = [*(row.cells + [""] * width)[:width], added]
                self._rewrite(row)

    def _rewrite(self, row: Row) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter, lineterminator=self._line_end).writerow(row.cells)
        row.text = "\ufeff" * row.text.startswith("\ufeff") + text.getvalue()

    def check_writable(self) -> None:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise MsfError(f"cannot write {self.path}: the file is read-only. Make it writable, or label a copy.")

    def save(self) -> os.stat_result:
        """Returns the status of what it wrote. A link stays a link, and the file keeps its permissions."""
        target = self.path.resolve()
        self.check_writable()
        try:
            content = "".join([row.text for row in self.rows]).encode()
        except UnicodeEncodeError as error:
            name = error.object[: error.end].rpartition("\n")[2]
            raise UsageError(f"a manifest holds only UTF-8 text; rename the file {name}...") from error
        with atomic(target) as draft:
            draft.write_bytes(content)
            with suppress(OSError):  # the file may be new, or its file system may have no permissions
                shutil.copymode(target, draft)
            status = draft.stat()
        folder = os.open(target.parent, os.O_RDONLY)
        with suppress(OSError):  # some network file systems cannot sync a folder
            os.fsync(folder)  # or a power cut could bring the old file back
        os.close(folder)
        return status
