"""A clip and what is known about it, apart from its features."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from msf.pipeline.media.segment import Segment

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "hold-out", "heldout", "held-out"), "test"),
    "unused": "unused",  # only --refit trains on it
}
KINETICS_NAME = r"([\w-]{11})_0\d{5}_0\d{5}"  # a YouTube id, then a start and an end in seconds
# File names that tell which recording a clip was cut from.
RECORDING_NAMES = (
    re.compile(r"(v_[a-z]+_g\d+)_c\d+(\.\w+)?", re.IGNORECASE),  # UCF101
    re.compile(r"(.+)_[fuhl]_[cn]m_np\d+_(?:fr|ba|le|ri)_(?:goo|med|bad)_\d+(\.\w+)?"),  # HMDB51
    re.compile(KINETICS_NAME + r"(\.\w+)?"),
)


@dataclass(frozen=True, slots=True)
class Clip:
    file: str  # under the data root, with forward slashes
    segment: Segment = Segment()
    labels: tuple[str, ...] = ()
    group: str | None = None
    split: str | None = None
    fold: str | None = None
    subject: str | None = None  # who does what the labels say, where a file shows several individuals
    scored_from_s: float | None = None  # the part of the file that somebody annotated; None is the file's start or end
    scored_to_s: float | None = None

    @property
    def id(self) -> str:
        return self.file + self.segment.suffix

    @property
    def recording(self) -> str:
        """The id of the whole that it is a part of: its file, or one individual in that."""
        return self.file + self.segment.untimed.suffix if self.segment.individual else self.file

    def between(self, start_s: float | None, end_s: float | None) -> Clip:
        return replace(self, segment=self.segment.between(start_s, end_s))

    @property
    def has_scored_time(self) -> bool:
        return self.scored_from_s is not None or self.scored_to_s is not None

    @property
    def named_group(self) -> str | None:
        """The group that the user gave, or else the one in the file's name."""
        if self.group is not None:
            return self.group
        name = self.file.rpartition("/")[2]
        return next((match[1].lower() for pattern in RECORDING_NAMES if (match := pattern.fullmatch(name))), None)


@dataclass(frozen=True)
class ReadOptions:
    """How a source was read. A store keeps them, so that it can read the source again."""

    root: str | None = None  # what its paths are relative to
    columns: dict[str, str] = field(default_factory=dict)  # from a role to the column that has it
    folder_fps: float | None = None
    background: str | None = None  # the label of the clips that were made of its gaps
    stored_files: dict[str, str] = field(default_factory=dict)  # the paths of the files that it names by a store's ids
    in_memory: bool = False  # it was a DataFrame or a list, and its file is gone


@dataclass(frozen=True)
class Source:
    location: Path  # what the user named
    root: Path
    clips: list[Clip]  # a row each; rows of one segment may differ in subject or scored time
    table: Path | None = None  # the one file that all its rows come from; None for a folder or a single media file
    options: ReadOptions | None = None
    has_label_column: bool = True  # False for a table of groups or scored time, which says nothing about labels

    def merged(self) -> Source:
        """With one clip for each segment, and without the rows that only say which time of a file was scored."""
        segmented = {clip.recording for clip in self.clips if clip.segment.has_times}
        clips: dict[str, Clip] = {}
        for clip in self.clips:
            if clip.has_scored_time and not clip.labels and not clip.segment.has_times and clip.recording in segmented:
                continue
            if (first := clips.setdefault(clip.id, clip)) is not clip:
                subject = first.subject if first.subject == clip.subject else None
                clips[clip.id] = replace(
                    first, labels=tuple(dict.fromkeys(first.labels + clip.labels)), subject=subject
                )
        return replace(self, clips=list(clips.values()))
