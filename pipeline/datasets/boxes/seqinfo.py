"""A MOTChallenge folder: its seqinfo.ini, and its footage."""

import configparser
from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.datasets.boxes.conventions import MAX_FRAMES, Size
from msf.pipeline.system.errors import MsfError, first_line, preview
from msf.pipeline.system.kinds import is_hidden, kind_of
from msf.pipeline.system.spreadsheets import read_text


@dataclass(frozen=True)
class SequenceInfo:
    """None is what the file leaves out."""

    size: Size | None = None  # of the picture that the boxes refer to
    fps: float | None = None
    frames: int | None = None
    frames_folder: str = "img1"


def read_info(folder: Path) -> SequenceInfo:
    if not (path := entry_in(folder, "seqinfo.ini")):
        return SequenceInfo()
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string("[top]\n" + read_text(path))
    except configparser.Error as error:
        raise MsfError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    info = {key: value for section in parser.values() for key, value in section.items() if value}
    keys = ("imwidth", "imheight", "framerate", "seqlength")
    try:
        width, height, rate, length = (float(info.get(key, "0").replace(",", ".")) for key in keys)
        if not all(0 <= value <= MAX_FRAMES for value in (width, height, rate, length)):
            raise ValueError("a size, rate or length is out of range")
    except ValueError as error:
        raise MsfError(f"{path}: {first_line(error)}.") from error
    size = (int(width), int(height)) if min(width, height) >= 1 else None
    return SequenceInfo(size, rate or None, int(length) or None, info.get("imdir", SequenceInfo.frames_folder))


def entry_in(folder: Path, *names: str) -> Path | None:
    """A path below `folder`, in any letter case."""
    entries = folder.iterdir() if folder.is_dir() else ()
    found = next((entry for entry in entries if entry.name.lower() == names[0].lower()), None)
    return entry_in(found, *names[1:]) if found and names[1:] else found


def footage_in(folder: Path, frames_folder: str) -> Path | None:
    if frames := entry_in(folder, frames_folder) or entry_in(folder, "images"):
        return frames
    files = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
    videos = [file for file in files if kind_of(file.name) == "video"]
    videos = [file for file in videos if is_main_video(file)] or videos
    if len(videos) > 1:
        raise MsfError(
            f"{folder} holds several videos ({preview(v.name for v in videos)}); name one, with --detections."
        )
    return videos[0] if videos else folder if sum(kind_of(file.name) == "image" for file in files) > 1 else None


def is_main_video(file: Path) -> bool:
    return file.stem.lower() in ("video", file.absolute().parent.name.lower())
