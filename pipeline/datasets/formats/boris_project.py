"""BORIS projects: JSON with an ethogram, and observations whose events switch states on and off."""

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


class StoredObservation(msgspec.Struct, rename={"offset_s": "time offset", "interval_s": "observation time interval"}):
    type: str
    events: list[Event] = []
    file: dict[str, list[str]] | list[Any] = {}  # by player
    offset_s: float = 0
    interval_s: tuple[float, float] = (0, 0)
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
            Segment(*stored.interval_s) if stored.interval_s[1] else Segment(),
        )
        place, marks = f'observation "{name}"', []
        for event in stored.events if files else ():
            if not isinstance(event.time_s, float):
                file.notes.count("left out {} without a time", "event", place, warn=True)
                continue
            clip = Clip("", labels=(event.code,), subject=event.subject or None)
            marks.append(
                Mark(place, event.time_s, "toggle" if event.code in states else "point", clip, event.modifiers)
            )
        observations.append((observation, pair_marks(marks, file.problems)))
    add_observations(file, observations)
    file.notes.say("BORIS project: behaviours are the labels; modifiers and comments are not used.")
