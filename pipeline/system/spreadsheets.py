"""Reading and writing CSV the way spreadsheets do, with users' text kept as text."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.files import write_text

DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 50
FORMULA = re.compile(r"'*[=+\-@\t\r]")  # what a spreadsheet would evaluate, or what looks already escaped


@dataclass(frozen=True)
class Sheet:
    """The rows below a header, each as a dict by column name."""

    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # each with its number, as a spreadsheet shows it
    delimiter: str
    problems: list[str]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MsfError(f'{path} is not UTF-8 text (byte {error.start}); save it as "CSV UTF-8".') from error


def read_table(path: Path, *, key_columns: Collection[str], aliases: Mapping[str, str]) -> Sheet:
    """The rows below the first row that names one of `key_columns`, under whichever separator makes that so."""
    text = read_text(path)
    found = []
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for number, cells in zip(range(1, HEADER_WITHIN_ROWS + 1), reader, strict=False):
                columns = _column_names(cells, aliases)
                if any(name in key_columns for name in columns):
                    found.append((sum(map(bool, columns)), -number, delimiter, columns))
        except csv.Error:
            continue
    if not found:
        raise MsfError(f'{path} has no header row with a "{next(iter(key_columns))}" column.')
    _, above, delimiter, columns = max(found, key=lambda header: header[:2])
    sheet = Sheet(columns, [], delimiter, [])
    number = 0
    try:
        for number, cells in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
            cells = [_unescape(cell.strip()) for cell in cells]
            if number <= -above or not any(cells) or _column_names(cells, aliases) == columns:
                continue
            if any(cells[len(columns) :]):
                sheet.problems.append(f'row {number}: more cells than columns; quote any text that holds "{delimiter}"')
            elif any("\n" in cell and delimiter in cell.partition("\n")[2] for cell in cells):
                sheet.problems.append(f"row {number}: a quote is opened and never closed")
            else:
                sheet.rows.append((number, dict(zip(columns, cells, strict=False))))
    except csv.Error as error:
        raise MsfError(f"{path}, row {number + 1}: {first_line(error)}.") from error
    return sheet


def number_in(cell: str) -> float:
    """With a decimal point or comma; NaN if it is no number."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_escape, columns))
    writer.writerows([_escape(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def _column_names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells]
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
