"""Choosing the reader for a SOURCE."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.folders import MEDIA, list_folder
from msf.pipeline.datasets.lists import read_list_source
from msf.pipeline.datasets.manifest import read_manifest
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike

MANIFEST_NAME = "manifest.csv"


def list_source(
    source: PathLike, *, root: PathLike | None = None, kinds: Collection[str] = MEDIA, frames_anywhere: bool = False
) -> Source:
    """Every clip of a folder, a manifest, a published list or a single file."""
    listed = _read(source, root, kinds, frames_anywhere)
    return replace(listed, location=listed.location.resolve())  # one source, by whichever link it is reached


def manifest_in(folder: Path) -> Path | None:
    return next((file for file in folder.iterdir() if file.name.lower() == MANIFEST_NAME), None)


def _read(source: PathLike, root: PathLike | None, kinds: Collection[str], frames_anywhere: bool) -> Source:
    path = Path(os.path.abspath(source))  # noqa: PTH100 (links must keep their names)
    base = None if root is None else Path(root)
    if not path.exists():
        raise MsfError(f"no file or folder {source}.")
    if path.is_dir():
        if manifest := manifest_in(path):
            return replace(read_manifest(manifest, root=base), location=path)
        clips = list_folder(path, kinds=kinds, frames_anywhere=frames_anywhere)
        if not clips:
            raise MsfError(f"{source} holds no {' or '.join(sorted(kinds))} files.")
        return Source(path, path.parent, [Clip(path.name)]) if clips[0].file == "." else Source(path, path, clips)
    if path.name.lower() == MANIFEST_NAME:  # the same SOURCE as its folder
        return replace(read_manifest(path, root=base), location=path.parent)
    if path.suffix.lower() in (".csv", ".tsv"):
        return read_manifest(path, root=base)
    if path.suffix.lower() == ".txt":
        return read_list_source(path, root=base)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise MsfError(f'{source} is a workbook; save it as "CSV UTF-8".')
    return Source(path, path.parent, [Clip(path.name)])
