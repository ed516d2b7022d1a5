"""Any table with a header: a row a clip, a segment, an event or a frame."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

from msf.pipeline.datasets.columns import INDIVIDUAL_ROLES, Columns, header_score
from msf.pipeline.datasets.formats.moments import read_moments
from msf.pipeline.datasets.formats.rows import RowReader
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import count

PREDICTED = re.compile("confidence|probabilit|predict", re.IGNORECASE)
GROUP_LIKE = ("site", "location", "camera", "session")


def recognises(file: LabelFile) -> bool:
    """In a folder: a table of labelled times that names its recordings or is named after one, and no prediction."""
    if not file.in_folder:
        return bool(file.sheets)
    if not file.sheets or any(map(PREDICTED.search, (file.path.name, *file.sheets[0].columns))):
        return False
    columns = replace(file, problems=[]).columns_of(file.sheets[0])
    if "path" not in columns and not file.finder.named_like(file.path):
        return False
    has_times = bool(columns.units) or ("path" not in columns and not columns.unknown_numbers())
    return has_times and ("label" in columns or bool(columns.classes))


def read(file: LabelFile) -> None:
    """In a workbook, it reads every sheet that has the same columns as the best one."""
    scores = [header_score(sheet.columns, file.options.columns) for sheet in file.sheets]
    best = set(file.sheets[scores.index(max(scores))].columns)
    for sheet in file.sheets:
        if set(sheet.columns) == best:
            read_sheet(file, file.columns_of(sheet))
        else:
            file.notes.count("left out {} with other columns", "sheet", sheet.name, warn=True)


def read_sheet(file: LabelFile, columns: Columns) -> None:
    _fill_down(file, columns)
    _check_times(file, columns)
    _describe(file, columns)
    file.has_label_column = "label" in columns or bool(columns.classes)
    reader = RowReader(file, columns)
    if "time" in columns or not ("path" in columns or columns.units):
        read_moments(file, reader)
        return
    implied = None if "path" in columns else file.implied_recording()
    for number, row in columns.sheet.rows:
        place = columns.sheet.place(number)
        if media := implied or file.listed_file(place, columns.cell(row, "path")):
            clips = reader.clips(place, row, media)
            if columns.units:
                times = reader.segment(place, row, media)
                clips = [clip.between(times.start_s, times.end_s) for clip in clips]
            for clip in clips:
                file.add(place, clip)
            if columns.classes and clips and not clips[0].labels:
                file.notes.count("Found no class, and so no label, in {}", "row", place)


def _fill_down(file: LabelFile, columns: Columns) -> None:
    """People name a file once, in the first of its rows. Where any is named twice, an empty path is a slip instead."""
    rows = [row for _, row in columns.sheet.rows]
    paths = [columns.cell(row, "path") for row in rows]
    named = list(filter(None, paths))
    if not (columns.units and paths and paths[0] and len(set(named)) == len(named) < len(paths)):
        return
    following = [row for row, path in zip(rows, paths, strict=True) if not path]
    of_file = [
        columns.by_role[role]
        for role in ("path", "group", "split", "fold", "subject", "fps", *INDIVIDUAL_ROLES)
        if role in columns and not any(columns.cell(row, role) for row in following)
    ]
    for (above, row), path in zip(pairwise(rows), paths[1:], strict=True):
        if not path:
            row |= {column: above.get(column, "") for column in of_file}
    file.notes.say(f"Took the file above for {count(len(following), 'row')} without one.")


def _check_times(file: LabelFile, columns: Columns) -> None:
    """Refuse a table whose times would be lost."""
    has_labels = "label" in columns or bool(columns.classes)
    if "path" not in columns and not (has_labels and (columns.units or file.finder.named_like(file.path))):
        lacking = "" if has_labels or not columns.units else " or a label"
        raise MsfError(f'{file.path} has no header row with a "path"{lacking} column; --column ROLE=NAME names one.')
    has_start, has_end = "start" in columns, "end" in columns or "duration" in columns
    if has_start and has_end:
        return
    unknown = columns.unknown_numbers()
    candidates = f" Is it {columns.quoted(unknown)}?" if unknown else ""
    if has_start:
        raise MsfError(
            f"{file.path} has a start ({columns.quoted([columns.by_role['start']])}) but no end.{candidates} "
            "Name it with --column end=NAME or duration=NAME; --column time=NAME reads point events."
        )
    if has_end and (unknown or not columns.by_role.get("end", "").startswith("end")):
        raise MsfError(
            f"{file.path} has an end ({columns.quoted([columns.by_role.get('end') or columns.by_role['duration']])}) "
            f"but no start.{candidates} Name it with --column start=NAME, or pass --column ignore=NAME."
        )
    if unknown and "path" in columns and not has_end and "time" not in columns:
        rows = [row for _, row in columns.sheet.rows]
        variants = {(columns.cell(row, "path"), *(row.get(column) for column in unknown)) for row in rows}
        for path, variant_count in Counter(path for path, *_ in variants).most_common(1):
            if variant_count > 1:
                raise MsfError(
                    f"{file.path} lists {path} several times, with numbers in {columns.quoted(unknown)}. If they are "
                    "times, pass --column start=NAME --column end=NAME; if not, --column ignore=NAME,NAME."
                )


def _describe(file: LabelFile, columns: Columns) -> None:
    if not (line := columns.describe()):
        return
    file.notes.say(line)
    unused = list(filter(None, columns.unused()))
    if unused and "label" not in columns and not columns.classes:
        file.notes.say(f"{file.path.name} has no label column; --column label=NAME names one.", warn=True)
    like_groups = [column for column in GROUP_LIKE if column in columns.sheet.columns]
    if like_groups and "group" not in columns and "path" in columns:
        header = columns.header(like_groups[0])
        file.notes.say(f'--column "group={header}" would keep each {header} on one side of every split.')
