"""Kinetics lists YouTube ids. Its videos come trimmed, and every copy of it lacks some."""

from dataclasses import replace

from msf.pipeline.datasets.formats.rows import RowReader
from msf.pipeline.datasets.label_file import LabelFile


def recognises(file: LabelFile) -> bool:
    columns = file.sheets[0].columns if file.sheets else []
    return "youtube_id" in columns and "path" not in columns


def read(file: LabelFile) -> None:
    sheet = file.sheets[0]
    reader = RowReader(file, file.columns_of(sheet))
    for number, row in sheet.rows:
        name, place = row.get("youtube_id", ""), sheet.place(number)
        trimmed = f"{name}_{row.get('time_start', ''):0>6}_{row.get('time_end', ''):0>6}"
        if media := file.finder.by_name(trimmed) or file.finder.by_name(name):
            file.add(place, replace(reader.clip(place, row, media), group=name))
        else:
            file.notes.count(f"skipped {{}} whose videos are not under {file.base}", "row", warn=True)
