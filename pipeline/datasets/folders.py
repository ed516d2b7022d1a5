"""Listing a folder: optional train/val/test folders, then class folders, then clips."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from msf.pipeline.datasets.clips import SPLIT_NAMES, Clip
from msf.pipeline.media.kinds import is_hidden, kind_of, natural_order, numbered_frames, without_suffix

MEDIA = ("video", "image", "sound")


def list_folder(root: Path, *, kinds: Collection[str] = MEDIA, frames_anywhere: bool = False) -> list[Clip]:
    """Numbered images are the frames of one clip below a class folder, or with `frames_anywhere` at any depth."""
    folders = {parts: names for parts, names in walk(root) if any(kind_of(name) in kinds for name in names)}
    tops = {parts[0].lower() for parts in folders if parts}
    class_depth = 2 if tops and tops <= SPLIT_NAMES.keys() else 1
    clips = []
    for parts, names in folders.items():
        films = {without_suffix(name) for name in names if kind_of(name) in ("video", "sound")}
        is_one_clip = "image" in kinds and not films and (frames_anywhere or len(parts) > class_depth)
        if is_one_clip and len(numbered_frames(names)) > (0 if len(parts) > class_depth else 1):
            paths = [parts]
        else:
            # Beside a video, an image is its thumbnail if it has the same name or lies outside every class.
            is_extra = [bool(films) and (without_suffix(name) in films or len(parts) != class_depth) for name in names]
            paths = [
                (*parts, name)
                for name, extra in zip(names, is_extra, strict=True)
                if kind_of(name) in kinds and not (extra and kind_of(name) == "image")
            ]
        for path in paths:
            labels = (path[class_depth - 1].strip(),) if len(path) > class_depth else ()
            split = SPLIT_NAMES[path[0].lower()] if class_depth == 2 and len(path) > 1 else None
            clips.append(Clip("/".join(path) or ".", labels=labels, split=split))
    return clips


def walk(
    root: Path, parts: tuple[str, ...] = (), above: frozenset[int] = frozenset()
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder under `root` with its visible files. Links are followed, except those that loop."""
    folder = root.joinpath(*parts)
    status = folder.stat()
    if (identity := hash((status.st_dev, status.st_ino))) in above:
        return
    with os.scandir(folder) as scan:
        entries = sorted((entry for entry in scan if not is_hidden(entry.name)), key=lambda e: natural_order(e.name))
    is_folder = [os.path.isdir(entry) if entry.is_symlink() else entry.is_dir() for entry in entries]  # noqa: PTH112
    yield parts, [entry.name for entry, flag in zip(entries, is_folder, strict=True) if not flag]
    for entry, flag in zip(entries, is_folder, strict=True):
        if flag:
            yield from walk(root, (*parts, entry.name), above | {identity})
