"""Reading a sheet's rows by the roles of its columns, for every format that is a table."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from msf.pipeline.datasets.clips import SPLIT_NAMES, Clip
from msf.pipeline.datasets.columns import NO, UNSCORED, YES, Columns, Row
from msf.pipeline.datasets.formats.individuals import IndividualReader
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.labels import comma_lists, split_label_cells
from msf.pipeline.datasets.times import BLANKS, TimeReader, duration_s
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.kinds import kind_of

WHOLE_MINUTES, WHOLE_SECONDS = re.compile(r"\d+:\d\d:00"), re.compile(r"\d+:\d\d:\d\d")


class RowReader:
    """Faults go to the file's problems."""

    def __init__(self, file: LabelFile, columns: Columns) -> None:
        self.file, self.columns, self.times = file, columns, TimeReader(file, columns)
        self._individuals = IndividualReader(file, columns)
        cells = columns.values(columns.by_role["label"]) if "label" in columns else {""}
        self._labels = split_label_cells(cells, at_commas="labels" in file.options.columns)
        self._class_names = {column: columns.header(column) for column in columns.classes}
        self._last_frame_is_included = columns.units.get("end") == "frame" and not self._rows_share_frames()
        if not {"label", "labels"} & file.options.columns.keys():
            self._check_commas()
        self._duration_s = cache(duration_s)

    def clips(self, place: str, row: Row, media: str) -> list[Clip]:
        """All that the row says but its start and end, for each individual that it is about."""
        clip, individuals = self.clip(place, row, media), self._individuals.individuals(place, row, media)
        return [replace(clip, segment=Segment(individual=each)) if each else clip for each in individuals]

    def clip(self, place: str, row: Row, media: str) -> Clip:
        """All that the row says but its start, its end and its individual."""
        cell = self.columns.cell
        split = cell(row, "split")
        if split and split.lower() not in SPLIT_NAMES:
            self.file.problems.append(f'{place}: the split is "{split}", not train, val or test')
        from_s, to_s = self.seconds(place, row, "scored_from", media), self.seconds(place, row, "scored_to", media)
        if to_s is not None and to_s <= (from_s or 0):
            self.file.problems.append(f"{place}: scored_to_s ({to_s:g}) is not after scored_from_s ({from_s or 0:g})")
        return Clip(
            media,
            labels=self._labels[cell(row, "label")] + self._classes(place, row),
            group=cell(row, "group") or None,
            split=SPLIT_NAMES.get(split.lower()),
            fold=re.sub(r"^(\d+)[.,]0+$", r"\1", cell(row, "fold")) or None,
            subject=cell(row, "subject") or None,
            scored_from_s=from_s,
            scored_to_s=to_s,
        )

    def seconds(self, place: str, row: Row, role: str, media: str, *, plus: float = 0) -> float | None:
        number = self.times.number(place, row, role) if role in self.columns else None
        return None if number is None else self.times.seconds(number + plus, self.columns.units[role], media, row)

    def segment(self, place: str, row: Row, media: str) -> Segment:
        known_problems = len(self.file.problems)
        start_s = self.seconds(place, row, "start", media)
        end_s = self.seconds(place, row, "end", media, plus=self._last_frame_is_included)
        if (length_s := self.seconds(place, row, "duration", media)) is not None:
            end_s = round((start_s or 0) + length_s, 6)
        self._check_minutes(place, row, media, end_s)
        if len(self.file.problems) > known_problems:
            return Segment()
        if start_s is None and end_s is not None and "start" in self.columns:
            if self.columns.by_role["start"] != "start_s" or self.columns.cell(row, "start"):
                self.file.problems.append(f"{place}: an end without a start")
            else:
                self.file.notes.count("took the start of the file for the empty start_s of {}", "row", place, warn=True)
        if start_s is not None and end_s is None:
            if self.columns.by_role.get("end") != "end_s" or self.columns.cell(row, "end"):
                self.file.problems.append(f"{place}: a start without an end (for a point event, repeat the start)")
            elif start_s:
                self.file.notes.count("took the end of the file for the empty end_s of {}", "row", place, warn=True)
        return Segment(start_s, end_s)

    def is_unscored(self, row: Row) -> bool:
        """DeepEthogram marks the frames that nobody has labelled with -1."""
        return any(row.get(column) in UNSCORED for column in self._class_names)

    def _classes(self, place: str, row: Row) -> tuple[str, ...]:
        present = []
        for column, name in self._class_names.items():
            if (cell := row.get(column, "").lower()) in YES:
                present.append(name)
            elif cell not in NO and cell not in UNSCORED and cell not in BLANKS:
                self.file.problems.append(f'{place}: {name} is "{row[column]}", not 0 or 1')
        return tuple(sorted(present))

    def _check_minutes(self, place: str, row: Row, media: str, end_s: float | None) -> None:
        """A spreadsheet takes 1:10 for an hour and ten minutes. Cut at the file's end, the row would pass for right."""
        cell = self.columns.cell(row, "end")
        if not (end_s and WHOLE_MINUTES.fullmatch(cell) and self._has_only_whole_minutes and kind_of(media)):
            return
        with suppress(MsfError):  # a file that is away or broken, which decoding reports
            if end_s > (length_s := self._duration_s(media)) + 60:
                self.file.problems.append(
                    f'{place}: {self.columns.header(self.columns.by_role["end"])} is "{cell}", but the file lasts '
                    f"{length_s:.0f} s. Spreadsheets take 1:10 for hours and minutes; type 0:01:10, or 70"
                )

    @cached_property
    def _has_only_whole_minutes(self) -> bool:
        ends = filter(WHOLE_SECONDS.fullmatch, self.columns.values(self.columns.by_role["end"]))
        return all(map(WHOLE_MINUTES.fullmatch, ends))

    def _rows_share_frames(self) -> bool:
        """If one row starts at the frame at which another ends, ends are exclusive."""
        cell = self.columns.cell
        spans = [(cell(row, "path"), cell(row, "start"), cell(row, "end")) for _, row in self.columns.sheet.rows]
        starts = {(path, start) for path, start, end in spans if start != end}
        shared = sum((path, end) in starts for path, start, end in spans if start != end)
        adjacent = sum((path, str(int(end) + 1)) in starts for path, _, end in spans if end.isdecimal())
        return shared > adjacent

    def _check_commas(self) -> None:
        likely, possible = comma_lists(label for labels in self._labels.values() for label in labels)
        if not possible:
            return
        header = self.columns.header(self.columns.by_role["label"])
        split = f'--column "labels={header}" splits labels at commas'
        if likely:
            raise MsfError(
                f'{self.file.path}: "{likely[0]}" may be one label or several. Separate labels by ";", or say which: '
                f'{split}, and --column "label={header}" keeps them whole.'
            )
        self.file.notes.say(f'"{possible[0]}" is read as one label; {split}.', warn=True)
