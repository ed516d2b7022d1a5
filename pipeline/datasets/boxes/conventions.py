"""What a file of boxes leaves unsaid: corners or sizes, pixels or shares of the picture, and its first frame."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from msf.pipeline.datasets.notes import refuse_problems
from msf.pipeline.media.boxes import Boxes, Floats
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import MsfError, UsageError, check_choice
from msf.pipeline.system.kinds import natural_order
from msf.pipeline.system.log import log

LAYOUTS = ("xywh", "xyxy", "cxcywh")
MAX_BOXES_A_FRAME = 2000
MAX_FRAMES = 10_000_000
MAX_COORDINATE_PX = 1e6
MAX_SHARE = 1.5  # if no number of any box is larger, they are shares of the picture
FEWEST_FOR_EVIDENCE = 10  # boxes
EDGE_TOLERANCE = 0.01  # of the picture

Size = tuple[int, int]


@dataclass(frozen=True)
class Conventions:
    """What the user states with `option`. Whatever is None is worked out from the file."""

    option: str = "--detections-as"  # empty if there is none
    layout: str | None = None
    first_frame: int | None = None
    every: int | None = None  # the file numbers only every nth frame
    has_classes: bool = True

    @classmethod
    def parse(cls, option: str, text: str | Sequence[str] | None) -> Conventions:
        words = [word.lower() for word in split_names(text)]
        every = [int(word[5:]) for word in words if re.fullmatch(r"every[1-9]\d{0,5}", word)]
        for word in (word for word in words if word not in [f"every{number}" for number in every]):
            check_choice(f"word for {option}", word, (*LAYOUTS, "from0", "from1", "every2", "every3", "one-class"))
        layouts = [word for word in words if word in LAYOUTS]
        firsts = [int(word[4:]) for word in words if word.startswith("from")]
        if max(len(layouts), len(firsts), len(every)) > 1:
            raise UsageError(f"{option} {','.join(words)} contradicts itself.")
        layout, first, step = next(iter(layouts), None), next(iter(firsts), None), next(iter(every), None)
        return cls(option, layout, first, step, "one-class" not in words)


@dataclass
class BoxFile:
    """A file's numbers as they stand in it, in the columns of `Boxes`, and what its format says about them."""

    path: Path
    rows: Floats
    places: Sequence[str]  # where each row is, for messages
    problems: list[str]
    layout: str | None = None
    first_frame: int = 1  # unless the frame numbers show otherwise
    classes: dict[int, str] = field(default_factory=dict)  # all that occur, with their names or ""
    ids: dict[int, str] = field(default_factory=dict)  # likewise
    has_ids: bool = False  # whether they count, so that none may be in a frame twice

    def boxes(self, stated: Conventions, frames: int | None, size: Size | None) -> Boxes:
        """As left, top, width and height in pixels, with frames from 1. Every faulty row is named."""
        rows = self.rows.copy()
        if len(rows):
            rows[:, 0] = self._frames(stated, frames)
            rows[:, 2:6] = self._pixels(stated, size)
        self._check(rows, frames)
        if not len(rows):
            log.warning(f"{self.path} has no boxes.")
        if size and (outside := int((rows[:, 2:4] + rows[:, 4:6] / 2 > size).any(1).sum())) > len(rows) / 4:
            log.warning(
                f"{outside:,} of the {len(rows):,} boxes of {self.path} lie mostly outside the picture of "
                f"{size[0]}x{size[1]}. If they refer to another size, give it as imWidth and imHeight in seqinfo.ini."
            )
        if not stated.has_classes:
            rows[:, 7] = 1
        return Boxes.of(rows)

    def hides_first_frame(self, frames: int | None) -> bool:
        """Whether neither its format nor its numbers tell if it counts from 0 or from 1."""
        numbers = self.rows[:, 0]
        return bool(self.first_frame and len(numbers) and numbers.min() > 1 and numbers.max() != frames)

    def _frames(self, stated: Conventions, frames: int | None) -> Floats:
        numbers, first = self.rows[:, 0], stated.first_frame
        if first is None:
            first = 0 if (numbers == 0).any() else 1 if numbers.max() == frames else self.first_frame
            if first == 0:
                is_sure = (numbers == 0).any() or not stated.option
                hint = "" if is_sure else f" If it does not, pass {stated.option} from1."
                log.info(f"{self.path} counts frames from 0, so its frame 0 is frame 1 here and in the output.{hint}")
        return np.asarray(numbers * (stated.every or 1) + 1 - first)

    def _pixels(self, stated: Conventions, size: Size | None) -> Floats:
        values, layout = self.rows[:, 2:6], stated.layout or self.layout
        are_shares = bool(np.abs(values).max() <= MAX_SHARE)
        if are_shares:
            if not size:
                raise MsfError(
                    f"{self.path}: the boxes are shares of the picture, whose size is unknown. "
                    "Give pixels, or the video, or a seqinfo.ini with imWidth and imHeight."
                )
            log.info(f"{self.path}: the boxes are shares of the picture, which is {size[0]}x{size[1]}.")
            values = values * (size * 2)
        return as_xywh(values, layout or self._layout(values, size, stated.option, are_shares=are_shares))

    def _layout(self, values: Floats, size: Size | None, option: str, *, are_shares: bool) -> str:
        """MOTChallenge's, unless the boxes make sense only as corners. In real doubt, the user must say."""
        outside = {name: _past_the_edge(as_xywh(values, name), size) for name in LAYOUTS}
        is_enough, total = len(values) >= FEWEST_FOR_EVIDENCE, len(values)
        if reason := why_corners(values, size):
            log.warning(
                f"the boxes of {self.path} look like corners (x1, y1, x2, y2), and are read so: {reason}. "
                f"{option} xyxy or xywh settles it."
            )
            return "xyxy"
        if _may_be_corners(values):
            as_sizes, as_corners = _size_variances(values)
            if is_enough and as_corners < 1.25 * as_sizes - 1:
                raise MsfError(
                    f"{self.path}: the boxes make as much sense as x, y, w, h as they do as corners x1, y1, x2, y2. "
                    f"Say which with {option} xywh or {option} xyxy."
                )
            if is_enough and as_corners < 3 * as_sizes:
                log.info(f"{self.path} is read as x, y, w, h. If its boxes are corners, pass {option} xyxy.")
        fit_as_centres = not outside["cxcywh"] and is_enough and outside["xywh"] > total / 10
        if fit_as_centres or (are_shares and outside["cxcywh"] <= outside["xywh"]):
            raise MsfError(
                f"{self.path}: x and y may be the boxes' centres. As top left corners, {outside['xywh']:,} of "
                f"{total:,} boxes pass the edge of the picture, and as centres {outside['cxcywh']:,}. "
                f"Say which with {option} xywh or {option} cxcywh."
            )
        return "xywh"

    def _check(self, rows: Floats, frames: int | None) -> None:
        numbers, problems = rows[:, 0], list(self.problems)
        end = f"the end: the sequence has {frames:,} frames" if frames else f"the limit of {MAX_FRAMES:,}"
        shift = (
            ", and this file counts from 0" if (numbers != self.rows[:, 0]).any() and not self.rows[:, 0].all() else ""
        )
        faults = {
            "the frame is {frame:g}, not a whole number within the sequence": (numbers < 1) | (numbers % 1 != 0),
            f"frame {{frame:.0f}} is past {end}{shift}": numbers > (frames or MAX_FRAMES),
            "the box has no size ({w:g} x {h:g})": rows[:, 4:6].min(1) < 0.01,
            f"the box is past the limit of {MAX_COORDINATE_PX:,.0f} pixels": np.abs(rows[:, 2:6]).max(1)
            > MAX_COORDINATE_PX,
        }
        is_faulty = np.column_stack(list(faults.values()))
        for row in np.flatnonzero(is_faulty.any(1)).tolist():
            fault = list(faults)[is_faulty[row].argmax()]
            problems.append(
                f"{self.places[row]}: {fault.format(frame=self.rows[row, 0], w=rows[row, 4], h=rows[row, 5])}"
            )
        if self.has_ids:
            firsts = np.unique(self.rows[:, :2], axis=0, return_index=True)[1]
            for row in np.setdiff1d(np.arange(len(rows)), firsts).tolist():
                frame, number = self.rows[row, :2].tolist()
                problems.append(
                    f"{self.places[row]}: id {self.ids.get(number) or int(number)} is in frame {frame:g} twice"
                )
        for frame, boxes in Counter(self.rows[:, 0].tolist()).most_common(1):
            if boxes > MAX_BOXES_A_FRAME:
                problems.append(f"frame {frame:g}: {boxes:,} boxes are past the limit of {MAX_BOXES_A_FRAME:,} a frame")
        refuse_problems(self.path, sorted(problems, key=natural_order))


