"""Times in a table's cells, in whatever unit, as seconds from the start of the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.datasets.columns import Columns, Row
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.system.errors import MsfError, UnreadableError
from msf.pipeline.system.kinds import files_of, kind_of
from msf.pipeline.system.spreadsheets import number_in

CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)(?: ?s)?", re.IGNORECASE)
SECONDS_IN = {"s": 1, "ms": 0.001, "min": 60}
BLANKS = ("", "na", "n/a", "nan", "null", "none")
FOLDER_FPS = 25.0


class TimeReader:
    """Reads the times of one sheet. Faults go to the file's problems."""

    def __init__(self, file: LabelFile, columns: Columns) -> None:
        self.file, self.columns = file, columns
        self.frame_times_s = cache(lambda media: frame_times_s(media, file.options.folder_fps))
        self.sample_rate = cache(lambda media: sound_header(media)[0])
        # A mark that this file does not use for decimals may stand between thousands.
        has_commas = any("," in cell for role in columns.units for cell in columns.values(columns.by_role[role]))
        self.thousands = "," if columns.sheet.delimiter == "," else "." if has_commas else ""

    def number(self, place: str, row: Row, role: str, *, signed: bool = False) -> float | None:
        """In the column's unit; None if the cell is blank or faulty."""
        cell = self.columns.cell(row, role)
        if cell.lower() in BLANKS:
            return None
        unit, sign = self.columns.units[role], -1 if signed and cell[0] == "-" else 1
        match = CLOCK.fullmatch(cell[sign < 0 :].replace(",", "."))
        if not match or (match[2] and unit not in ("s", "min")):
            fault = "not a time such as 83.5 or 1:23.5" if unit == "s" else f"not a number (its unit is {unit})"
        elif cell[-4:-3] in set(self.thousands) and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
            fault = f'where "{cell[-4]}" may mark decimals or thousands; add a 0 or remove it'
        elif match[2]:
            return sign * (int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3])) / SECONDS_IN[unit]
        else:
            return sign * float(match[3])
        self.file.problems.append(f'{place}: {self.columns.header(self.columns.by_role[role])} is "{cell}", {fault}')
        return None

    def seconds(self, number: float, unit: str, media: str, row: Row) -> float:
        """Frames and samples count from 0. A frame's time is when it appears."""
        if unit == "sample":
            return round(number / self.sample_rate(media), 6)
        if unit != "frame":
            return round(number * SECONDS_IN[unit], 6)
        if (fps := number_in(self.columns.cell(row, "fps"))) > 0:
            return round(number / fps, 6)
        times_s = self.frame_times_s(media)
        frames = len(times_s) - 1
        return round(float(times_s[int(number)] if number <= frames else number * times_s[-1] / frames), 6)


def frame_times_s(media: str, folder_fps: float | None = None) -> NDArray[np.float64]:
    """When each frame appears, and then when the last one ends. Nothing is decoded."""
    from msf.pipeline.media.container import index_packets  # imports FFmpeg, which most tables can do without

    path = Path(media)
    with _needing(media):
        if path.is_dir():
            return np.arange(len(files_of(path)) + 1, dtype=np.float64) / (folder_fps or FOLDER_FPS)
        if kind_of(media) in ("sound", "image"):
            raise UnreadableError("it is no video, so the table needs an fps column")
        index = index_packets(path, lambda: None)
    return np.append(index.times_s, index.end_s)


def duration_s(media: str) -> float:
    return sound_header(media)[1] if kind_of(media) == "sound" else float(frame_times_s(media)[-1])


def sound_header(media: str) -> tuple[int, float]:
    """The sample rate, and the duration in seconds."""
    from msf.pipeline.media.container import open_container
    from msf.pipeline.media.sound import main_sound_stream

    with _needing(media), open_container(Path(media)) as container:
        if (stream := main_sound_stream(container)) is None:
            raise UnreadableError("it has no sound")
        return stream.codec_context.sample_rate, (container.duration or 0) / 1e6


@contextmanager
def _needing(media: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise MsfError(f"cannot work out the times of the annotations on {media}: {error}.") from error
