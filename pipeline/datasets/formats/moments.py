"""Tables whose rows have one time each: a row a frame, starts and stops, or point events."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.columns import Row
from msf.pipeline.datasets.events import Mark, pair_marks
from msf.pipeline.datasets.formats.rows import RowReader
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.labels import is_background
from msf.pipeline.datasets.times import BLANKS
from msf.pipeline.system.errors import MsfError

MIN_STEADY_ROWS = 4
STEP_TOLERANCE = 0.3  # of a step; times are rounded when they are written
FRAME_COUNT_TOLERANCE = 0.01  # decoders differ by a few frames at the end of a file


class Moment(NamedTuple):
    number: float  # in the column's unit
    place: str
    row: Row
    clip: Clip


def read_moments(file: LabelFile, reader: RowReader) -> None:
    """Without a column of times, row n is frame n."""
    columns = reader.columns
    implied = None if "path" in columns else file.implied_recording()
    by_media: defaultdict[str, list[Moment]] = defaultdict(list)
    for position, (line, row) in enumerate(columns.sheet.rows):
        place = columns.sheet.place(line)
        number = reader.times.number(place, row, "time") if "time" in columns else position
        if number is None:
            file.problems += [f"{place}: the time is empty"] if columns.cell(row, "time").lower() in BLANKS else []
        elif media := implied or file.listed_file(place, columns.cell(row, "path")):
            by_media[media] += [Moment(number, place, row, clip) for clip in reader.clips(place, row, media)]
    unit = columns.units.get("time", "frame")
    for media, moments in by_media.items():
        if "time" not in columns:
            _check_frame_count(file, len(moments), len(reader.times.frame_times_s(media)) - 1)
        if "status" not in columns and (step := _steady_step(moments)):
            _add_bouts(file, reader, sorted(moments, key=lambda moment: moment.number), step, unit)
            continue
        marks = [
            Mark(
                place,
                reader.times.seconds(number, unit, media, row),
                columns.cell(row, "status").lower() or "point",
                clip,
            )
            for number, place, row, clip in moments
        ]
        file.rows += pair_marks(marks, file.problems)


def _check_frame_count(file: LabelFile, rows: int, frames: int) -> None:
    if abs(rows - frames) > max(2, FRAME_COUNT_TOLERANCE * frames):
        raise MsfError(
            f"{file.path} has no times, and its {rows:,} rows are not the {frames:,} frames of its recording. "
            "Name its times with --column frame=NAME, time=NAME, or start=NAME and end=NAME."
        )


def _steady_step(moments: list[Moment]) -> float | None:
    """The distance between rows, if most of them follow each other at the same one."""
    gaps = np.diff(np.unique([moment.number for moment in moments]))
    if len(gaps) + 1 < MIN_STEADY_ROWS:
        return None
    step = float(np.median(gaps))
    is_step = abs(gaps - step) <= STEP_TOLERANCE * step
    return float(gaps[is_step].mean()) if is_step.mean() >= 0.75 and gaps.min() > step / 2 else None


def _classes(moment: Moment) -> list[str]:
    return [name for name in moment.clip.labels if not is_background(name) and name.lower() not in BLANKS]


def _add_bouts(file: LabelFile, reader: RowReader, moments: list[Moment], step: float, unit: str) -> None:
    """Join the rows of each class into bouts. The time that the rows cover is the scored time."""
    runs: defaultdict[Clip, list[list[Moment]]] = defaultdict(list)  # the first and last row of each bout
    for moment in moments:
        if reader.is_unscored(moment.row):
            continue
        scored = replace(moment.clip, labels=(), subject=None)
        classes = [replace(moment.clip, labels=(name,)) for name in _classes(moment)]
        for clip in (scored, *classes):
            if runs[clip] and moment.number - runs[clip][-1][1].number < 1.5 * step:
                runs[clip][-1][1] = moment
            else:
                runs[clip].append([moment, moment])
    # A table that lists only the frames in which something happens says nothing about the others.
    lists_background = not all(map(_classes, moments))
    origin = int(unit == "frame" and lists_background and moments[0].number == 1)
    if origin:
        file.notes.say("The first row is frame 1, so frames are taken to count from 1.")
    for clip, bouts in runs.items():
        for first, last in bouts:
            start_s = reader.times.seconds(first.number - origin, unit, clip.file, first.row)
            end_s = reader.times.seconds(last.number - origin + step, unit, clip.file, last.row)
            if clip.labels:
                file.add(first.place, clip.between(start_s, end_s))
            elif lists_background:
                file.add(first.place, replace(clip, scored_from_s=start_s, scored_to_s=end_s))
    file.notes.say("Rows at a steady step are joined into bouts; a row lasts until the next.")
