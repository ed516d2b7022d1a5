"""Which column of a table has which role, by its usual names or by `--column ROLE=NAME`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msf.pipeline.datasets.clips import SPLIT_NAMES
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import MsfError, UsageError, check_choice, preview
from msf.pipeline.system.spreadsheets import Sheet, column_name, number_in

# Names are compared without case, spaces and punctuation. Of several in one table, the first that has values is used.
NAMES = {
    "path": "path filepath videopath beginpath audiopath mediafilepath imagepath file filename video mediafilename "
    "mediafile beginfile videofile videofilename videoname audiofile audiofilename soundfile soundfiles wavfile "
    "clip audio recording image imagename fname infile videoid",
    "label": "label labels class category behavior behaviour classname action activity commonname species annotation "
    "eventlabel event calltype syllable classes behaviors behaviours actions tags tag manualid primarylabel "
    "scientificname speciescode labelname classlabel actionlabel activitylabel behaviorname target classid labelid",
    "group": "group groups groupid",
    "split": "split subset set partition",
    "fold": "fold",
    "subject": "subject individual animal subjectid animalid individualid participant participantid patient patientid "
    "person personid mouse mouseid rat ratid birdid",
    "status": "status behaviortype eventtype",
    "fps": "fps framerate",
    "tracks": "tracks tracksfile trackfile trackspath",
    "track": "track trackid",
    "x": "x bboxx roix",
    "y": "y bboxy roiy",
    "w": "w width bboxw bboxwidth roiw roiwidth",
    "h": "h height bboxh bboxheight roih roiheight",
}
REGION_ROLES = ("x", "y", "w", "h")
INDIVIDUAL_ROLES = ("tracks", "track", *REGION_ROLES)  # they mean something only together
ROLE_NAMES = {role: names.split() for role, names in NAMES.items()}
TIME_WORDS = {
    "start": "start|begin|onset|from|^tmin",
    "end": "end|stop|offset|finish|until|to|^tmax",
    "duration": "duration|dur|delta|length",
    "scored_from": "scoredfrom",
    "scored_to": "scoredto",
    "time": "",
}
UNITS = {
    "s": "s|secs?|seconds?|(?:hh?)?mmss(?:ms)?|ssmsec",
    "ms": "ms|msecs?|millis(?:econds?)?",
    "min": "mins?|minutes?",
    "frame": "frames?",
    "sample": "samples?",
}
UNIT = "|".join(UNITS.values())
TIME_NAMES = {
    role: re.compile(
        rf"(?:event|segment|bout|clip|action)?(?P<before>t|time|timestamp|frame|sample)?(?:{words})"
        rf"(?P<after>time|timestamp)?(?:in)?(?P<unit>{UNIT})?(?:idx|index|id|no|num|number)?"
    )
    for role, words in TIME_WORDS.items()
}
ROLES = [*ROLE_NAMES, "labels", "ignore", *TIME_WORDS, "frame", *(f"{r}_{unit}" for r in TIME_WORDS for unit in UNITS)]
STATUSES = {"start", "stop", "point", ""}
YES, NO, UNSCORED = {"1", "1.0", "1,0", "true", "yes", "x"}, {"0", "0.0", "0,0", "false", "no", ""}, {"-1", "-1.0"}
# Numbers that are neither times nor classes.
BOOKKEEPING = re.compile(
    r"|_\d+|unnamed_\d+|id|index|row|selection|channel|confidence|unfamiliar|score|probability|p_.*|.*_id"
)
OWN_REMARKS = {"reason", "guess", "confidence", "unfamiliar", "score", "probability", "likely_wrong"}  # in msf's tables

Row = Mapping[str, str]  # a sheet's cells, by column


@dataclass
class Columns:
    sheet: Sheet
    by_role: dict[str, str] = field(default_factory=dict)  # the sheet's column for each role that has one
    units: dict[str, str] = field(default_factory=dict)  # for each role that is a time
    classes: list[str] = field(default_factory=list)  # 0/1 columns, one a class
    dismissed: list[str] = field(default_factory=list)  # by the user

    def __contains__(self, role: str) -> bool:
        return role in self.by_role

    def cell(self, row: Row, role: str) -> str:
        return row.get(self.by_role[role], "") if role in self.by_role else ""

    def values(self, column: str) -> set[str]:
        return {row.get(column, "") for _, row in self.sheet.rows}

    def header(self, column: str) -> str:
        return self.sheet.headers[self.sheet.columns.index(column)]

    def unused(self) -> list[str]:
        """The columns that have values but no role."""
        taken = {*self.by_role.values(), *self.classes, *self.dismissed}
        return [column for column in self.sheet.columns if column not in taken and any(self.values(column))]

    def unknown_numbers(self) -> list[str]:
        """Unused columns that may be times."""
        return [
            column
            for column in self.unused()
            if not BOOKKEEPING.fullmatch(column)
            and not any(math.isnan(number_in(cell.replace(":", ""))) for cell in self.values(column) if cell)
        ]

    def quoted(self, columns: Sequence[str]) -> str:
        return preview((f'"{self.header(column)}"' for column in columns), limit=8)

    def describe(self) -> str | None:
        """Which column served as what, unless each is named after its role."""
        roles = {
            column: f"{role}_{self.units[role]}" if role in self.units else role
            for role, column in self.by_role.items()
        }
        unused = [column for column in self.unused() if column and column not in OWN_REMARKS]
        if not self.classes and not unused and all(column == role for column, role in roles.items()):
            return None
        parts = [f'"{self.header(column)}" as {role}' for column, role in roles.items()]
        parts += [f"{self.quoted(self.classes)} as classes"] if self.classes else []
        ignored = f" Not used: {self.quoted(unused)} (--column ROLE=NAME gives one a role)." if unused else ""
        return f"Columns read: {', '.join(parts)}.{ignored}"


def header_score(names: Sequence[str], given: Mapping[str, str]) -> int:
    """How many roles a row would fill if it were the header."""
    squashed = {name.replace("_", "") for name in names}
    named = {column_name(name) for text in given.values() for name in (text, *split_names(text))} - {""}
    roles = sum(not squashed.isdisjoint(ROLE_NAMES[role]) for role in ROLE_NAMES if role not in INDIVIDUAL_ROLES)
    times = sum(any(_unit(name, role) for name in names) for role in TIME_WORDS)
    return roles + times + len(named.intersection(names)) + ("youtube_id" in names)


def check_roles(given: Mapping[str, str]) -> None:
    for role in given:
        check_choice(
            "role", role, ROLES if role in ROLES else [*ROLES[: ROLES.index("frame") + 1], "start_ms", "start_frame"]
        )


def assign_roles(sheet: Sheet, given: Mapping[str, str]) -> Columns:
    """What the user has `given` goes first. An empty name leaves a role unfilled."""
    columns = Columns(sheet)
    settled = {_assign_given(columns, role, name) for role, name in given.items()}
    for role, names in ROLE_NAMES.items():
        if role not in settled:
            _assign_by_name(columns, role, names)
    for role in TIME_WORDS:
        if role not in settled:
            _assign_time(columns, role)
    _settle_times(columns, settled)
    _settle_individuals(columns, settled)
    if "label" not in columns and "label" not in settled:
        flags = [
            column
            for column in columns.unused()
            if not BOOKKEEPING.fullmatch(column) and set(map(str.lower, columns.values(column))) <= YES | NO | UNSCORED
        ]
        # On whole files, a lone 0/1 column is more often a remark such as "night" than the only class.
        if len(flags) > 1 or columns.units or "path" not in columns:
            columns.classes = flags
    return columns


def _assign_given(columns: Columns, given_role: str, name: str) -> str:
    """Returns the role, without its unit."""
    role, _, unit = {"frame": "time_frame"}.get(given_role, given_role).rpartition("_")
    if unit not in UNITS:
        role, unit = "label" if given_role == "labels" else given_role, ""
    names = (
        [name] if column_name(name) in columns.sheet.columns or role not in ("label", "ignore") else split_names(name)
    )
    if missing := [name for name in names if name and column_name(name) not in columns.sheet.columns]:
        headers = preview(filter(None, columns.sheet.headers), limit=30)
        raise UsageError(f'--column {given_role}: there is no column "{missing[0]}", only {headers}.')
    found = [column_name(name) for name in names if name]
    if role == "ignore":
        columns.dismissed += found
    elif len(found) > 1:
        columns.classes = found
    elif found:
        columns.by_role[role] = found[0]
        if role in TIME_WORDS:
            words = found[0].split("_")
            named = (unit for unit, pattern in UNITS.items() if any(re.fullmatch(pattern, word) for word in words))
            columns.units[role] = unit or _unit(found[0], role) or next(named, "s")
    return role


def _assign_by_name(columns: Columns, role: str, names: list[str]) -> None:
    free = {column.replace("_", ""): column for column in _free(columns)}
    found = [free[name] for name in names if name in free]
    if role == "split":  # a column named "set" may be about something else
        found = [c for c in found if c == role or all(v.lower() in SPLIT_NAMES for v in columns.values(c) if v)]
    if role == "subject":  # a column named "person" may be a class
        found = [c for c in found if c == role or not set(map(str.lower, columns.values(c))) <= YES | NO]
    if role == "status":
        found = [c for c in found if {"start"} <= set(map(str.lower, columns.values(c))) <= STATUSES]
    if found:
        _take(
            columns,
            role,
            next((column for column in found if len(found) == 1 or any(columns.values(column))), found[0]),
        )


def _assign_time(columns: Columns, role: str) -> None:
    """Seconds go before other units, where a table gives a time in several."""
    units = {column: unit for column in _free(columns) if (unit := _unit(column, role))}
    for column in list(units):  # "from" may name a place, and "end" an outcome
        if column != f"{role}_s" and any(cells := columns.values(column)) and not re.search(r"\d", "".join(cells)):
            del units[column]
    if units:
        column = min(units, key=lambda c: (c != f"{role}_s", list(UNITS).index(units[c]), not c.endswith("_s")))
        _take(columns, role, column)
        columns.units[role] = units[column]


def _settle_times(columns: Columns, given: set[str]) -> None:
    """Take back the roles that the other columns rule out."""
    by_role, units = columns.by_role, columns.units

    def drop(role: str) -> None:
        if role not in given:
            by_role.pop(role, None)
            units.pop(role, None)

    if "start" not in columns and ("end" in columns or "duration" in columns):
        # Beside a duration, "offset" is how far into the file a clip starts; beside an end, "time" is the start.
        is_offset = "duration" in columns and by_role.get("end", "").startswith("offset") and "end" not in given
        has_time = "time" in columns and ("end" in columns or _marks_moments(columns))
        if role := "end" if is_offset else "time" if has_time else None:
            by_role["start"], units["start"] = by_role.pop(role), units.pop(role)
    if "start" not in columns or "end" in columns:  # alone, it is the length of the file
        drop("duration")
    if "start" in columns or ("time" in columns and not _marks_moments(columns)):
        drop("time")
    if "time" not in columns:
        drop("status")
    if "frame" not in units.values():
        drop("fps")


def _settle_individuals(columns: Columns, given: set[str]) -> None:
    """Alone, "width" is the video's and "track" a song's. In a table with a row a frame, a box is no fixed region."""
    lacking = [role for role in REGION_ROLES if role not in columns]
    if lacking and any(role in given and role in columns for role in REGION_ROLES):
        raise UsageError(f"a region needs x, y, w and h; name the column of {lacking[0]} with --column.")
    unused = [*REGION_ROLES] * bool(lacking or "time" in columns) + ["track"] * ("tracks" not in columns)
    for role in set(unused) - given:
        columns.by_role.pop(role, None)


def _marks_moments(columns: Columns) -> bool:
    """With one value a file, "time" is when it was recorded, and "frames" how many it has."""
    if "path" not in columns or columns.by_role["time"].endswith(("_s", "_ms", "_sec", "_seconds")):
        return True
    pairs = {(columns.cell(row, "path"), columns.cell(row, "time")) for _, row in columns.sheet.rows}
    return len(pairs) > len({path for path, _ in pairs})


def _unit(column: str, role: str) -> str | None:
    """The unit that a column's name gives, if it names this role."""
    match = TIME_NAMES[role].fullmatch(column.replace("_", ""))
    if not match or (role == "time" and not (match["before"] or match["after"] or match["unit"] in ("seconds", "sec"))):
        return None
    word = match["unit"] or match["before"] or ""
    return next((unit for unit, pattern in UNITS.items() if re.fullmatch(pattern, word)), "s")


def _free(columns: Columns) -> list[str]:
    taken = {*columns.by_role.values(), *columns.classes, *columns.dismissed}
    return [column for column in columns.sheet.columns if column not in taken]


def _take(columns: Columns, role: str, column: str) -> None:
    if columns.sheet.columns.count(column) > 1:
        raise MsfError(f'two columns are named "{columns.header(column)}".')
    columns.by_role[role] = column
