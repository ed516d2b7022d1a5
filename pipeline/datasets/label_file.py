"""A file with labels while it is read: what every format needs to find its media and to report rows and faults."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

import msgspec

from msf.pipeline.datasets.clips import Clip, ReadOptions
from msf.pipeline.datasets.columns import Columns, assign_roles, header_score
from msf.pipeline.datasets.finder import MediaFinder, absolute, existing_path
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.spreadsheets import WORKBOOK_SUFFIXES, Sheet, read_sheets, read_text

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES)


class NoRecordingError(MsfError):
    """An annotation file does not say what it annotates, and no recording is named like it."""


@dataclass
class LabelFile:
    path: Path
    options: ReadOptions
    finder: MediaFinder
    notes: Notes
    must_exist: bool = True  # without it, a file that is not found keeps the path that was written
    paths_by_id: Mapping[str, str] = field(default_factory=dict)  # of the store that it labels
    in_folder: bool = False  # it was found in a folder, and not named by the user
    is_one_of_many: bool = False  # of a folder's annotation files, which must then name their recordings
    has_label_column: bool = True
    rows: list[tuple[str, Clip]] = field(default_factory=list)  # each with its place; their paths are absolute
    problems: list[str] = field(default_factory=list)
    _found: dict[str, str | None] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def base(self) -> Path:
        return Path(self.options.root or self.path.parent)

    @cached_property
    def lines(self) -> list[tuple[int, str]]:
        """The lines that are not blank, with their numbers; none unless it is a text table."""
        lines = read_text(self.path).splitlines() if self.suffix in TEXT_SUFFIXES else []
        return [(number, line) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]

    @cached_property
    def sheets(self) -> list[Sheet]:
        if self.suffix not in TABLE_SUFFIXES:
            return []
        return read_sheets(self.path, lambda names: header_score(names, self.options.columns), {})

    @property
    def header_score(self) -> int:
        """How many roles its best header fills; 0 if it seems to have none."""
        return max((header_score(sheet.columns, self.options.columns) for sheet in self.sheets), default=0)

    def columns_of(self, sheet: Sheet, defaults: Mapping[str, str] | None = None) -> Columns:
        """`defaults` are a format's own roles, which `--column` overrides."""
        self.problems += sheet.problems
        try:
            return assign_roles(sheet, {**(defaults or {}), **self.options.columns})
        except MsfError as error:
            raise type(error)(f"{self.path}: {error}") from error

    def read_json[Content](self, schema: type[Content], description: str) -> Content:
        try:
            return msgspec.convert(json.loads(read_text(self.path)), schema, strict=False)
        except ValueError as error:
            raise MsfError(f"{self.path} cannot be read as {description}: {first_line(error)}.") from error

    def add(self, place: str, clip: Clip) -> None:
        """A segment that ends where it starts is a point event."""
        self.rows.append((place, clip))

    def add_without_events(self, media: str) -> None:
        """An annotation file that is empty says that nothing happens in its recording."""
        self.notes.count("Found no events in {}; such a recording is all background", "annotation file", self.path.name)
        self.add("the file", Clip(media, scored_from_s=0))

    def listed_file(self, place: str, name: str) -> str | None:
        """A file that a person has listed, and so must be there. A name may lack its folders or its suffix."""
        if not name or "\0" in name:
            self.problems.append(f"{place}: the path is empty")
            return None
        if (stored := self.options.stored_files) and not self.in_folder:
            if found := stored.get(name) or self._as_written(name):
                return found
            self.problems.append(f'{place}: no file "{name}" in the store, whose ids the other rows give')
            return None
        if name not in self._found:
            written = PureWindowsPath(name)
            is_partial = not kind_of(name) or len(written.parts) == 1 or written.anchor
            found = existing_path(self.base, name) or self.paths_by_id.get(name)
            self._found[name] = found or (self._search(name, moved=bool(written.anchor)) if is_partial else None)
        if found := self._found[name] or self._as_written(name):
            return found
        self.problems.append(f'{place}: no file "{name}" (paths are relative to the manifest, or to --root)')
        return None

    def linked_file(self, name: str) -> str | None:
        """A file that a tool has recorded, perhaps on another computer."""
        if name not in self._found:
            self._found[name] = existing_path(self.base, name) or self.finder.by_name(name)
        return self._found[name] or self._as_written(name)

    def skip_missing(self, name: str) -> None:
        template = (
            f"left out the annotations of {{}} not found under {self.finder.folder} (--root names another folder)"
        )
        self.notes.count(template, "recording", name, warn=True)

    def implied_recording(self) -> str:
        """For a format that does not name its media: the recording that it is named after, or else the only one."""
        if found := self.finder.named_like(self.path):
            return found
        names_another = ".table." in self.path.name.lower()  # Raven names a table after its sound
        if not (names_another or self.is_one_of_many) and (found := self.finder.only_recording()):
            self.notes.say(f"{self.path.name} is taken to annotate {Path(found).name}, the only recording there.")
            return found
        stem = self.path.name.partition(".")[0]
        if found := self._as_written(stem):
            return found
        raise NoRecordingError(
            f'{self.path} has no "path" column, and no recording under {self.finder.folder} is named like it '
            f"(such as {stem}.mp4 or {stem}.wav). Rename it, or pass --root or --column path=NAME."
        )

    def _search(self, name: str, *, moved: bool) -> str | None:
        if found := self.finder.by_name(name, moved=moved):
            below = found.removeprefix(absolute(self.base) + "/")
            self.notes.count("Found {} by name", "file", f"{name} is {below}")
        return found

    def _as_written(self, name: str) -> str | None:
        return None if self.must_exist else absolute(self.base, name.replace("\\", "/"))
