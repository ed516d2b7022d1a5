"""MOTChallenge text: a row a box, as frame, id, x, y, w, h, score, and then class and visibility or a 3D place."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msf.pipeline.datasets.manifest import refuse_problems
from msf.pipeline.media.boxes import COLUMNS, Boxes
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import write_text
from msf.pipeline.system.spreadsheets import HEADER_WITHIN_ROWS, number_in, read_table, read_text

MAX_BOXES_A_FRAME = 2000
MAX_FRAMES = 10_000_000
MAX_COORDINATE_PX = 1e6
ALIASES = {
    **dict.fromkeys(("frame_id", "frame_number", "frame_no", "frames"), "frame"),
    **dict.fromkeys(("track", "track_id", "object_id"), "id"),
    **dict.fromkeys(("conf", "confidence"), "score"),
    **{"left": "x", "top": "y", "width": "w", "height": "h", "bb_width": "w", "bb_height": "h"},
}
HEADER = re.compile(r"^(?=.*[,;\t|])(.*[,;\t|])?[\s\"#]*frame(s|.id|.no|.number)?\"?\s*([,;\t|]|$)", re.IGNORECASE)


def read_boxes(path: Path, *, frames: int | None = None, is_truth: bool = False) -> Boxes:
    """Every faulty row is named. `frames` is the length of the sequence, if it is known."""
    rows, problems, listed = [], [], set()
    for number, cells in _rows(path):
        values = [number_in(cell) for cell in cells]
        if fault := _fault(cells, values, frames):
            problems.append(f"row {number}: {fault}")
        elif is_truth and (values[0], values[1]) in listed:
            problems.append(f"row {number}: id {values[1]:g} is in frame {values[0]:g} twice")
        else:
            has_class = is_truth and len(values) in (8, 9) and values[7] >= 0  # ten columns end in a 3D place
            kept = values if has_class else values[:7]
            rows.append([kept[0], kept[1] if is_truth else -1, *kept[2:], *[1.0] * (len(COLUMNS) - len(kept))])
            listed.add((values[0], values[1]))
    for frame, boxes in Counter(row[0] for row in rows).most_common(1):
        if boxes > MAX_BOXES_A_FRAME:
            problems.append(f"frame {frame:g}: {boxes:,} boxes are past the limit of {MAX_BOXES_A_FRAME:,} a frame")
    refuse_problems(path, problems)
    if rows and all(max(row[4:6]) <= 1 for row in rows):
        raise MsfError(f"{path}: no box is over one pixel wide or high. Give pixels, not shares of the picture.")
    return Boxes.of(rows)


def write_boxes(path: Path, boxes: Boxes) -> None:
    row = "{:.0f},{:.0f},{:.2f},{:.2f},{:.2f},{:.2f},{:.4g},-1,-1,-1\n"
    write_text(path, "".join(row.format(*values) for values in boxes.rows.tolist()))


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    lines = read_text(path).splitlines()
    if any(map(HEADER.search, lines[:HEADER_WITHIN_ROWS])):
        yield from _rows_by_header(path)
        return
    has_begun = False
    for number, line in enumerate(lines, 1):
        separator = next((mark for mark in ";|\t" if mark in line), "," if not re.search(r"\d +[-\d]", line) else None)
        cells = [cell.strip(' "') for cell in line.strip().rstrip(",;|\t").split(separator)]
        # What stands above the first row of numbers is a title.
        has_begun = has_begun or sum(not math.isnan(number_in(cell)) for cell in cells) >= 3
        if has_begun and any(cells) and not cells[0].startswith("#"):
            yield number, cells
    if not has_begun and any(line.strip() for line in lines):
        raise MsfError(f"{path} has no rows of numbers; it needs frame, id, x, y, w, h, score.")


def _rows_by_header(path: Path) -> Iterator[tuple[int, list[str]]]:
    table = read_table(path, key_columns=("frame",), aliases=ALIASES)
    # In MOTChallenge's own header, x and y are the 3D place.
    sides = ("bb_left", "bb_top") if "bb_left" in table.columns else ("x", "y")
    needed = ["frame", *sides, "w", "h"]
    if missing := [name for name in needed if name not in table.columns]:
        raise MsfError(f'{path} has no column "{missing[0]}"; a box is its left, top, width and height.')
    refuse_problems(path, table.problems)
    for number, row in table.rows:
        frame, *box = (row.get(name, "") for name in needed)
        yield number, [frame, row.get("id") or "-1", *box, *(row.get(name, "1") for name in COLUMNS[6:])]


def _fault(cells: list[str], values: list[float], frames: int | None) -> str | None:
    if not 6 <= len(values) <= 10:
        return f"{len(values)} columns, where frame, id, x, y, w, h, score and at most three more are expected"
    for name, cell, value in zip(COLUMNS if len(values) < 10 else COLUMNS[:7], cells, values, strict=False):
        if not math.isfinite(value):
            return f'{name} is "{cell}", not a finite number'
    frame, _, _, _, width, height = values[:6]
    if frame < 1 or frame % 1:
        return f"the frame is {frame:g}, but frames are whole numbers from 1"
    if frame > (frames or MAX_FRAMES):
        return (
            f"frame {frame:.0f} is past the {f'end, which is frame {frames}' if frames else f'limit of {MAX_FRAMES:,}'}"
        )
    if min(width, height) < 0.01:
        return f"the box has no size ({width:g} x {height:g})"
    if max(map(abs, values[2:6])) > MAX_COORDINATE_PX:
        return f"the box is past the limit of {MAX_COORDINATE_PX:,.0f} pixels"
    return None
