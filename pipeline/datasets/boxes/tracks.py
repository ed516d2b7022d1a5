"""A tracker's output, read as the individuals of one video."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.boxes.conventions import MAX_SHARE, BoxFile, Conventions, Size, why_corners
from msf.pipeline.datasets.boxes.seqinfo import read_info
from msf.pipeline.datasets.boxes.text import read_box_text
from msf.pipeline.datasets.finder import absolute
from msf.pipeline.datasets.times import FOLDER_FPS, frame_times_s
from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.track import Track
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_bytes, digest_files
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import count, log

LONGEST_GAP_S = 3.0  # as long as the tracker fills; in a longer one, the individual is out of the picture
GAPS_IN_STRIDES = 3  # but boxes that were drawn only now and then are joined however far apart they are


@dataclass(frozen=True)
class TrackedVideo(os.PathLike[str]):
    """A video with a file of tracks. As a SOURCE, it has a clip for each track."""

    video: PathLike
    tracks: PathLike

    def __fspath__(self) -> str:
        return os.fspath(self.video)

    def __str__(self) -> str:
        return os.fspath(self)


def read_tracks(path: Path, media: str, folder_fps: float | None = None) -> dict[str, Track]:
    """By id. The boxes are in the pixels of `media`, or of the size that a seqinfo.ini beside it gives."""
    if not path.is_file():
        raise MsfError(f"no file of tracks {path}.")
    file, size, times_s = _with_ids(read_box_text(path, is_truth=True)), read_info(Path(media).parent).size, None
    with suppress(MsfError):  # a stack of frames, or a video that is away or broken, which decoding will report
        times_s = frame_times_s(media, folder_fps)
    picture_size = size or _stated_size(Path(media))
    _check_is_tracks(file, picture_size)
    frames = None if times_s is None else len(times_s) - 1
    boxes = file.boxes(Conventions("", layout=file.layout or "xywh"), frames, picture_size)
    if times_s is None:
        times_s = np.arange(boxes.frames[-1] + 1, dtype=np.float64) / (folder_fps or FOLDER_FPS)
    order = np.argsort(boxes.ids, kind="stable")
    ids, starts = np.unique(boxes.ids[order], return_index=True)
    place, file_digest, tracks = absolute(path), digest_files(path), {}
    for number, of_track in zip(ids.tolist(), np.split(boxes.rows[order], starts[1:]), strict=True):
        rows = np.column_stack([of_track[:, 0] - 1, of_track[:, 2:6]])
        name, digest = file.ids.get(number) or str(number), digest_bytes(rows.tobytes() + str(size).encode())
        spans_s = _spans_s(_frames_inside(rows, picture_size), times_s)
        tracks[name] = Track(name, digest, place, file_digest, spans_s, size, rows)
    return tracks


def _with_ids(file: BoxFile) -> BoxFile:
    """Some trackers also list the detections that are in no track."""
    has_id = file.rows[:, 1] != -1
    if has_id.all():
        return file
    if not has_id.any():
        raise MsfError(f"{file.path} has detections without ids; `msf track run --detections` links them into tracks.")
    log.info(f"{file.path}: left out {count(int((~has_id).sum()), 'detection')} without an id.")
    return replace(file, rows=file.rows[has_id], places=list(compress(file.places, has_id)))


def _stated_size(media: Path) -> Size | None:
    from msf.pipeline.media.container import stated_size  # imports FFmpeg, which most tables can do without

    with suppress(MsfError):
        return stated_size(media) if kind_of(media.name) == "video" else None
    return None


def _check_is_tracks(file: BoxFile, size: Size | None) -> None:
    if file.problems:  # which are named later
        return
    if not len(file.rows):
        raise MsfError(f"{file.path} has no tracks.")
    if np.abs(file.rows[:, 2:6]).max() <= MAX_SHARE:
        raise MsfError(f"{file.path}: the boxes are shares of the picture, and tracks must be in pixels.")
    if not file.layout and (reason := why_corners(file.rows[:, 2:6], size)):
        raise MsfError(
            f"{file.path}: the boxes look like corners: {reason}. Name its columns in a header, "
            "with frame,id,x1,y1,x2,y2 or frame,id,left,top,w,h."
        )


def _frames_inside(rows: Floats, size: Size | None) -> np.ndarray:
    """A tracker may go on guessing boxes for one who has left. A track that is never inside fails when it is read."""
    is_inside = ((rows[:, 1:3] + rows[:, 3:] > 0) & (rows[:, 1:3] < (size or np.inf))).all(1)
    return rows[is_inside | ~is_inside.any(), 0].astype(int)


def _spans_s(frames: np.ndarray, times_s: Floats) -> tuple[tuple[float, float], ...]:
    """`times_s` has the start of each frame of the video, and then its end."""
    gaps_s = np.diff(times_s[frames])
    longest_s = max(LONGEST_GAP_S, GAPS_IN_STRIDES * float(np.median(gaps_s))) if len(gaps_s) else 0
    runs = np.split(frames, np.flatnonzero(gaps_s > longest_s) + 1)
    return tuple((round(float(times_s[run[0]]), 6), round(float(times_s[run[-1] + 1]), 6)) for run in runs)
