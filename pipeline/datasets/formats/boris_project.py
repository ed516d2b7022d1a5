"""BORIS projects: JSON with an ethogram, and observations whose events switch states on and off."""

import math
from typing import Any

import msgspec

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.events import Mark, pair_marks
from msf.pipeline.datasets.formats.boris_observation import Observation, add_observations
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.media.segment import Segment


class Behaviour(msgspec.Struct):
    code: str
    type: str


class Event(msgspec.Struct, array_like=True):
    time_s: float | str | None  # "NA" where the time was left out
    subject: str
    code: str
    modifiers: str = ""


class MediaInfo(msgspec.Struct):
    length: dict[str, float] = {}
    media_creation_time: dict[str, float] = {}  # in seconds since 1970


class StoredObservation(msgspec.Struct, rename={"offset_s": "time offset", "interval_s": "observation time interval"}):
    type: str
    events: list[Event] = []
    file: dict[str, list[str]] | list[Any] = {}  # by player
    offset_s: float = 0
    interval_s: tuple[float, float] = (0, 0)  # unlike the events' times, without the offset
    media_creation_date_as_offset: bool = False
    media_info: MediaInfo = msgspec.field(default_factory=MediaInfo)


class Project(msgspec.Struct):
    behaviors_conf: dict[str, Behaviour]
    observations: dict[str, StoredObservation]


def read(file: LabelFile) -> None:
    project = file.read_json(Project, "a BORIS project")
    states = {behaviour.code for behaviour in project.behaviors_conf.values() if "state" in behaviour.type.lower()}
    observations = []
    for name, stored in project.observations.items():
        if not stored.events and not stored.interval_s[1]:
            file.notes.count("Left out {} without events", "BORIS observation", name)
            continue
        players = stored.file if stored.type == "MEDIA" and isinstance(stored.file, dict) else {}
        files = players.get("1", [])
        lengths = stored.media_info.length
        observation = Observation(
            name,
            files,
            [lengths[media] for media in files] if lengths.keys() >= set(files) else [],
            stored.offset_s,
            sum(map(bool, players.values())) > 1,
            Segment(*(time_s + stored.offset_s for time_s in stored.interval_s)) if stored.interval_s[1] else Segment(),
        )
        place, marks = f'observation "{name}"', []
        for event in stored.events if files else ():
            if not isinstance(event.time_s, float) or math.isnan(event.time_s):
                file.notes.count("left out {} without a time", "event", place, warn=True)
                continue
            clip = Clip("", labels=(event.code,), subject=event.subject or None)
            time_s = _on_the_clock(event.time_s, stored, observation)
            marks.append(Mark(place, time_s, "toggle" if event.code in states else "point", clip, event.modifiers))
        observations.append((observation, pair_marks(marks, file.problems)))
    add_observations(file, observations)
    file.notes.say("BORIS project: behaviours are the labels; modifiers and comments are not used.")


def _on_the_clock(time_s: float, stored: StoredObservation, observation: Observation) -> float:
    """BORIS can count each file's time from its creation date, and not on from the file before."""
    created_at = stored.media_info.media_creation_time if stored.media_creation_date_as_offset else {}
    played_s = 0.0
    for media, length_s in zip(observation.files, observation.lengths_s, strict=False):
        if media in created_at and 0 <= time_s - stored.offset_s - created_at[media] <= length_s:
            return played_s + time_s - created_at[media]
        played_s += length_s
    return time_s
