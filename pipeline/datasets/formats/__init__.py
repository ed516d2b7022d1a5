"""The formats of files with labels. A new one is a module with `recognises` and `read`, and a line in `FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass

from msf.pipeline.datasets.formats import (
    activitynet,
    audacity,
    boris_export,
    boris_project,
    clip_list,
    elan,
    kinetics,
    raven,
    table,
)
from msf.pipeline.datasets.label_file import TABLE_SUFFIXES, TEXT_SUFFIXES, LabelFile
from msf.pipeline.system.errors import MsfError


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[LabelFile], bool]
    read: Callable[[LabelFile], None]
    is_annotation: bool = True  # whether it is read when it is found beside recordings


# The first that recognises a file reads it.
FORMATS = (
    Format("BORIS project", (".boris",), lambda file: True, boris_project.read),
    Format("ELAN", (".eaf",), lambda file: True, elan.read),
    Format("ActivityNet", (".json",), activitynet.recognises, activitynet.read),
    Format("Audacity", TEXT_SUFFIXES, audacity.recognises, audacity.read),
    Format("list", TEXT_SUFFIXES, clip_list.recognises, clip_list.read, is_annotation=False),
    Format("BORIS export", TABLE_SUFFIXES, boris_export.recognises, boris_export.read),
    Format("Raven", TABLE_SUFFIXES, raven.recognises, raven.read),
    Format("Kinetics", TABLE_SUFFIXES, kinetics.recognises, kinetics.read, is_annotation=False),
    Format("table", TABLE_SUFFIXES, table.recognises, table.read),
)
LABEL_SUFFIXES = {suffix for kind in FORMATS for suffix in kind.suffixes}


def recognise(file: LabelFile) -> Format | None:
    return next((kind for kind in FORMATS if file.suffix in kind.suffixes and kind.recognises(file)), None)


def format_of(file: LabelFile) -> Format:
    if kind := recognise(file):
        return kind
    names = ", ".join(kind.name for kind in FORMATS)
    raise MsfError(f"{file.path} is empty, or in none of the formats that msf reads ({names}); save it as a CSV table.")
