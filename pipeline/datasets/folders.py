"""Listing a folder: optional train/val/test folders, then class folders, then clips."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from msf.pipeline.datasets.clips import SPLIT_NAMES, Clip
from msf.pipeline.media.probing import is_stack, kind_of_file
from msf.pipeline.system.kinds import MEDIA, is_hidden, kind_of, natural_order, numbered_frames, without_suffix


def list_folder(root: Path) -> list[Clip]:
    return scan_folder(root)[0]


def scan_folder(
    root: Path, *, kinds: Collection[str] = MEDIA, frames_anywhere: bool = False, every_image: bool = False
) -> tuple[list[Clip], list[str]]:
    """The clips, and the files that are part of none.

    Numbered images are the frames of one clip below a class folder, or with `frames_anywhere` at any depth. Beside a
    video, an image is a thumbnail if it has the same name or, unless `every_image`, if it lies outside every class.
    """
    others: list[str] = []
    folders = {parts: _kinds_in(root.joinpath(*parts), names) for parts, names in walk(root, hidden=others)}
    tops = {parts[0].lower() for parts, found in folders.items() if parts and any(k in kinds for k in found.values())}
    class_depth = 2 if _are_splits(tops) else 1
    clips = []
    for parts, names in folders.items():
        recordings = {without_suffix(name) for name, kind in names.items() if kind in ("video", "sound")}
        may_be_frames = "image" in kinds and not recordings and (frames_anywhere or len(parts) > class_depth)
        frames = numbered_frames(names) if may_be_frames else []
        if len(frames) > (0 if len(parts) > class_depth else 1):
            used, paths = frames, [parts]
        else:
            keeps_images = not recordings or every_image or len(parts) == class_depth
            used = [
                name
                for name, kind in names.items()
                if kind in kinds and (kind != "image" or (keeps_images and without_suffix(name) not in recordings))
            ]
            paths = [(*parts, name) for name in used]
        others += ["/".join((*parts, name)) for name in sorted(set(names).difference(used), key=natural_order)]
        for path in paths:
            split = SPLIT_NAMES.get(path[0].lower()) if class_depth == 2 and len(path) > 1 else None
            has_class = len(path) > class_depth and (split or class_depth == 1)
            labels = (path[class_depth - 1].strip(),) if has_class else ()
            clips.append(Clip("/".join(path) or ".", labels=labels, split=split))
    return clips, others


def walk(
    root: Path, *, skip_unreadable: bool = False, hidden: list[str] | None = None
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder under `root` with its visible files. Links are followed, except those that loop.

    Hidden media are added to `hidden`, but for the "._" companions that macOS leaves.
    """

    def visit(parts: tuple[str, ...], above: frozenset[tuple[int, int]]) -> Iterator[tuple[tuple[str, ...], list[str]]]:
        folder = root.joinpath(*parts)
        if skip_unreadable and not os.access(folder, os.R_OK | os.X_OK):
            return
        status = folder.stat()
        if (identity := (status.st_dev, status.st_ino)) in above:
            return
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: natural_order(entry.name))
        files, folders = list[str](), list[str]()
        for entry in entries:
            if not is_hidden(entry.name):
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
                (folders if is_folder else files).append(entry.name)
            elif hidden is not None and kind_of(entry.name) and not entry.name.startswith("._"):
                hidden.append("/".join((*parts, entry.name)))
        yield parts, files
        for name in folders:
            yield from visit((*parts, name), above | {identity})

    return visit((), frozenset())


def _are_splits(folders: Collection[str]) -> bool:
    """A lone "train" among other folders is a class. A folder beside several splits may hold copies, so it has none."""
    splits = {SPLIT_NAMES.get(name) for name in folders}
    return bool(folders) and (None not in splits or ("train" in splits and len(splits - {None}) > 1))


def _kinds_in(folder: Path, names: list[str]) -> dict[str, str | None]:
    """By suffix, and else by content. Images are opened only if the folder's first or last is a stack of frames."""
    kinds = {name: kind_of(name) or kind_of_file(folder / name) for name in names}
    images = [name for name, kind in kinds.items() if kind == "image"]
    if any(is_stack(folder / name) for name in {*images[:1], *images[-1:]}):
        kinds |= {name: kind_of_file(folder / name) for name in images}
    return kinds
