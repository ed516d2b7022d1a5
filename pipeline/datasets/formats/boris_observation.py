"""What BORIS's projects and exports share: an observation's clock runs on over all the files of its first player."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.label_file import LabelFile
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.datasets.times import duration_s
from msf.pipeline.media.segment import Segment

NO_SUBJECT = "no focal subject"
EARLIEST_DATE_S = 1e9  # since 1970

Events = Iterable[tuple[str, Clip]]  # each with its place, on the observation's clock


@dataclass(frozen=True)
class Observation:
    name: str
    files: list[str]  # of the first player, in order; none if it was coded live or from pictures
    lengths_s: list[float]  # of each file, or empty if BORIS does not say
    offset_s: float = 0  # what BORIS added to the time of the media
    has_more_players: bool = False
    interval: Segment = Segment()  # the time that was coded


def add_observations(file: LabelFile, observations: Iterable[tuple[Observation, Events]]) -> None:
    """The files of one observation are one session, and so one group."""
    groups: dict[str, str] = {}
    observed: set[str] = set()
    for observation, events in observations:
        first_row = len(file.rows)
        _add_events(file, observation, events)
        files = {clip.file for _, clip in file.rows[first_row:]}
        if files & observed:
            file.notes.count(
                "joined the events of {} with those of an earlier one on its file",
                "observation",
                observation.name,
                warn=True,
            )
        observed |= files
        if len(files) > 1:
            joined = {groups[media] for media in files if media in groups}
            groups |= dict.fromkeys([*files, *(m for m, name in groups.items() if name in joined)], observation.name)
    file.rows = [(place, replace(clip, group=clip.group or groups.get(clip.file))) for place, clip in file.rows]


def _add_events(file: LabelFile, observation: Observation, events: Events) -> None:
    """Put each event on the file that was playing. One that runs on into the next file is cut in two."""
    if not observation.files:
        file.notes.count("left out {} without a recording", "BORIS observation", observation.name, warn=True)
        return
    found = [file.linked_file(name) for name in observation.files]
    for name in (name for name, media in zip(observation.files, found, strict=True) if not media):
        file.skip_missing(name)
    if not any(found) or not (observation.lengths_s or all(found[:-1])):
        return
    if observation.has_more_players:
        file.notes.count("Only the files of the first player are labelled in {}", "BORIS observation", observation.name)
    lengths_s = observation.lengths_s[: len(found) - 1] or [duration_s(media or "") for media in found[:-1]]
    spans = list(pairwise([0.0, *accumulate(lengths_s), math.inf]))
    rows = list(events)
    if observation.interval != Segment():
        rows.append((observation.name, Clip("", observation.interval)))
    for place, clip in rows:
        start_s, end_s = (
            round((time_s or 0) - observation.offset_s, 6) for time_s in (clip.segment.start_s, clip.segment.end_s)
        )
        if end_s < start_s:
            file.problems.append(f"{place}: it stops before it starts")
        elif start_s > EARLIEST_DATE_S:
            file.problems.append(f"{place}: its time is a date, and only a BORIS project says when the files began")
        elif end_s < 0:
            file.notes.count("left out {} before the start of the recording", "event", place, warn=True)
        for media, (from_s, to_s) in zip(found, spans, strict=True):
            if media and start_s < to_s and (from_s < end_s or from_s == start_s == end_s):
                part = Segment(round(max(start_s - from_s, 0), 6), round(min(end_s, to_s) - from_s, 6))
                if clip.segment is observation.interval:
                    file.add(place, Clip(media, scored_from_s=part.start_s, scored_to_s=part.end_s))
                else:
                    subject = None if plain_spelling(clip.subject or "") == NO_SUBJECT else clip.subject
                    file.add(place, replace(clip, file=media, segment=part, subject=subject))
