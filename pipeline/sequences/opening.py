"""Opening a SEQUENCE: a MOTChallenge folder, or a video with a file of detections."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.boxes.conventions import BoxFile, Conventions, Size
from msf.pipeline.datasets.boxes.seqinfo import SequenceInfo, entry_in, footage_in, is_main_video, read_info
from msf.pipeline.datasets.boxes.text import read_box_text
from msf.pipeline.datasets.boxes.yolo import NAME_FILES, class_names, read_yolo_folder
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.reader.process import survey
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.system.errors import MsfError, UnreadableError, check_range, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import files_of, is_hidden, natural_order, without_suffix
from msf.pipeline.system.log import count, log

ASSUMED_FPS = 25.0
MOT17_CLASSES = ["pedestrian", "person on vehicle"]  # how its list begins


@dataclass(frozen=True)
class SequenceFiles:
    """Where the parts of a sequence are. Finding them reads only seqinfo.ini."""

    location: Path
    info: SequenceInfo
    footage: Path | None
    detections: Path | None
    truth: Path | None

    @classmethod
    def find(
        cls, path: PathLike | None, detections: PathLike | None = None, truth: PathLike | None = None
    ) -> SequenceFiles:
        for given in (path, detections, truth):
            if given and not Path(given).exists():
                raise MsfError(f"no file or folder {given}.")
        if path is None:  # nothing but boxes
            return cls(
                Path("the sequence"), SequenceInfo(), None, Path(detections or ""), Path(truth) if truth else None
            )
        location = Path(os.path.abspath(path))  # noqa: PTH100 (links must keep their names)
        info = read_info(location)
        return cls(
            location,
            info,
            footage_in(location, info.frames_folder) if location.is_dir() else location,
            Path(detections) if detections else entry_in(location, "det", "det.txt") or entry_in(location, "labels"),
            Path(truth) if truth else entry_in(location, "gt", "gt.txt"),
        )

    def inputs(self) -> list[Path]:
        """Every file that is read, and those that the sequence has although others were named in their place."""
        usual = [entry_in(self.location, *names) for names in (("seqinfo.ini",), ("det", "det.txt"), ("gt", "gt.txt"))]
        paths = [path for path in (self.location, self.detections, self.truth, *usual) if path]
        folders = [path for path in (self.detections, self.truth) if path and path.is_dir()]
        paths += [file for folder in folders for file in folder.rglob("*.txt")]
        paths += [self.truth.parent / name for name in NAME_FILES] if self.truth else []
        return paths + (files_of(self.footage) if self.footage else [])

    def would_be_footage(self, video: Path) -> bool:
        """Whether a new video at this path would compete with the footage when the folder is opened again."""
        if video.parent.resolve() != self.location.resolve():
            return False
        if not self.footage or self.footage == self.location:
            return True
        return self.footage.is_file() and (is_main_video(video) or not is_main_video(self.footage))


def open_sequence(
    files: SequenceFiles,
    *,
    detections_as: str | Sequence[str] | None = None,
    truth_as: str | Sequence[str] | None = None,
    fps: float | None = None,
    detect: Callable[[MotSequence], tuple[Boxes, dict[int, str]]] | None = None,
) -> MotSequence:
    """`detect` gives the boxes and their classes, if there is no file of detections."""
    check_range("--fps", fps, 0.01, 10_000)
    stated = Conventions.parse("--detections-as", detections_as), Conventions.parse("--truth-as", truth_as)
    size, rate, frames = _picture_facts(files)
    detected, true = (
        _read(files, path, conventions, frames, is_truth=is_truth) if path else None
        for path, conventions, is_truth in zip((files.detections, files.truth), stated, (False, True), strict=True)
    )
    if (
        detected
        and true
        and not true.rows[:, 0].all()
        and detected.hides_first_frame(frames)
        and stated[0].first_frame is None
    ):
        raise MsfError(
            f"{true.path} counts frames from 0, and {detected.path} does not show where it starts. "
            "Say so with --detections-as from0 or from1."
        )
    truth = _with_scored_classes(true.path, true.boxes(stated[1], frames, size), true.classes) if true else None
    if not (fps or rate):
        log.info(f"{files.location.name} does not tell its frame rate; taking {ASSUMED_FPS:g}, which --fps changes.")
    name, fps = without_suffix(files.location.name), fps or rate or ASSUMED_FPS
    if detected:
        boxes, classes = detected.boxes(stated[0], frames, size), detected.classes if stated[0].has_classes else {}
    elif files.footage and detect and frames and size:
        boxes, classes = detect(MotSequence(name, files.location, files.footage, size, fps, frames, Boxes.of([])))
    else:
        raise MsfError(f"{files.location} has no det/det.txt; name a file of detections with --detections.")
    if len(classes) > 1:
        log.info(f"The detections have {len(classes)} classes, which are tracked apart: {_listed(classes)}.")
    if not size:
        right, bottom = (boxes.xywh[:, :2] + boxes.xywh[:, 2:]).max(0, initial=1)
        size = round(right), round(bottom)
    frames = frames or max(int(table.frames.max(initial=1)) for table in (boxes, truth) if table is not None)
    return MotSequence(name, files.location, files.footage, size, fps, frames, boxes, truth, classes)


def _picture_facts(files: SequenceFiles) -> tuple[Size | None, float | None, int | None]:
    """The size, the frame rate and the number of frames, as far as seqinfo.ini and the footage tell them."""
    info = files.info
    if not files.footage:
        return info.size, info.fps, info.frames
    try:
        found = survey(files.footage)
    except UnreadableError as error:
        raise MsfError(f"cannot read {files.footage}: {error}.") from error
    measured_rate = None if files.footage.is_dir() else round(found.frames / found.end_s, 6)
    return info.size or found.size, info.fps or measured_rate, found.frames


def _read(files: SequenceFiles, path: Path, stated: Conventions, frames: int | None, *, is_truth: bool) -> BoxFile:
    if not path.is_dir():
        return read_box_text(path, is_truth=is_truth)
    images = [file.stem for file in files_of(files.footage)] if files.footage and files.footage.is_dir() else []
    names = [without_suffix(place.name) for place in (files.location, files.footage) if place]
    return read_yolo_folder(path, stated, frames=frames, images=images, names=names, is_truth=is_truth)


def _with_scored_classes(path: Path, truth: Boxes, classes: dict[int, str]) -> Boxes:
    """All classes are scored, unless labels.txt shows them to be MOT17's, of which only pedestrians are."""
    listed = [] if path.is_dir() else class_names(path.parent)
    if [name.lower().replace("_", " ") for name in listed[:2]] == MOT17_CLASSES:
        truth.rows[truth.classes != 1, 6] = 0
    names = classes | {number: name for number, name in enumerate(listed, 1) if not classes.get(number)}
    scored = {number: names.get(number, "") for number in np.unique(truth.classes[truth.counts]).tolist()}
    if len(scored) > 1:
        log.info(f"The ground truth has {len(scored)} classes, which are all scored, as one: {_listed(scored)}.")
    if not scored and len(truth):
        log.warning(f"there are no scores: the seventh column of {path} marks every box with 0, as one to ignore.")
    elif ignored := len(np.unique(truth.ids[~truth.counts])):
        log.info(f"{path} marks boxes of {count(ignored, 'id')} as ones to ignore; they are not scored.")
    return truth


def _listed(classes: dict[int, str]) -> str:
    return preview((f"{number} {name}".strip() for number, name in classes.items()), limit=10)


def find_sequences(path: Path) -> list[Path]:
    """The sequence at `path`, or those in it, as in MOT17/train."""
    if not path.is_dir() or _is_sequence(path):
        return [path]
    inside = [entry for entry in path.iterdir() if not is_hidden(entry.name) and _is_sequence(entry)]
    return sorted(inside, key=lambda entry: natural_order(entry.name)) or [path]


def _is_sequence(folder: Path) -> bool:
    return any(entry_in(folder, name) for name in ("det", "seqinfo.ini", "img1"))
