"""Features of footage in memory. The reader's half and the worker's half of a file's path run in this process."""

from itertools import chain
from pathlib import Path

from msf.pipeline.encoder.task import Batchers, JobState
from msf.pipeline.features import Features
from msf.pipeline.media.footage import Footage
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.decode import MakePart, make_part, read_pictures
from msf.pipeline.reader.protocol import ClipPlan, FileJob, Plan
from msf.pipeline.system.errors import UnreadableError


def encode_footage(
    footage: Footage, clip: ClipPlan, batchers: Batchers, make: MakePart = make_part
) -> dict[str, Features]:
    """The features of the steps that `clip` plans."""
    plan, state = Plan([clip]), JobState(FileJob(Path(), (Segment(),), tuple(clip.steps)), batchers)
    for message in chain([plan], read_pictures(footage, plan, make)):
        state.receive(message)
    batchers.flush()
    (result,) = state.results()
    if isinstance(result, str):
        raise UnreadableError(result)
    return result
