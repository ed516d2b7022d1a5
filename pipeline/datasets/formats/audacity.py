"""Audacity's label tracks: start, end and text between tabs. A line that begins with a backslash gives frequencies."""

import re

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.spreadsheets import number_in

# Between tabs, the decimal mark follows the computer's language. Other programs write the same with commas or spaces.
LINES = (
    re.compile(r"\s*(-?\d+[.,]?\d*) *[\t;] *(-?\d+[.,]?\d*)(?: *[\t;](.*))?\s*"),
    re.compile(r"\s*(\d+\.\d+)[, ]+(\d+\.\d+)(?:[, ]+(.*))?"),
)


def recognises(file: LabelFile) -> bool:
    """Further numbers after the second would make it a table of measurements."""
    if not file.lines:  # a track without labels
        is_apart = not file.in_folder or bool(file.options.root)
        return file.suffix == ".txt" and is_apart and bool(file.finder.named_like(file.path))
    match = _match(file.lines[0][1])
    if not match or re.match(r"[-\d.]+[\t;, ]+[-\d.]+([\t;, ]|$)", (match[3] or "").strip()):
        return False
    is_exact = file.suffix == ".txt" and "\t" in match[0]
    return not file.in_folder or (is_exact and number_in(match[1]) <= number_in(match[2]))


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
        elif not line.lstrip().startswith("\\"):
            file.problems.append(f"{place}: not a start, an end and a label between tabs, as Audacity writes them")


def _match(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(line) for pattern in LINES)), None)
