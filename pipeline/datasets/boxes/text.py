"""Text with a row a box: MOTChallenge's frame, id, x, y, w, h, score, class, visibility, or any table with a header."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mode

import numpy as np

from msf.pipeline.datasets.boxes.conventions import MAX_SHARE, BoxFile, Conventions
from msf.pipeline.datasets.times import BLANKS
from msf.pipeline.media.boxes import COLUMNS, Boxes, Floats
from msf.pipeline.system.errors import MsfError, first_line, preview
from msf.pipeline.system.files import write_text
from msf.pipeline.system.log import log
from msf.pipeline.system.spreadsheets import number_in, read_text

# Column names, without case, punctuation, a leading "bb", "bbox" or "box", or a trailing unit.
ROLES = {
    "frame": r"frames?(id|no|nr|num|number|count)?|n(um)?frame|image(id|no|num|number)",
    "frame index": r"(frame|image)(index|idx)",
    "id": r"((track|tracker|tracking|object|obj|target|instance)?id)|track|identity",
    "left": r"left|xmin|minx|x1|xtl|xleft|topleftx",
    "top": r"top|ymin|miny|y1|ytl|ytop|toplefty",
    "right": r"right|xmax|maxx|x2|xbr|xright|bottomrightx",
    "bottom": r"bottom|ymax|maxy|y2|ybr|ybottom|bottomrighty",
    "centre x": r"cx|xc|xcent(er|re)|cent(er|re)x",
    "centre y": r"cy|yc|ycent(er|re)|cent(er|re)y",
    "x": r"x",
    "y": r"y",
    "w": r"w|width",
    "h": r"h|height",
    "score": r"(det|detection)?(scores?|conf|confidence)|confidencescore|prob|probability|notignored",
    "class": r"(class|cls|category|label)(id|idx|index)|class|cls|category",
    "class name": r"(class|category|label)name|name|label|species",
    "visibility": r"visibility|vis",
    "video": r"(video|sequence|seq|camera)(id|name|file|path)?",
}
# In this order, since x and y are the 3D place in MOTChallenge's header, which also has bb_left.
BOX_COLUMNS = {
    ("left", "top", "w", "h"): "xywh",
    ("left", "top", "right", "bottom"): "xyxy",
    ("centre x", "centre y", "w", "h"): "cxcywh",
    ("x", "y", "right", "bottom"): "xyxy",
    ("x", "y", "w", "h"): None,
}
NO_CLASS, SAMPLED_LINES = -1, 200
NO_IDS = (*BLANKS, "-1")
COMMENT = re.compile(r"#(?![A-Z/0]{3,}[!?]?$)")  # but not a spreadsheet's error, such as #N/A

Line = tuple[str, list[str]]  # where it is, and its cells


def read_boxes(path: Path, *, frames: int | None = None, is_truth: bool = False) -> Boxes:
    """One file on its own. `frames` is the length of the sequence, if it is known. Only ground truth keeps its ids."""
    stated = Conventions("--truth-as" if is_truth else "--detections-as")
    return read_box_text(path, is_truth=is_truth).boxes(stated, frames, None)


def write_boxes(path: Path, boxes: Boxes, *, with_classes: bool = False) -> None:
    row = "{:.0f},{:.0f},{:.2f},{:.2f},{:.2f},{:.2f},{:.4g}," + ("{:.0f}" if with_classes else "-1") + ",-1,-1\n"
    write_text(path, "".join(row.format(*values) for values in boxes.rows.tolist()))


def read_box_text(path: Path, *, is_truth: bool) -> BoxFile:
    lines = lines_of(path)
    # What stands above the header, or without one above the first row of numbers, is a title.
    start = next((at for at, (_, cells) in enumerate(lines) if _is_data(cells)), len(lines))
    headers = [at for at, (_, cells) in enumerate(lines[:start]) if len(set(map(_role, cells)) - {None}) >= 3]
    if lines and not headers and start == len(lines):
        raise MsfError(f"{path} has no rows of numbers; it needs frame, id, x, y, w, h, score.")
    header, start = (lines[headers[-1]][1], headers[-1] + 1) if headers else (None, start)
    rows = [(place, cells) for place, cells in lines[start:] if cells != header and not COMMENT.match(cells[0])]
    return _by_header(path, header, rows, is_truth=is_truth) if header else _by_position(path, rows, is_truth=is_truth)


def lines_of(path: Path) -> list[Line]:
    """The rows that hold anything. Commas, semicolons, tabs, bars or spaces separate."""
    lines, texts = [], read_text(path).splitlines()
    usual = mode([_separator(line) for line in texts[:SAMPLED_LINES] if line.strip()] or ",")
    for number, line in enumerate(texts, 1):
        separator = usual if line.count(usual) >= 3 and usual != " " else _separator(line)
        try:
            (cells,) = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            raise MsfError(f"{path}, row {number}: {first_line(error)}.") from error
        cells = [" ".join(cell.split()).removeprefix("'") for cell in cells]  # a ' keeps "-4" from being a formula
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            lines.append((f"row {number}", cells))
    return lines


def box_file(
    path: Path, lines: Iterable[Line], problems: list[str], titles: Sequence[str] = COLUMNS, *, is_truth: bool
) -> BoxFile:
    """From cells in the order of `COLUMNS`. An id or a class may be a name, which gets a number."""
    listed = list(lines)
    ids, id_names = _numbered([cells[1] if is_truth and cells[1].lower() not in NO_IDS else "" for _, cells in listed])
    classes, names = _numbered([cells[7] for _, cells in listed])
    rows, places = [], []
    for (place, cells), identity, kind in zip(listed, ids, classes, strict=True):
        row = [*map(number_in, cells)]
        row[1], row[7] = identity, kind if names else 1
        if not all(map(math.isfinite, row)):
            at = [*map(math.isfinite, row)].index(False)
            problems.append(f'{place}: {titles[at]} is "{cells[at]}", not a finite number')
        else:
            rows.append(row)
            places.append(place)
    values = np.array(rows).reshape(-1, len(COLUMNS))
    values[(values[:, 8] < 0) | (not is_truth), 8] = 1  # -1 means that the visibility is unknown
    return BoxFile(path, values, places, problems, classes=names, ids=id_names, has_ids=is_truth)


def _by_position(path: Path, lines: Sequence[Line], *, is_truth: bool) -> BoxFile:
    expected = "where frame, id, x, y, w, h, score and at most three more are expected"
    problems = [f"{place}: {len(cells)} columns, {expected}" for place, cells in lines if not 6 <= len(cells) <= 10]
    lines = [line for line in lines if 6 <= len(line[1]) <= 10]
    values = np.array([[*map(number_in, cells), *[-1] * (10 - len(cells))] for _, cells in lines]).reshape(-1, 10)
    if lines and not is_truth and values[:, 5].max() <= 1 and values[:, 4].min() > MAX_SHARE:  # no box is so flat
        log.info(f"{path} has scores in its sixth column, so it is read as frame, box, score and class, without ids.")
        lines = [(place, [cells[0], "-1", *cells[1:9]]) for place, cells in lines]
        values = np.insert(values, 1, -1, axis=1)[:, :10]
    has_classes = _are_classes(values[:, 7:])

    def ordered(cells: list[str]) -> list[str]:
        score, kind, visibility = [*cells[6:9], *["1", "", "1"][len(cells) - 6 :]]
        return [*cells[:6], score, kind if has_classes else "", visibility if has_classes and len(cells) == 9 else "1"]

    return box_file(path, ((place, ordered(cells)) for place, cells in lines), problems, is_truth=is_truth)


def _are_classes(last_columns: Floats) -> bool:
    """The eighth column is a class, or with the two after it a place in 3D. VisDrone has two small grades after it."""
    eighth, tenth = last_columns[:, 0], last_columns[:, 2]
    if np.isnan(eighth).all():  # names
        return True
    is_place = not np.isin(last_columns[tenth != -1, 1:], (-1, 0, 1, 2)).all() or len(np.unique(last_columns)) == 1
    return not is_place and bool(((eighth % 1 == 0) & (eighth >= NO_CLASS)).all())


def _by_header(path: Path, header: list[str], lines: Sequence[Line], *, is_truth: bool) -> BoxFile:
    header = header[1:] if header[0] == "#" and lines and len(lines[0][1]) < len(header) else header
    roles = [_role(name) for name in header]
    column = {role: at for at, role in reversed(list(enumerate(roles))) if role}
    listed = preview(filter(None, header), limit=20)
    sides = next((names for names in BOX_COLUMNS if set(names) <= column.keys()), None)
    frame = next((role for role in ("frame", "frame index") if role in column), None)
    if not sides:
        raise MsfError(f"{path} has no box among its columns ({listed}); it needs x, y, w, h or x1, y1, x2, y2.")
    if not frame or (is_truth and "id" not in column):
        raise MsfError(f'{path} has no column "{"id" if frame else "frame"}", only {listed}.')
    problems = [
        f"{place}: more cells than the header has columns" for place, cells in lines if len(cells) > len(header)
    ]

    def cells_of(role: str, absent: str = "") -> list[str]:
        at = column.get(role)
        return [absent if at is None else cells[at] if at < len(cells) else "" for _, cells in lines]

    if len(videos := dict.fromkeys(cells_of("video"))) > 1:
        raise MsfError(f"{path} has the boxes of several videos ({preview(videos)}); give each a file.")
    kind = "class" if any(cells_of("class")) else "class name"
    score = "score" if any(cells_of("score")) else ""  # supervision leaves it empty for a detector without scores
    used = [frame, "id", *sides, score, kind, "visibility"]
    if twice := [name for name, role in zip(header, roles, strict=True) if role in used and roles.count(role) > 1]:
        raise MsfError(f"{path}: the columns {preview(twice)} could mean the same; rename or remove one.")
    if unused := [name for name, role in zip(header, roles, strict=True) if name and role not in (*used, "class name")]:
        log.info(f"{path}: not using {preview(unused, limit=10)}.")
    rows = zip(*(cells_of(role, "" if role == kind else "1") for role in used), strict=True)
    titles = [header[column[role]] if role in column else role for role in used]
    placed = zip((place for place, _ in lines), map(list, rows), strict=True)
    found = box_file(path, placed, problems, titles, is_truth=is_truth)
    found.layout, found.first_frame = BOX_COLUMNS[sides], int(frame == "frame")
    names = dict(zip(map(number_in, cells_of("class")), cells_of("class name"), strict=True))
    found.classes = {number: name or names.get(number, "") for number, name in found.classes.items()}
    return found


def _separator(line: str) -> str:
    """Where there are commas and another mark, the commas are decimal ones."""
    has_commas = "," in line and (", " in line or not re.search(r"\d +[-\d]", line))
    return next((mark for mark in ";|\t" if line.count(mark) >= 3), "," if has_commas else " ")


def _role(name: str) -> str | None:
    plain = re.sub(r"^(bbox|box|bb)|(px|pixels)$", "", re.sub(r"[\W_]+", "", name.lower()))
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, plain)), None)


def _is_data(cells: list[str]) -> bool:
    return sum(not math.isnan(number_in(cell)) for cell in cells) >= 4 and not COMMENT.match(cells[0])


def _numbered(cells: Sequence[str]) -> tuple[list[float], dict[int, str]]:
    """Each cell's number, and each number's name. Names are numbered from 1 in their order, and an empty cell is -1."""
    numbers = {cell: number_in(cell) for cell in sorted(set(cells) - {""})}
    if all(number % 1 == 0 and abs(number) < 2**53 for number in numbers.values()):
        names = {int(number): "" for number in sorted(numbers.values()) if number != NO_CLASS}
    else:
        names = dict(enumerate(numbers, 1))
        numbers = {name: number for number, name in names.items()}
    return [numbers.get(cell, NO_CLASS) for cell in cells], names