def as_xywh(values: Floats, layout: str) -> Floats:
    first, second = values[:, :2], values[:, 2:]
    if layout == "xyxy":
        return np.hstack([first, second - first])
    return np.hstack([first - second / 2, second]) if layout == "cxcywh" else values


def why_corners(values: Floats, size: Size | None) -> str:
    """Why these boxes make sense only as corners; empty if they do as x, y, w, h."""
    if not _may_be_corners(values):
        return ""
    outside, total = _past_the_edge(values, size), len(values)
    spill = outside - 2 * _past_the_edge(as_xywh(values, "xyxy"), size)
    (as_sizes, as_corners), is_enough = _size_variances(values), total >= FEWEST_FOR_EVIDENCE
    if spill > total / 2 or (is_enough and spill > total / 10 and as_sizes > as_corners):
        return f"as x, y, w, h, {outside:,} of {total:,} would pass the edge of the picture"
    return "as x, y, w, h, their sizes would follow their places" if is_enough and as_sizes > 5 * as_corners else ""


def _may_be_corners(values: Floats) -> bool:
    return bool(np.mean((values[:, 2:] >= values[:, :2]).all(1)) > 0.99)


def _size_variances(values: Floats) -> list[float]:
    """As x, y, w, h and as corners. Read wrongly, a box's size changes with its place, and so varies more."""
    return [as_xywh(values, name)[:, 2:].var(0).sum() + 1 for name in ("xywh", "xyxy")]


def _past_the_edge(xywh: Floats, size: Size | None) -> int:
    if not size:
        return 0
    low, high = xywh[:, :2] / size, (xywh[:, :2] + xywh[:, 2:]) / size
    return int(((low < -EDGE_TOLERANCE) | (high > 1 + EDGE_TOLERANCE)).any(1).sum())
