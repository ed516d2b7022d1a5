"""The decoding half of stage one: from a file to the parts of its pictures. It imports no torch."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.assembly import Assembly
from msf.pipeline.datasets.clips import Segment
from msf.pipeline.errors import UnreadableError
from msf.pipeline.media.footage import Footage, Pixels
from msf.pipeline.media.kinds import kind_of
from msf.pipeline.media.sampling import Span
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import STREAMS
from msf.pipeline.streams.base import Maker, Part

OVERHANG_S = 1.0  # how far a segment may reach past its file's end before that counts as a fault


@dataclass(frozen=True)
class Job:
    """Some clips of one file, which is decoded once for all of them."""

    path: Path
    segments: tuple[Segment, ...]
    recipes: tuple[Recipe, ...]


@dataclass
class ClipPlan:
    duration_s: float = 0
    steps: dict[Recipe, list[tuple[Part, ...]]] = field(default_factory=dict)
    times_s: dict[Recipe, NDArray[np.float64]] = field(default_factory=dict)
    damage: str = ""
    failure: str = ""


@dataclass(frozen=True)
class Plan:
    """The first message about a job."""

    clips: list[ClipPlan]
    end_s: float


@dataclass(frozen=True)
class Made:
    maker: Maker
    part: Part
    times_s: NDArray[np.float64]
    pixels: Pixels


@dataclass(frozen=True)
class Ended:
    """The last message about a job."""

    damage: str = ""
    failure: str = ""
    frames_decoded: int = 0


Message = Plan | Made | Ended


def read_job(job: Job, pulse: Callable[[], None] = lambda: None) -> Iterator[Message]:
    """`pulse` is called whenever there is progress, which tells a slow file from a hung one."""
    footage = open_footage(job, pulse)
    plan = Plan([_plan_clip(footage, segment, job.recipes) for segment in job.segments], footage.end_s)
    yield plan
    wanted: defaultdict[Maker, list[Part]] = defaultdict(list)
    for clip in plan.clips:
        for recipe, steps in clip.steps.items():
            wanted[STREAMS[recipe.stream].maker(recipe)] += [part for step in steps for part in step]
    assemblies: dict[Maker, Assembly[int, Pixels]] = {maker: Assembly(parts) for maker, parts in wanted.items()}
    frames = sorted({frame for parts in wanted.values() for part in parts for frame in part})
    for frame, picture in zip(frames, footage.pictures(frames), strict=True):
        for maker, assembly in assemblies.items():
            if frame in assembly:
                for part, pixels in assembly.add(frame, maker.prepare(picture)):
                    times_s = footage.times_s[list(part)]
                    yield Made(maker, part, times_s, maker.make(pixels, times_s))
    yield Ended(damage=footage.damage or "", frames_decoded=footage.frames_decoded)


def open_footage(job: Job, pulse: Callable[[], None]) -> Footage:
    if job.path.is_dir() or kind_of(job.path.name) == "image":
        from msf.pipeline.media.stills import Stills

        frames_per_s = next((recipe.sampling.folder_fps for recipe in job.recipes if recipe.sampling), 25)
        return Stills(job.path, frames_per_s=frames_per_s, pulse=pulse)
    status = job.path.stat()
    if not job.path.is_file() or not status.st_size:
        raise UnreadableError("the file is empty" if job.path.is_file() else "not a regular file")
    return _open_video(job.path, status.st_ctime_ns, pulse)


@lru_cache(maxsize=1)
def _open_video(path: Path, changed_at: int, pulse: Callable[[], None]) -> Footage:
    """A long video comes in many jobs, and is indexed once."""
    from msf.pipeline.media.video import Video

    return Video(path, pulse=pulse)


def _plan_clip(footage: Footage, segment: Segment, recipes: tuple[Recipe, ...]) -> ClipPlan:
    try:
        span = Span.of(segment, footage.times_s, footage.end_s)
        clip = ClipPlan(span.duration_s)
        for recipe in recipes:
            assert recipe.sampling
            frames = recipe.sampling.frames(span)
            clip.steps[recipe] = STREAMS[recipe.stream].parts(recipe, span, frames)
            clip.times_s[recipe] = footage.times_s[frames[: len(clip.steps[recipe])]]
    except UnreadableError as error:
        return ClipPlan(failure=str(error))
    if (segment.end_s or 0) > footage.end_s + OVERHANG_S:
        clip.damage = f"the segment ends at {segment.end_s:g} s, but the file at {footage.end_s:.2f} s"
    return clip
