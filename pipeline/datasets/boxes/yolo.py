"""A folder of YOLO files, one a frame. A row is class, centre x, centre y, w, h, and perhaps a score and an id."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.boxes.conventions import MAX_SHARE, BoxFile, Conventions
from msf.pipeline.datasets.boxes.text import Line, box_file, lines_of
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.kinds import is_hidden, natural_order
from msf.pipeline.system.log import count, log
from msf.pipeline.system.spreadsheets import number_in, read_text

NAME_FILES = ("classes.txt", "labels.txt", "obj.names")
SUBFOLDERS = ("labels", "obj_train_data")  # of Ultralytics' results, and of CVAT's export
NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
STRIDES, FEWEST_FOR_STRIDE = range(2, 31), 12
FORM = "class, centre x, centre y, w, h, and perhaps a score and an id"


def read_yolo_folder(
    folder: Path,
    stated: Conventions,
    *,
    frames: int | None,
    images: Sequence[str],
    names: Collection[str],
    is_truth: bool,
) -> BoxFile:
    """`images` are the stems of the sequence's frames, if it has them as files, and `names` are what it is called."""
    folder = next((folder / name for name in SUBFOLDERS if (folder / name).is_dir()), folder)
    files = [file for file in folder.iterdir() if file.suffix.lower() == ".txt" and not is_hidden(file.name)]
    files = sorted((file for file in files if file.name.lower() not in NAME_FILES), key=lambda f: natural_order(f.name))
    if not files:
        raise MsfError(f"{folder} has no .txt files. A folder of boxes has one for each frame, with rows of {FORM}.")
    positions = {stem: number for number, stem in enumerate(images, 1)}
    if all(file.stem in positions for file in files):
        numbered = {file: positions[file.stem] for file in files}
    else:
        numbered = _by_number(folder, files, names)
        _refuse_unstated_stride(folder, max(numbered.values()), frames, stated)
    lines = [
        (f"{file.name}, {place}", [str(number), *cells])
        for file, number in numbered.items()
        for place, cells in lines_of(file)
    ]
    odd = f"where {FORM} are expected; polygons and keypoints are not read"
    problems = [f"{place}: {len(cells) - 1} columns, {odd}" for place, cells in lines if not 6 <= len(cells) <= 8]
    lines = [line for line in lines if 6 <= len(line[1]) <= 8]
    found = box_file(folder, _ordered(folder, lines, is_truth=is_truth), problems, is_truth=is_truth)
    if np.abs(found.rows[:, 2:6]).max(initial=0) > MAX_SHARE and not stated.layout:
        raise MsfError(
            f"{folder}: the boxes are not shares of the picture, as YOLO's are. "
            f"If they are pixels, say how with {stated.option} cxcywh, xywh or xyxy."
        )
    found.layout, found.first_frame = "cxcywh", min(1, *numbered.values())  # frame 0 may have an empty file
    listed = class_names(folder) or class_names(folder.parent)
    found.classes = {n: name or (listed[n] if 0 <= n < len(listed) else "") for n, name in found.classes.items()}
    return found


def class_names(folder: Path) -> list[str]:
    """The lines of a file that names the classes, as YOLO's tools and CVAT write it."""
    path = next((folder / name for name in NAME_FILES if (folder / name).is_file()), None)
    return [line.strip() for line in read_text(path).splitlines() if line.strip()] if path else []


def _by_number(folder: Path, files: Sequence[Path], names: Collection[str]) -> dict[Path, int]:
    """The last number in a name is its frame. Of several videos' files, those that are named after this one."""
    videos: defaultdict[str, dict[Path, int]] = defaultdict(dict)
    for file in files:
        if match := NUMBERED.fullmatch(file.stem.partition(".rf.")[0]):  # Roboflow adds a hash
            videos[match[1].rstrip("_-. ")][file] = int(match[2])
    if not videos:
        raise MsfError(f"{folder}: no name has a frame number, as video_1.txt has, or is that of a frame's picture.")
    ours = [video for video in videos if video in names] or list(videos)
    if len(ours) > 1:
        raise MsfError(f"{folder} has the boxes of several videos ({preview(ours)}); give each a folder.")
    numbered = videos[ours[0]]
    if len(set(numbered.values())) < len(numbered):
        raise MsfError(f"{folder} has several files for one frame; keep one of each.")
    if others := [file.name for file in files if file not in numbered]:
        log.info(f"{folder}: not using {count(len(others), 'file')} of other names ({preview(others, limit=3)}).")
    return numbered


def _refuse_unstated_stride(folder: Path, last: int, frames: int | None, stated: Conventions) -> None:
    """With `vid_stride`, Ultralytics numbers the frames that it looked at: 1, 2, 3."""
    stride = next((stride for stride in STRIDES if frames and frames // stride == last), None)
    if stride and last >= FEWEST_FOR_STRIDE and not stated.every:
        raise MsfError(
            f"{folder} ends at frame {last} of {frames}, as it would if the detector had looked at one frame in "
            f"{stride} and numbered only those. If so, pass {stated.option} every{stride}; if not, every1."
        )


def _ordered(folder: Path, lines: Sequence[Line], *, is_truth: bool) -> list[Line]:
    """One number after the box is a score, or an id if all such numbers are whole."""
    lone_is_id = all(number_in(cells[6]) % 1 == 0 for _, cells in lines if len(cells) == 7)
    ordered = []
    for place, (frame, kind, *numbers) in lines:
        box, rest = numbers[:4], numbers[4:]
        identity = rest.pop() if len(rest) == 2 or (rest and lone_is_id) else ""
        if is_truth and not identity:
            raise MsfError(f"{folder}, {place}: ground truth needs an id at the end of each row.")
        ordered.append((place, [frame, identity, *box, rest[0] if rest else "1", kind, "1"]))
    return ordered
