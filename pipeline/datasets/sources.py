"""Choosing the reader for a SOURCE."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from msf.pipeline.datasets.annotated import read_annotations, with_annotations
from msf.pipeline.datasets.boxes.seqinfo import footage_in, read_info
from msf.pipeline.datasets.boxes.tracks import TrackedVideo, read_tracks
from msf.pipeline.datasets.clips import Clip, ReadOptions, Source
from msf.pipeline.datasets.finder import absolute
from msf.pipeline.datasets.folder_roles import folder_roles, with_folder_roles
from msf.pipeline.datasets.folders import scan_folder
from msf.pipeline.datasets.formats import LABEL_SUFFIXES
from msf.pipeline.datasets.manifest import read_label_file, read_options, rooted_source
from msf.pipeline.datasets.notes import Notes
from msf.pipeline.datasets.predicted import predicted_names, without_predictions
from msf.pipeline.media.probing import kind_of_file
from msf.pipeline.media.segment import Segment
from msf.pipeline.system.errors import MsfError, UsageError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import MEDIA, kind_of

MANIFEST_NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")


def list_source(
    source: PathLike,
    *,
    root: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    folder_fps: float | None = None,
    kinds: Collection[str] = MEDIA,
    frames_anywhere: bool = False,
    to_predict: bool = False,
    recordings: bool = False,
    stored_files: Callable[[], dict[str, str]] = dict,
) -> Source:
    """Every clip of a folder, a file of labels or a single media file. Says how it was read and what was left out.

    `to_predict` takes a folder's files whole, whatever annotations lie beside them, and photographs among videos too.
    `stored_files` gives the paths of a store's files by id, for the outputs of `predict`, which may name them so.
    """
    path, options, notes = Path(absolute(Path(source))), read_options(source, root, columns, folder_fps), Notes()
    if "://" in str(source) and not path.exists():  # which is not repeated, since it may hold a password
        raise UsageError("a source is a URL. Only `msf predict --live` reads streams; download a file first.")
    if not path.exists():
        raise MsfError(f"no file or folder {source}.")
    if isinstance(source, TrackedVideo):
        return _tracked_source(path, Path(source.tracks), options)
    read = partial(
        read_source, path, kinds=kinds, frames_anywhere=frames_anywhere, to_predict=to_predict, recordings=recordings
    )
    try:
        if root is None and path.is_dir() and (names := set(predicted_names(path))):
            options = replace(
                options, stored_files={name: file for name, file in stored_files().items() if name in names}
            )
        try:
            listed = read(options, notes)
        except MsfError as error:
            if root is not None or path.is_dir() or not (files := stored_files()):
                raise
            notes = Notes()
            listed = _read_by_ids(path, replace(options, stored_files=files), notes, error)
        if listed.table and path.is_dir():
            _count_unlisted(listed, path, notes)
        return listed
    finally:
        notes.log()


def read_source(
    path: Path,
    options: ReadOptions,
    notes: Notes,
    *,
    kinds: Collection[str] = MEDIA,
    frames_anywhere: bool = False,
    to_predict: bool = False,
    recordings: bool = False,
    must_exist: bool = True,
) -> Source:
    """Its location is resolved, so that it is one source by whichever link it is reached."""
    if table := manifest_in(path) if path.is_dir() else path if path.suffix.lower() in LABEL_SUFFIXES else None:
        location = table.parent if table == manifest_in(table.parent) else table  # the same SOURCE as its folder
        return replace(read_label_file(table, options, notes, must_exist=must_exist), location=location.resolve())
    if not path.is_dir():
        return Source(path.resolve(), path.parent, [Clip(path.name)], options=options)
    clips, others = scan_folder(path, kinds=kinds, frames_anywhere=frames_anywhere, every_image=to_predict)
    others = others if to_predict else without_predictions(path, others, notes)
    if not clips:
        rows, unused = read_annotations(path, others, options, notes)
        if rows:
            _count_left_out(unused, notes, may_hold_labels=True)
            return rooted_source(path.resolve(), rows, options)
        found = f", only {preview(others, limit=3)}" if others else ""
        raise MsfError(f"{path} holds no {' or '.join(sorted(kinds))} files{found}.")
    roles, unused = folder_roles(options.columns), others
    of_tables = replace(options, columns={role: name for role, name in options.columns.items() if role not in roles})
    if not to_predict:
        clips = with_folder_roles(clips, roles, on_folders := Notes())
        clips, unused = with_annotations(path, clips, others, of_tables, notes, recordings=recordings)
        if len(unused) == len(others):
            notes.include(on_folders)
    if of_tables.columns and len(unused) == len(others):
        raise UsageError(
            f"--column is given, but {path} has no manifest.csv or annotation file; name the table itself."
        )
    _count_left_out(unused, notes, may_hold_labels=not to_predict)
    if clips[0].file == ".":
        return Source(path.resolve(), path.parent, [Clip(path.name)], options=options)
    return Source(path.resolve(), path, clips, options=options)


def _tracked_source(video: Path, tracks_file: Path, options: ReadOptions) -> Source:
    """A MOTChallenge folder stands for its footage."""
    footage = footage_in(video, read_info(video).frames_folder) if video.is_dir() else video
    if not footage or not (footage.is_dir() or kind_of_file(footage) == "video"):
        raise UsageError(f"--tracks goes with a video or a folder of frames, and {video} is neither.")
    tracks = read_tracks(tracks_file, str(footage), options.folder_fps)
    clips = [Clip(footage.name, Segment(individual=track)) for track in tracks.values()]
    return Source(footage.resolve(), footage.parent, clips, options=options)


def manifest_in(folder: Path) -> Path | None:
    found = {file.name.lower(): file for file in folder.glob("[Mm][Aa][Nn]*")}
    return next((found[name] for name in MANIFEST_NAMES if name in found), None)


def _read_by_ids(table: Path, options: ReadOptions, notes: Notes, error_by_paths: MsfError) -> Source:
    """All its rows must be ids, so that a file that is missing is not taken for its namesake in the store."""
    try:
        listed = read_source(table, options, notes)
    except MsfError as error:
        has_fewer_faults = str(error).count("\n") < str(error_by_paths).count("\n")
        raise (error if has_fewer_faults else error_by_paths) from None
    notes.say(f"The paths of {table.name} are taken as ids of the store, and so are files under {listed.root}.")
    used = {absolute(listed.root, clip.file) for clip in listed.clips}
    files = {name: file for name, file in options.stored_files.items() if file in used}
    return replace(listed, options=replace(options, stored_files=files))


def _count_left_out(files: list[str], notes: Notes, *, may_hold_labels: bool) -> None:
    for file in files:
        if "/." in f"/{file}":
            notes.count("Left out {}", "hidden file", file)
        elif kind_of(file) == "image":
            notes.count("Left out {} beside videos or numbered frames", "image", file)
        elif may_hold_labels and Path(file).suffix.lower() in LABEL_SUFFIXES:
            notes.count("Did not read {} (one that holds labels can be the SOURCE)", "table or text file", file)
        else:
            notes.count("Left out {} of other kinds", "file", file)


def _count_unlisted(source: Source, folder: Path, notes: Notes) -> None:
    listed = {absolute(source.root, clip.file) for clip in source.clips}
    for clip in scan_folder(folder)[0]:
        if absolute(folder, clip.file) not in listed:
            notes.count("Left out {} that the manifest does not list", "file", clip.file)
