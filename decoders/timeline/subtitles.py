"""A file's timelines as subtitles."""

import re
from collections.abc import Sequence

from msf.decoders.timeline.windows import Timeline


def subtitles(timelines: Sequence[Timeline], classes: Sequence[str]) -> str:
    """SubRip. It has no escapes, so a word joiner keeps a label's "<", "{" and "\\" from starting markup."""
    cues = []
    found = [(segment, timeline.recording.individual) for timeline in timelines for segment in timeline.segments]
    for number, (segment, individual) in enumerate(sorted(found, key=lambda pair: pair[0].start_s), 1):
        text = (f"{individual.describe()}: " if individual else "") + classes[segment.label]
        label = re.sub(r"([<{\\]|--)", "\\1\N{WORD JOINER}", " ".join(text.split()))
        times = f"{_clock(segment.start_s)} --> {_clock(segment.end_s)}"
        cues.append(f"{number}\n{times}\n{label} ({segment.probabilities[segment.label]:.0%})\n\n")
    return "".join(cues)


def _clock(time_s: float) -> str:
    seconds, milliseconds = divmod(round(time_s * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{milliseconds:03}"
