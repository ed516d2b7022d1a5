"""What the folders of a SOURCE stand for: classes, groups, or only where a camera or a person has put the files."""

import re
from collections.abc import Mapping
from dataclasses import replace

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import count, log

FOLDER = "folder"  # the one column that a folder has, for --column
UNLABELLED = re.compile("unlabell?ed", re.IGNORECASE)  # no class, even among classes
NO_CLASS = re.compile(
    r"(day|week|session|cam|camera|card|sd|batch|part|trial|take)[ _-]?\d+"
    r"|(19|20)\d\d[._-]?[01]\d[._-]?[0-3]\d([ _t-][\d._-]+)?|\d\d?[._-]\d\d?[._-](19|20)\d\d"  # dates
    r"|dcim|[1-9]\d\d(gopro|media|canon|nikon|apple|msdcf|_pana|_fuji|olymp)"  # memory cards
    rf"|raw|videos|clips|footage|recordings|unsorted|{UNLABELLED.pattern}",
    re.IGNORECASE,
)


def folder_roles(columns: Mapping[str, str]) -> dict[str, str]:
    """Of what `--column` says, the part that is about folders and not about the annotation files in them."""
    about_folders = {("label", ""), ("label", FOLDER), ("group", FOLDER)}
    return {role: name for role, name in columns.items() if (role, name.lower()) in about_folders}


def with_folder_roles(clips: list[Clip], roles: Mapping[str, str], notes: Notes) -> list[Clip]:
    """`clips` come with their folder as their label."""
    if not (folders := _labels_of(clips)):
        return clips
    if roles:
        no_classes = [] if roles.get("label") else folders
    else:
        no_classes = folders if all(map(NO_CLASS.fullmatch, folders)) else list(filter(UNLABELLED.fullmatch, folders))
    if no_classes:
        taken = "groups, not classes" if "group" in roles else "no classes"
        notes.say(f"The folders {preview(no_classes, limit=3)} give {taken} (`--column label={FOLDER}` changes that).")
    if "group" in roles:
        clips = [replace(clip, group=next(iter(clip.labels), None)) for clip in clips]
    dropped = set(no_classes)
    return [clip if dropped.isdisjoint(clip.labels) else replace(clip, labels=()) for clip in clips]


def report_folder_classes(source: Source) -> None:
    """Folders may have any names, so only the user can tell that they are no classes."""
    classes = _labels_of(source.clips)
    if classes and not source.table and all(f"{label}/" in clip.file for clip in source.clips for label in clip.labels):
        names = preview(classes, limit=3)
        log.info(f"The folders give {count(len(classes), 'class')}: {names} (`--column label=` says that they do not).")


def _labels_of(clips: list[Clip]) -> list[str]:
    return list(dict.fromkeys(label for clip in clips for label in clip.labels))
