"""Part locations, for locality: a CSV with `path`, `x` and `y` in pixels, and a row for each visible part."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.decoders.xnn.clips import ExplainedSplit
from msf.pipeline.datasets.manifest import ALIASES, refuse_problems
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.spreadsheets import number_in, read_table

PARTS_NAME = "parts.csv"


def read_parts(path: Path, files: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """(parts, 2) for each of the files that has any. As in CUB, a part at (0, 0) or with `visible` 0 is hidden."""
    table = read_table(path, key_columns=("path",), aliases=ALIASES | {"image": "path"})
    if not {"x", "y"} <= set(table.columns):
        raise MsfError(f'{path} needs the columns "path", "x" and "y".')
    index, problems = NameIndex(files), list(table.problems)
    parts: defaultdict[str, list[list[float]]] = defaultdict(list)
    for number, row in table.rows:
        cells = [row.get(axis, "") for axis in "xy"]
        if row.get("visible", "").lower() in ("0", "false", "no") or not any(cells):
            continue
        if not all(map(math.isfinite, point := list(map(number_in, cells)))):
            problems.append(f'row {number}: "{cells[0]}" and "{cells[1]}" are not a place in pixels')
        elif any(point):
            for position in index.find(row.get("path", "")):
                parts[files[position]].append(point)
    refuse_problems(path, problems)
    if not parts:
        raise MsfError(f"no row of {path} names a clip of the run, whose paths look like {files[0]}.")
    return {file: np.array(points) for file, points in parts.items()}


def parts_of(
    splits: Mapping[str, ExplainedSplit], given: PathLike | None, source: PathLike | None
) -> dict[str, NDArray[np.float64]]:
    clips = [clip for split in splits.values() for clip in split.clips]
    path = Path(given) if given else Path(source or clips[0].listing.source.root, PARTS_NAME)
    return read_parts(path, list(dict.fromkeys(clip.clip.file for clip in clips))) if given or path.is_file() else {}
