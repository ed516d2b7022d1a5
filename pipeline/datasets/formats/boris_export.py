"""BORIS's exports: aggregated events, with a row a bout, and tabular events, with a row for each start and stop."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.columns import Columns, Row
from msf.pipeline.datasets.events import Mark, pair_marks
from msf.pipeline.datasets.formats.boris_observation import Observation, add_observations
from msf.pipeline.datasets.formats.rows import RowReader
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.times import duration_s
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.spreadsheets import Sheet, column_name, number_in

NO_MEDIA = ("", "NA", "LIVE", "Not found")
PLAYER = re.compile(r"\|?\s*player #\d+:\s*", re.IGNORECASE)
LENGTH_TOLERANCE_S = 1.0
OBSERVATION_COLUMNS = ("observation_id", "source", "media_duration_s", "total_length", "behavior_type", "status")


def recognises(file: LabelFile) -> bool:
    return any(map(_is_export, file.sheets))


def read(file: LabelFile) -> None:
    observations = []
    for sheet in file.sheets:
        if not _is_export(sheet):
            file.notes.count("left out {} with other columns", "sheet", sheet.name, warn=True)
            continue
        # "Time" must not be taken for a time of day, an independent variable for the label, or the offset for an end.
        usual = {"time": "time", "label": "behavior", "ignore": "time_offset_s"}
        columns = file.columns_of(sheet, {role: name for role, name in usual.items() if name in sheet.columns})
        if not ("label" in columns and ("time" in columns or ("start" in columns and "end" in columns))):
            raise MsfError(
                f'{file.path} is from BORIS, but lacks "Behavior", or "Time", or "Start (s)" and "Stop (s)".'
            )
        columns.dismissed += OBSERVATION_COLUMNS
        file.notes.say(f"BORIS export. {columns.describe()}")
        reader = RowReader(file, columns)
        by_name: defaultdict[str, list[tuple[str, Row]]] = defaultdict(list)
        for number, row in sheet.rows:
            by_name[row.get("observation_id") or sheet.name or file.path.stem].append((sheet.place(number), row))
        for name, rows in by_name.items():
            observations.append((_observation(file, reader, name, rows), _events(file, reader, rows)))
    add_observations(file, observations)


def _is_export(sheet: Sheet) -> bool:
    names = set(sheet.columns)
    has_times = not names.isdisjoint(("time", "start_s"))
    return has_times and ({"media_file_path", "status"} <= names or {"observation_id", "behavior_type"} <= names)


def _events(file: LabelFile, reader: RowReader, rows: list[tuple[str, Row]]) -> Iterator[tuple[str, Clip]]:
    marks = []
    for place, row in rows:
        clip = reader.clip(place, row, "")
        status = (row.get("status") or row.get("behavior_type", "")).lower()
        roles = ["time"] if "time" in reader.columns else ["start"] if status == "point" else ["start", "end"]
        times_s = [reader.times.number(place, row, role, signed=True) for role in roles]
        if times_s[0] is None or times_s[-1] is None:
            file.problems.append(f"{place}: a time is missing")
        elif "time" not in reader.columns:
            yield place, replace(clip, segment=Segment(times_s[0], times_s[-1]))
        elif status in ("start", "stop", "point"):
            modifiers = "|".join(cell for column, cell in row.items() if column.startswith("modifier"))
            marks.append(Mark(place, times_s[0], status, clip, modifiers))
        else:
            file.problems.append(f'{place}: the status is "{status}", not START, STOP or POINT')
    yield from pair_marks(marks, file.problems)


def _observation(file: LabelFile, reader: RowReader, name: str, rows: list[tuple[str, Row]]) -> Observation:
    """Version 8 and later list the files in each row, and version 7's tabular export above the header."""
    columns, first = reader.columns, rows[0][1]
    filled = (list(filter(None, cells)) for cells in columns.sheet.above)
    above = [(column_name(cells[0]), cells[1]) for cells in filled if len(cells) > 1]
    offset_s = number_in(first.get("time_offset_s") or dict(above).get("time_offset_s") or "0")
    players = PLAYER.split(first.get("source", ""))[1:]
    if players:
        files = [media.strip() for media in players[0].split(";") if media.strip()]
        lengths_s = [number_in(cell) for cell in first.get("media_duration_s", "").partition("|")[0].split(";")]
        are_known = len(lengths_s) == len(files) and not any(map(math.isnan, lengths_s))
        return Observation(name, files, lengths_s if are_known else [], offset_s, len(players) > 1)
    if files := [media for title, media in above if title == "player_1"]:
        return Observation(name, files, [], offset_s, any(title == "player_2" for title, _ in above))
    if "path" not in columns:
        return Observation(name, [file.implied_recording()], [], offset_s)
    role = "time" if "time" in columns else "start"
    in_order = sorted((row for _, row in rows), key=lambda row: number_in(columns.cell(row, role)))
    files = [media for media in dict.fromkeys(columns.cell(row, "path") for row in in_order) if media not in NO_MEDIA]
    _check_total_length(file, columns, files, in_order[-1])
    return Observation(name, files, [], offset_s)


def _check_total_length(file: LabelFile, columns: Columns, files: list[str], last: Row) -> None:
    """Version 7's aggregated export names only the files with events, so the clock may include others."""
    found = [file.linked_file(name) for name in files]
    total_s = number_in(last.get("total_length", ""))
    if not (files and all(found) and total_s > 0 and file.must_exist):
        return
    length_s = sum(duration_s(media or "") for media in found)
    if total_s - length_s > LENGTH_TOLERANCE_S:
        doubt = (
            f"{file.path}: BORIS played {total_s:g} s, but {', '.join(files)} last only {length_s:g} s, so the times "
            "may count from the start of another file. The BORIS project itself can be read without this doubt."
        )
        if len(files) > 1 or number_in(columns.cell(last, "start")) >= length_s:
            raise MsfError(doubt)
        file.notes.say(doubt, warn=True)
