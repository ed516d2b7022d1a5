"""Reading CSV and workbooks, and writing CSV, the way spreadsheets do, with users' text kept as text."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path

from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.files import write_text

DELIMITERS = ",;\t|"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
HEADER_WITHIN_ROWS = 50
FORMULA = re.compile(r"'*[=+\-@\t\r]")  # what a spreadsheet would evaluate, or what looks already escaped


@dataclass(frozen=True)
class Sheet:
    """The rows below a header, each as a dict by column name."""

    columns: list[str]  # as `column_name` spells them, or their aliases
    rows: list[tuple[int, dict[str, str]]]  # each with its number, as a spreadsheet shows it
    delimiter: str  # empty in a workbook
    problems: list[str]
    headers: list[str]  # the columns as they were typed
    above: list[list[str]]  # the rows above the header
    name: str = ""  # of a workbook's sheet, if it has several

    def place(self, number: int) -> str:
        return f'sheet "{self.name}", row {number}' if self.name else f"row {number}"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MsfError(f'{path} is not UTF-8 text (byte {error.start}); save it as "CSV UTF-8".') from error


def read_table(path: Path, *, key_columns: Collection[str], aliases: Mapping[str, str]) -> Sheet:
    """The rows below the header that names one of `key_columns`; in a workbook, of the first sheet that has one."""
    for sheet in read_sheets(path, lambda names: any(name in key_columns for name in names), aliases):
        if any(name in key_columns for name in sheet.columns):
            return sheet
    raise MsfError(f'{path} has no header row with a "{next(iter(key_columns))}" column.')


def read_sheets(path: Path, score: Callable[[list[str]], int], aliases: Mapping[str, str]) -> list[Sheet]:
    """The one sheet of a text file, or the visible sheets of a workbook, unless they are empty.

    The header is the row, under whichever separator, whose names `score` highest; then the widest; then the first.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        grids = _workbook_grids(path)
        headers = {name: _best_header(grid, score, aliases) for name, grid in grids.items()}
        return [
            _sheet(grids[name], -header[-1], "", aliases, name if len(grids) > 1 else "")
            for name, header in headers.items()
            if header
        ]
    text = read_text(path)
    candidates = {}
    for delimiter in DELIMITERS:
        with suppress(MsfError):
            if header := _best_header(_text_grid(path, text, delimiter), score, aliases):
                candidates[delimiter] = header
    if not candidates:
        return []
    delimiter = max(candidates, key=candidates.__getitem__)
    return [_sheet(_text_grid(path, text, delimiter), -candidates[delimiter][-1], delimiter, aliases, "")]


def column_name(header: str) -> str:
    """ "Start (s)" is start_s."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def number_in(cell: str) -> float:
    """The cell's number, written with a decimal point or comma; NaN if it has none."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(escape_cell, columns))
    writer.writerows([escape_cell(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def _text_grid(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise MsfError(f"{path}, line {reader.line_num}: {first_line(error)}.") from error


def _workbook_grids(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = [
                workbook.get_sheet_by_name(sheet.name, load_merged_cells=path.suffix.lower() != ".ods")
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
    except (CalamineError, OSError) as error:
        raise MsfError(f"{path} cannot be read as a workbook: {first_line(error)}.") from error
    grids = {}
    for sheet in (sheet for sheet in sheets if sheet.height):
        grids[sheet.name] = grid = [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # a cell over several rows is in each
            for row in grid[top + 1 : bottom + 1]:
                row[left : left + 1] = grid[top][left : left + 1]
    return grids


def cell_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _best_header(
    grid: Iterable[list[str]], score: Callable[[list[str]], int], aliases: Mapping[str, str]
) -> tuple[int, int, int] | None:
    """(score, width, minus its row number), so that the greatest is the best."""
    ranks = []
    for number, cells in enumerate(islice(grid, HEADER_WITHIN_ROWS), 1):
        names = _column_names(cells, aliases)
        if width := sum(bool(name) and math.isnan(number_in(cell)) for name, cell in zip(names, cells, strict=True)):
            ranks.append((score(names), width, -number))
    return max(ranks, default=None)


def _sheet(grid: Iterable[list[str]], header_row: int, delimiter: str, aliases: Mapping[str, str], name: str) -> Sheet:
    rows = ([_unescape(cell.strip()) for cell in cells] for cells in grid)
    *above, headers = islice(rows, header_row)
    columns = _column_names(headers, aliases)
    if columns.count("") > 1:  # they must not overwrite each other, and the first may be an index
        columns = [column or f"_{at + 1}" * (at > 0) for at, column in enumerate(columns)]
    sheet = Sheet(columns, [], delimiter, [], headers, above, name)
    for number, cells in enumerate(rows, header_row + 1):
        if not any(cells) or (column_name(cells[0]) == column_name(headers[0]) and _same_names(cells, headers)):
            continue
        if any(cells[len(columns) :]):
            sheet.problems.append(f'row {number}: more cells than columns; quote any text that holds "{delimiter}"')
        elif delimiter and any("\n" in cell and delimiter in cell.partition("\n")[2] for cell in cells):
            sheet.problems.append(f"row {number}: a quote is opened and never closed")
        else:
            sheet.rows.append((number, dict(zip(columns, cells, strict=False))))
    return sheet


def _same_names(cells: list[str], headers: list[str]) -> bool:
    """A header comes again where files were joined."""
    return list(map(column_name, cells)) == list(map(column_name, headers))


def _column_names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = list(map(column_name, cells))
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def escape_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
