"""Audacity's label tracks: start, end and text between tabs. A line that begins with a backslash gives frequencies."""

import re

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.spreadsheets import HEADER_WITHIN_ROWS, number_in

# Between tabs, the decimal mark follows the computer's language. Other programs write the same with commas or spaces.
TIME, DECIMAL = r' *"?(-?\d+[.,]?\d*(?:[eE][+-]?\d\d?)?)"? *', r'"?(\d+\.\d+)"?'
LINES = (re.compile(rf"\s*{TIME}[\t;]{TIME}(?:[\t;](.*))?"), re.compile(rf"\s*{DECIMAL}[, ]+{DECIMAL}(?:[, ]+(.*))?"))
MORE_NUMBERS = re.compile(r"\s*[-\d.]+[\t;, ]+[-\d.]+([\t;, ]|$)")  # which make it a table of measurements


def recognises(file: LabelFile) -> bool:
    """In a folder, only as Audacity itself writes it."""
    if not file.lines:  # a track without labels
        is_apart = not file.in_folder or bool(file.options.root or file.finder.elsewhere)
        is_track = file.suffix == ".txt" and not file.path.name.lower().endswith(".selections.txt")
        return is_track and is_apart and bool(file.finder.named_like(file.path))
    if first := _match(file.lines[0][1]):
        is_exact = file.suffix == ".txt" and "\t" in first[0] and number_in(first[1]) <= number_in(first[2])
        return not MORE_NUMBERS.match(first[3] or "") and (is_exact or not file.in_folder)
    # Below a title or a faulty line.
    later = (_match(line) for _, line in file.lines[:HEADER_WITHIN_ROWS])
    has_row = any(match and re.match(r'\s*"?[^\W\d]', match[3] or "") for match in later)
    return has_row and not file.in_folder and not file.header_score


def read(file: LabelFile) -> None:
    media = file.implied_recording()
    if not file.lines:
        file.add_without_events(media)
    for number, line in file.lines:
        place = f"line {number}"
        if match := _match(line):
            label = (match[3] or "").strip().partition("\t")[0].strip(' "')  # BirdNET adds its confidence
            segment = Segment(*(round(max(0, number_in(cell)), 6) for cell in match.group(1, 2)))
            file.add(place, Clip(media, segment, (label,) if label else ()))
            if not label:
                file.notes.count("found no text, and so no class, in {}", "Audacity label", warn=True)
        elif not file.rows and not re.search(r"\d[.,]\d+\W*[\t;,]", line):
            file.notes.count("Passed over {} above the labels", "line", line.strip())
        elif not line.lstrip(' "').startswith("\\"):
            file.problems.append(f"{place}: not a start, an end and a label between tabs, as Audacity writes them")


def _match(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(line) for pattern in LINES)), None)
