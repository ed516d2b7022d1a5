"""A folder of recordings with annotation files among them, or a folder of annotation files alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, ReadOptions
from msf.pipeline.datasets.finder import MediaFinder, absolute
from msf.pipeline.datasets.formats import LABEL_SUFFIXES, Format, recognise
from msf.pipeline.datasets.label_file import LabelFile, NoRecordingError
from msf.pipeline.datasets.manifest import clips_in
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.datasets.predicted import predicted_recordings
from msf.pipeline.datasets.subjects import grouped_by_subject
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.kinds import kind_of

UNMISTAKABLE = (".selections.txt", ".boris", ".eaf")


def with_annotations(
    folder: Path, clips: list[Clip], others: list[str], options: ReadOptions, notes: Notes, *, recordings: bool
) -> tuple[list[Clip], list[str]]:
    """The folder's clips as the annotation files among its `others` label them, and the files that remain unused.

    Of `recordings`, often only a few are annotated. Among clips in class folders, a few annotation files are strays.
    """
    if all(kind_of(clip.file) in ("image", "features") for clip in clips):
        return clips, others
    reading = Notes()
    rows, unused = read_annotations(folder, others, options, reading)
    if unused == others:
        return clips, others
    by_path = {absolute(folder, clip.file): clip for clip in clips}
    for path in sorted({row.file for row in rows} - by_path.keys()):
        reading.count("left out the annotations of {} outside the folder", "recording", path, warn=True)
    rows = [
        replace(row, file=clip.file, split=row.split or clip.split, group=clip.group or row.group)
        for row in rows
        if (clip := by_path.get(row.file))
    ]
    annotated = {row.file for row in rows}
    are_strays = not (recordings or options.columns) and 2 * len(annotated) < len(clips)
    if are_strays and any(clip.labels for clip in clips):
        example = min(set(others).difference(unused))
        notes.say(
            f"only {len(annotated):,} of the {len(clips):,} clips have annotations, so the class folders give the "
            f"labels. To use the annotations, pass --recordings, name a file such as {example}, or put them in a "
            "folder apart.",
            warn=True,
        )
        return clips, others
    notes.include(reading)
    unannotated = [replace(clip, labels=()) for clip in clips if clip.file not in annotated]
    for clip in unannotated:
        notes.count("Found no annotations, and so no labels, for {}", "file", clip.file)
    return rows + unannotated, unused


def read_annotations(
    folder: Path, names: list[str], options: ReadOptions, notes: Notes
) -> tuple[list[Clip], list[str]]:
    """The rows of those files that are annotation files, with absolute paths, and the names of the other files."""
    finder = (
        MediaFinder(Path(options.root)) if options.root else MediaFinder(folder, predicted_recordings(folder, options))
    )
    rows: list[Clip] = []
    files = {name: partial(LabelFile, folder / name, options, finder, notes, in_folder=True) for name in names}
    kinds = {name: kind for name in names if (kind := _annotation_format(files[name]()))}
    annotated: set[str] = set()
    read = {name: _rows_of(files[name](is_one_of_many=len(kinds) > 1), kind) for name, kind in kinds.items()}
    if None in read.values():  # a table without rows names no recording, which may lie beside those that others name
        beside = MediaFinder(finder.folder, _media_beside({row.file for found in read.values() for row in found or ()}))
        for name in [name for name, found in read.items() if found is None]:
            read[name] = _rows_of(replace(files[name](is_one_of_many=True), finder=beside), kinds[name])
    for name, kind in kinds.items():
        if (found := read[name]) is None:
            notes.count(
                "left out {} named after no recording (--root names their folder)", "annotation file", name, warn=True
            )
            continue
        notes.count(f"Read {{}} ({kind.name})", "annotation file", name)
        recordings = {row.file for row in found}
        if recordings & annotated:
            notes.count("joined {} with another on the same recording", "annotation file", name, warn=True)
        annotated |= recordings
        rows += found
    return grouped_by_subject(list(dict.fromkeys(rows)), options, notes), [name for name in names if name not in kinds]


def _rows_of(file: LabelFile, kind: Format) -> list[Clip] | None:
    """None if its recording is not found."""
    try:
        return clips_in(file, kind)
    except NoRecordingError:
        return None


def _media_beside(recordings: set[str]) -> list[str]:
    folders = sorted({Path(recording).parent for recording in recordings})
    return [str(file) for folder in folders for file in folder.glob("[!.]*") if kind_of(file.name)]


def _annotation_format(file: LabelFile) -> Format | None:
    if file.suffix not in LABEL_SUFFIXES or file.path.name.startswith("~$") or not file.path.is_file():
        return None
    try:
        kind = recognise(file)
    except MsfError, OSError:  # it is counted among the files that are left out
        if file.path.name.lower().endswith(UNMISTAKABLE):
            raise
        return None
    return kind if kind and kind.is_annotation else None
