"""A tracker's output, read as the individuals of one video."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.boxes.conventions import MAX_SHARE, BoxFile, Conventions
from msf.pipeline.datasets.boxes.seqinfo import read_info
from msf.pipeline.datasets.boxes.text import read_box_text
from msf.pipeline.datasets.finder import absolute
from msf.pipeline.datasets.times import FOLDER_FPS, frame_times_s
from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.track import Track
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_bytes, digest_files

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
    file, size, times_s = read_box_text(path, is_truth=True), read_info(Path(media).parent).size, None
    _check_is_tracks(file)
    with suppress(MsfError):  # a stack of frames, or a video that is away or broken, which decoding will report
        times_s = frame_times_s(media, folder_fps)
    boxes = file.boxes(Conventions(layout=file.layout or "xywh"), None if times_s is None else len(times_s) - 1, size)
    if times_s is None:
        times_s = np.arange(boxes.frames[-1] + 1, dtype=np.float64) / (folder_fps or FOLDER_FPS)
    order = np.argsort(boxes.ids, kind="stable")
    ids, starts = np.unique(boxes.ids[order], return_index=True)
    place, file_digest, tracks = absolute(path), digest_files(path), {}
    for number, of_track in zip(ids.tolist(), np.split(boxes.rows[order], starts[1:]), strict=True):
        rows = np.column_stack([of_track[:, 0] - 1, of_track[:, 2:6]])
        name, digest = file.ids.get(number) or str(number), digest_bytes(rows.tobytes() + str(size).encode())
        tracks[name] = Track(name, digest, place, file_digest, _spans_s(rows[:, 0].astype(int), times_s), size, rows)
    return tracks


def _check_is_tracks(file: BoxFile) -> None:
    if not len(file.rows) and not file.problems:
        raise MsfError(f"{file.path} has no tracks.")
    if len(file.rows) and (file.rows[:, 1] == -1).all():
        raise MsfError(f"{file.path} has detections without ids; `msf track run --detections` links them into tracks.")
    if len(file.rows) and np.abs(file.rows[:, 2:6]).max() <= MAX_SHARE:
        raise MsfError(f"{file.path}: the boxes are shares of the picture, and tracks must be in pixels.")


def _spans_s(frames: np.ndarray, times_s: Floats) -> tuple[tuple[float, float], ...]:
    """`times_s` has the start of each frame of the video, and then its end."""
    gaps_s = np.diff(times_s[frames])
    longest_s = max(LONGEST_GAP_S, GAPS_IN_STRIDES * float(np.median(gaps_s))) if len(gaps_s) else 0
    runs = np.split(frames, np.flatnonzero(gaps_s > longest_s) + 1)
    return tuple((round(float(times_s[run[0]]), 6), round(float(times_s[run[-1] + 1]), 6)) for run in runs)
