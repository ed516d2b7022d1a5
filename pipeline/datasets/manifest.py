"""Reading one file of labels, in any of the formats, as a source."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, ReadOptions, Source
from msf.pipeline.datasets.columns import check_roles
from msf.pipeline.datasets.events import widen_points
from msf.pipeline.datasets.finder import MediaFinder, absolute
from msf.pipeline.datasets.formats import Format, format_of
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.notes import Notes, refuse_problems
from msf.pipeline.datasets.subjects import grouped_by_subject
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.tables import Manifest, SavedTable

# For other tables that name clips.
ALIASES = dict.fromkeys(("file", "filename", "file_name", "filepath", "file_path", "video", "video_path"), "path")


def read_options(
    source: PathLike, root: PathLike | None, columns: Mapping[str, str] | None = None, folder_fps: float | None = None
) -> ReadOptions:
    roles = {**(source.columns if isinstance(source, Manifest) else {}), **(columns or {})}
    check_roles(roles)
    in_memory = isinstance(source, SavedTable)
    root = Path.cwd() if root is None and in_memory else root
    return ReadOptions(None if root is None else absolute(Path(root)), roles, folder_fps, in_memory=in_memory)


def base_folder(path: PathLike) -> Path:
    """Where a manifest's relative paths start."""
    return Path(read_options(path, None).root or Path(path).parent)


def read_manifest(
    path: PathLike,
    *,
    root: PathLike | None = None,
    must_exist: bool = True,
    paths_by_id: Mapping[str, str] | None = None,
) -> Source:
    """A table or an annotation file. Paths are relative to `root`, or else to the file."""
    notes = Notes()
    try:
        return read_label_file(
            Path(path), read_options(path, root), notes, must_exist=must_exist, paths_by_id=paths_by_id
        )
    finally:
        notes.log()


def read_label_file(
    path: Path,
    options: ReadOptions,
    notes: Notes,
    *,
    must_exist: bool = True,
    paths_by_id: Mapping[str, str] | None = None,
) -> Source:
    if not path.is_file():
        raise MsfError(f"no file {path}.")
    file = LabelFile(
        path, options, MediaFinder(Path(options.root or path.parent)), notes, must_exist, paths_by_id or {}
    )
    clips = grouped_by_subject(clips_in(file, format_of(file)), options, notes)
    if not clips:
        has_rows = not file.sheets or any(sheet.rows for sheet in file.sheets)
        fault = f"lists no clips whose files are under {absolute(file.base)}" if has_rows else "has no rows"
        raise MsfError(f"{path} {fault}.")
    return replace(rooted_source(path, clips, options), table=path, has_label_column=file.has_label_column)


def rooted_source(location: Path, clips: list[Clip], options: ReadOptions) -> Source:
    """Make the clips' absolute paths relative to their common parent."""
    root = os.path.commonpath({clip.file.rpartition("/")[0] or "/" for clip in clips})
    clips = [replace(clip, file=clip.file[len(root) :].lstrip("/")) for clip in clips]
    return Source(location, Path(root), clips, options=options)


def clips_in(file: LabelFile, kind: Format) -> list[Clip]:
    """With absolute paths. Rows that repeat a segment and its subject add their labels to it."""
    kind.read(file)
    clips: dict[tuple[object, ...], tuple[str, Clip]] = {}
    for (place, _), clip in zip(file.rows, widen_points([clip for _, clip in file.rows], file.notes), strict=True):
        start_s, end_s = clip.segment.start_s or 0, clip.segment.end_s
        identity = (clip.file, clip.segment, clip.subject, clip.scored_from_s, clip.scored_to_s)
        first_place, first = clips.setdefault(identity, (place, clip))
        if end_s is not None and end_s <= start_s:
            file.problems.append(f"{place}: end_s ({end_s:g}) is not after start_s ({start_s:g})")
        elif (first.group, first.split, first.fold) != (clip.group, clip.split, clip.fold):
            file.problems.append(f"{place}: repeats the clip of {first_place} with another group, split or fold")
        elif first is not clip:
            clips[identity] = (first_place, replace(first, labels=tuple(dict.fromkeys(first.labels + clip.labels))))
    refuse_problems(file.path, file.problems)
    return [clip for _, clip in clips.values()]
