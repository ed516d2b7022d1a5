"""A BORIS project: the classes are its state events, each file is an observation, and individuals are subjects."""

import string
from collections.abc import Sequence
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.formats.common import read_header
from msf.pipeline.system.files import write_json

PLAYERS = 8
KEYS = string.digits[1:] + string.ascii_lowercase


def write_boris(path: Path, ethograms: Sequence[Ethogram], classes: Sequence[str]) -> None:
    now = datetime.now().isoformat(timespec="seconds")
    unused = {"description": "", "category": "", "modifiers": {}, "excluded": "", "coding map": ""}
    behaviours = [
        {"type": "State event", "key": key, "code": label, **unused}
        for label, key in zip_longest(classes, KEYS[: len(classes)], fillvalue="")
    ]
    by_name: dict[str, list[Ethogram]] = {}
    for ethogram in ethograms:
        by_name.setdefault(ethogram.name, []).append(ethogram)
    subjects = dict.fromkeys(filter(None, map(_subject, ethograms)))
    project = {
        "project_format_version": "7.0",
        "project_name": path.stem,
        "project_date": now,
        "project_description": "Bouts predicted by msf.",
        "time_format": "hh:mm:ss",
        "behaviors_conf": {str(number): behaviour for number, behaviour in enumerate(behaviours)},
        "observations": {name: _observation(of_file, now) for name, of_file in by_name.items()},
        "subjects_conf": {str(at): {"key": "", "name": name, "description": ""} for at, name in enumerate(subjects)},
        "behavioral_categories": [],
        "independent_variables": {},
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    write_json(path, project, indent=None)


def _subject(ethogram: Ethogram) -> str:
    return ethogram.segment.individual.describe() if ethogram.segment.individual else ""


def _observation(of_file: Sequence[Ethogram], date: str) -> dict[str, Any]:
    """An event is a time, subject, behaviour, modifier and comment. A behaviour's events start and stop it in turn."""
    ethogram = of_file[0]
    media, header = str(ethogram.media.absolute()), read_header(ethogram.media)
    events = sorted(
        (round(time_s, 3), _subject(each), bout.label)
        for each in of_file
        for bout in each.bouts
        for time_s in (bout.start_s, bout.end_s)
    )
    return {
        "type": "MEDIA",
        "date": date,
        "description": "",
        "file": {str(player): [media] if player == 1 else [] for player in range(1, PLAYERS + 1)},
        "media_info": {
            "length": {media: ethogram.duration_s},
            "fps": {media: header.fps},
            "hasVideo": {media: bool(header.fps)},
            "hasAudio": {media: bool(header.sample_rate_hz)},
            "offset": {"1": 0.0},
        },
        "time offset": 0.0,
        "observation time interval": [0, round(ethogram.duration_s, 3)],
        "independent_variables": {},
        "visualize_spectrogram": not header.fps,
        "close_behaviors_between_videos": False,
        "events": [[*event, "", ""] for event in events],
    }
