"""Opening a SEQUENCE: a MOTChallenge folder, or a video with a file of detections."""

import configparser
import os
from collections.abc import Callable
from pathlib import Path

from msf.pipeline.media.boxes import Boxes
from msf.pipeline.media.kinds import is_hidden, kind_of, natural_order, without_suffix
from msf.pipeline.reader.process import survey
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.sequences.text import MAX_FRAMES, read_boxes
from msf.pipeline.system.errors import MsfError, UnreadableError, check_range, first_line, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log
from msf.pipeline.system.spreadsheets import read_text

ASSUMED_FPS = 25.0


def open_sequence(
    path: PathLike,
    *,
    detections: PathLike | None = None,
    truth: PathLike | None = None,
    fps: float | None = None,
    detect: Callable[[Path, int, tuple[int, int]], Boxes] | None = None,
) -> MotSequence:
    """`detect(footage, frames, size)` is called if there is no file of detections."""
    check_range("--fps", fps, 0.01, 10_000)
    location = Path(os.path.abspath(path))  # noqa: PTH100 (links must keep their names)
    if not location.exists():
        raise MsfError(f"no file or folder {path}.")
    info = _read_info(location)
    footage = _footage_in(location, info.get("imdir", "img1")) if location.is_dir() else location
    try:
        width, height, rate, length = (
            float(info.get(key, "0").replace(",", ".")) for key in ("imwidth", "imheight", "framerate", "seqlength")
        )
        if not all(0 <= value <= MAX_FRAMES for value in (width, height, rate, length)):
            raise ValueError("a size, rate or length is out of range")
    except ValueError as error:
        raise MsfError(f"{location / 'seqinfo.ini'}: {first_line(error)}.") from error
    size, frames = (int(width), int(height)), int(length)
    if footage:
        try:
            found = survey(footage)
        except UnreadableError as error:
            raise MsfError(f"cannot read {footage}: {error}.") from error
        size, frames = size if all(size) else found.size, found.frames
        rate = rate or (0 if footage.is_dir() else round(found.frames / found.end_s, 6))

    true_file = Path(truth) if truth else _entry(location, "gt", "gt.txt")
    true_boxes = read_boxes(true_file, frames=frames or None, is_truth=True) if true_file else None
    if file := Path(detections) if detections else _entry(location, "det", "det.txt"):
        boxes = read_boxes(file, frames=frames or None)
    elif footage and detect:
        boxes = detect(footage, frames, size)
    else:
        raise MsfError(f"{path} has no det/det.txt; name a file of detections with --detections.")
    if not all(size):
        right, bottom = (boxes.xywh[:, :2] + boxes.xywh[:, 2:]).max(0, initial=1)
        size = round(right), round(bottom)
    if not (fps or rate):
        log.info(f"{location.name} does not tell its frame rate; taking {ASSUMED_FPS:g}, which --fps changes.")
    frames = frames or max(int(table.frames.max(initial=1)) for table in (boxes, true_boxes) if table is not None)
    name = without_suffix(location.name)
    return MotSequence(name, location, footage, size, fps or rate or ASSUMED_FPS, frames, boxes, true_boxes)


def find_sequences(path: Path) -> list[Path]:
    """The sequence at `path`, or those in it, as in MOT17/train."""
    if not path.is_dir() or _is_sequence(path):
        return [path]
    inside = [entry for entry in path.iterdir() if not is_hidden(entry.name) and _is_sequence(entry)]
    return sorted(inside, key=lambda entry: natural_order(entry.name)) or [path]


def _is_sequence(folder: Path) -> bool:
    return any(_entry(folder, name) for name in ("det", "seqinfo.ini", "img1"))


def _entry(folder: Path, *names: str) -> Path | None:
    """A path below `folder`, in any letter case."""
    entries = folder.iterdir() if folder.is_dir() else ()
    found = next((entry for entry in entries if entry.name.lower() == names[0].lower()), None)
    return _entry(found, *names[1:]) if found and names[1:] else found


def _read_info(folder: Path) -> dict[str, str]:
    if not (path := _entry(folder, "seqinfo.ini")):
        return {}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string("[top]\n" + read_text(path))
    except configparser.Error as error:
        raise MsfError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return {key: value for section in parser.values() for key, value in section.items() if value}


def _footage_in(folder: Path, frames_folder: str) -> Path | None:
    if frames := _entry(folder, frames_folder):
        return frames
    files = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
    videos = [file for file in files if kind_of(file.name) == "video"]
    videos = [file for file in videos if file.stem.lower() in ("video", folder.name.lower())] or videos
    if len(videos) > 1:
        raise MsfError(
            f"{folder} holds several videos ({preview(v.name for v in videos)}); name one, with --detections."
        )
    return videos[0] if videos else folder if sum(kind_of(file.name) == "image" for file in files) > 1 else None
