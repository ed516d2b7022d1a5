"""Part locations, for locality: a CSV with `path`, `x` and `y` in pixels, and a row for each visible part."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.datasets.manifest import ALIASES
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.datasets.notes import refuse_problems
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.spreadsheets import number_in, read_table

PARTS_NAME = "parts.csv"


def read_parts(path: Path, names: Mapping[Path, str]) -> dict[Path, NDArray[np.float64]]:
    """(parts, 2) for each named file that has any. As in CUB, a part at (0, 0) or with `visible` 0 is hidden."""
    table = read_table(path, key_columns=("path",), aliases=ALIASES | {"image": "path"})
    if not {"x", "y"} <= set(table.columns):
        raise MsfError(f'{path} needs the columns "path", "x" and "y".')
    files = list(names)
    index, problems = NameIndex(list(names.values()), files), list(table.problems)
    parts: defaultdict[Path, list[list[float]]] = defaultdict(list)
    for number, row in table.rows:
        cells = [row.get(axis, "") for axis in "xy"]
        visible = row.get("visible", "").lower()
        if visible in ("false", "no", "n") or number_in(visible) == 0 or not any(cells):
            continue
        if not all(map(math.isfinite, point := list(map(number_in, cells)))):
            problems.append(f'row {number}: "{cells[0]}" and "{cells[1]}" are not a place in pixels')
        elif any(point):
            for position in index.find(row.get("path", "")):
                parts[files[position]].append(point)
    refuse_problems(path, problems)
    if not parts:
        raise MsfError(f"no row of {path} names a clip of the run, whose paths look like {names[files[0]]}.")
    return {file: np.array(points) for file, points in parts.items()}
