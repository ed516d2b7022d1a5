"""Raven's selection tables, which BirdNET and others write too. A selection has a row in each view."""

import math
from dataclasses import replace
from functools import cache

from msf.pipeline.datasets.columns import Columns
from msf.pipeline.datasets.formats.rows import RowReader
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.times import duration_s
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.spreadsheets import number_in

OFFSET = "file_offset_s"
NOT_LABELS = ("view", "begin_", "end_", "note", "comment")


def recognises(file: LabelFile) -> bool:
    columns = set(file.sheets[0].columns if file.sheets else ())
    return "begin_time_s" in columns and not columns.isdisjoint(("selection", "begin_file", "begin_path", OFFSET))


def read(file: LabelFile) -> None:
    columns = file.columns_of(file.sheets[0])
    sheet = columns.sheet
    _settle_label(file, columns)
    reader = RowReader(file, columns)
    names = columns.values(columns.by_role["path"]) - {""} if "path" in columns else set()
    found = {name: file.linked_file(name) for name in sorted(names)} or {"": file.implied_recording()}
    for name in (name for name, media in found.items() if not media):
        file.skip_missing(name)
    if not sheet.rows:
        file.add_without_events(found[""] or "")
    length_s = cache(duration_s)
    for number, row in sheet.rows:
        place, name = sheet.place(number), columns.cell(row, "path")
        if name not in found:
            file.problems.append(f"{place}: the path is empty")
        if not (media := found.get(name)):
            continue
        segment = reader.segment(place, row, media)
        start_s, end_s = segment.start_s or 0, segment.end_s or 0
        # Over a sequence of files, Begin Time counts from the start of the first.
        if names and (offset_s := number_in(row.get(OFFSET, ""))) >= 0:
            segment = Segment(round(offset_s, 6), round(offset_s + end_s - start_s, 6))
        elif len(names) > 1 and file.must_exist and start_s >= length_s(media):
            file.problems.append(f'{place}: it begins after the end of {name}; add "File Offset (s)" in Raven')
        clip = replace(reader.clip(place, row, media), segment=segment)
        file.add(place, clip)
        if not clip.labels:
            file.notes.count("found no label in {} (--column label=NAME names the column)", "selection", warn=True)


def _settle_label(file: LabelFile, columns: Columns) -> None:
    """Users name their annotation columns freely. Raven's own hold numbers, so a lone column of text is the label."""
    columns.classes = columns.classes if "label" in file.options.columns else []
    if "label" not in columns and not columns.classes:
        texts = [
            column
            for column in columns.unused()
            if not column.startswith(NOT_LABELS) and any(c and math.isnan(number_in(c)) for c in columns.values(column))
        ]
        if len(texts) == 1:
            columns.by_role["label"] = texts[0]
    if OFFSET in columns.sheet.columns and "path" in columns:
        columns.dismissed.append(OFFSET)
    file.notes.say(f"Raven selection table. {columns.describe()}")
