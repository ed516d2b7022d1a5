"""Manifests: a CSV with a `path` column, and optionally the others of `COLUMNS`."""

import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from msf.pipeline.datasets.clips import SPLIT_NAMES, Clip, Source
from msf.pipeline.datasets.folders import walk
from msf.pipeline.datasets.labels import split_label_cells
from msf.pipeline.media.kinds import kind_of, without_suffix
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import Sheet, read_table

COLUMNS = ("path", "label", "group", "split", "fold", "start_s", "end_s", "subject", "scored_from_s", "scored_to_s")
TIME_COLUMNS = ("start_s", "end_s", "scored_from_s", "scored_to_s")
ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "filepath", "file_path", "video", "video_path"), "path"),
    **dict.fromkeys(("labels", "class", "category"), "label"),
    **dict.fromkeys(("groups", "group_id"), "group"),
    **dict.fromkeys(("start", "start_time", "start_sec", "start_seconds"), "start_s"),
    **dict.fromkeys(("end", "end_time", "end_sec", "end_seconds"), "end_s"),
}
MAX_PROBLEMS_SHOWN = 200
CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)", re.IGNORECASE)


def read_manifest(path: Path, *, root: Path | None = None, must_exist: bool = True) -> Source:
    """Paths are relative to `root`, or else to the manifest. Rows that repeat a clip add their labels to it."""
    base = root or path.parent
    table = read_table(path, key_columns=("path", "youtube_id"), aliases=ALIASES)
    if "path" not in table.columns:
        table = _with_kinetics_paths(table, base)
    problems = table.problems + [f'two columns are named "{name}"' for name in COLUMNS if table.columns.count(name) > 1]
    labels = split_label_cells(row.get("label", "") for _, row in table.rows)
    # A mark that this file does not use for decimals may stand between thousands.
    times = " ".join(row.get(column, "") for _, row in table.rows for column in TIME_COLUMNS)
    thousands = "," if table.delimiter == "," else "." if "," in times else ""
    clips: dict[Clip, tuple[int, Clip]] = {}
    for number, row in table.rows:
        faults: list[str] = []
        scored = _segment(row, ("scored_from_s", "scored_to_s"), thousands, faults)
        clip = Clip(
            _file(row.get("path", ""), base, faults, must_exist=must_exist),
            _segment(row, ("start_s", "end_s"), thousands, faults),
            labels[row.get("label", "")],
            row.get("group") or None,
            SPLIT_NAMES.get(row.get("split", "").lower()),
            re.sub(r"^(\d+)[.,]0+$", r"\1", row.get("fold", "")) or None,
            row.get("subject") or None,
            scored.start_s,
            scored.end_s,
        )
        identity = replace(clip, labels=(), group=None, split=None, fold=None)
        if row.get("split") and clip.split is None:
            faults.append(f'the split is "{row["split"]}", not train, val or test')
        first_number, first = clips.get(identity, (number, clip))
        if (first.group, first.split, first.fold) != (clip.group, clip.split, clip.fold):
            faults.append(f"repeats the clip of row {first_number} with another group, split or fold")
        if not faults:
            merged = tuple(dict.fromkeys(first.labels + clip.labels))
            clips[identity] = (first_number, replace(clip, labels=merged))
        problems += [f"row {number}: {fault}" for fault in faults]
    refuse_problems(path, problems)
    return rooted_source(path, [clip for _, clip in clips.values()])


def refuse_problems(path: Path, problems: list[str]) -> None:
    lines = [f"{path}, {problem}." for problem in problems[:MAX_PROBLEMS_SHOWN]]
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines):,} more.")
    if lines:
        raise MsfError("\n".join(lines))


def rooted_source(location: Path, clips: list[Clip]) -> Source:
    """Make the clips' absolute paths relative to their common parent."""
    if not clips:
        raise MsfError(f"{location} lists no clips.")
    root = os.path.commonpath({clip.file.rpartition("/")[0] or "/" for clip in clips})
    return Source(location, Path(root), [replace(clip, file=clip.file[len(root) :].lstrip("/")) for clip in clips])


def _file(cell: str, base: Path, faults: list[str], *, must_exist: bool) -> str:
    if not cell or "\0" in cell:
        faults.append("the path is empty")
        return ""
    # macOS and Windows spell accents, and separators, in their own ways.
    spellings = [cell, *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD"))]
    for spelling in spellings:
        if os.path.lexists(path := os.path.abspath(base / spelling)):  # noqa: PTH100 (links must keep their names)
            return path
    if must_exist:
        faults.append(f'no file "{cell}" (paths are relative to the manifest, or to --root)')
    return os.path.abspath(base / spellings[1])  # noqa: PTH100


def _segment(row: dict[str, str], columns: tuple[str, str], thousands: str, faults: list[str]) -> Segment:
    times: list[float | None] = []
    for column in columns:
        cell = row.get(column, "")
        match = CLOCK.fullmatch(cell.replace(",", "."))
        if cell and not match:
            faults.append(f'{column} is "{cell}", not a time such as 83.5 or 1:23.5')
        elif re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", cell) and cell[-4] in thousands:
            faults.append(
                f'{column} is "{cell}", where "{cell[-4]}" may mark decimals or thousands; add a 0 or remove it'
            )
        parts = [float(part or 0) for part in match.groups()] if match else None
        times.append(round(parts[0] * 3600 + parts[1] * 60 + parts[2], 6) if parts else None)
    start_s, end_s = times
    if end_s is not None and end_s <= (start_s or 0):
        faults.append(f"{columns[1]} ({end_s:g}) is not after {columns[0]} ({start_s or 0:g})")
    return Segment(start_s, end_s)


def _with_kinetics_paths(table: Sheet, base: Path) -> Sheet:
    """Kinetics lists YouTube ids. Its videos come trimmed, and every copy of it lacks some."""
    files = {
        without_suffix(name): "/".join((*parts, name))
        for parts, names in walk(base)
        for name in names
        if kind_of(name) == "video"
    }
    rows = []
    for number, row in table.rows:
        name = row.get("youtube_id", "")
        trimmed = f"{name}_{row.get('time_start', ''):0>6}_{row.get('time_end', ''):0>6}"
        if file := files.get(trimmed) or files.get(name):
            rows.append((number, {**row, "path": file, "group": name}))
    if len(rows) < len(table.rows):
        log.warning(f"skipped {count(len(table.rows) - len(rows), 'row')} whose videos are not under {base}.")
    return replace(table, rows=rows)
