"""The decoding half of stage one: from a file to the parts of its pictures. It imports no torch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from msf.pipeline.assembly import Assembly
from msf.pipeline.datasets.clips import Segment
from msf.pipeline.errors import UnreadableError
from msf.pipeline.jobs import ClipPlan, Ended, Job, Made, Message, Plan, Survey
from msf.pipeline.media.footage import Footage, Pixels
from msf.pipeline.media.kinds import kind_of
from msf.pipeline.media.sampling import Span
from msf.pipeline.recipes import Recipe
from msf.pipeline.sequences.cropping import read_stretches
from msf.pipeline.sequences.sequence import Stretch
from msf.pipeline.streams import STREAMS
from msf.pipeline.streams.base import Maker, Part

OVERHANG_S = 1.0  # how far a segment may reach past its file's end before that counts as a fault


def read_job(job: Job, pulse: Callable[[], None] = lambda: None) -> Iterator[Message]:
    """`pulse` is called whenever there is progress, which tells a slow file from a hung one."""
    footage = open_footage(job.path, job.recipes, pulse)
    if not job.segments:
        yield from (Survey(footage.end_s, len(footage.times_s), next(footage.pictures([0])).size), Ended())
    elif stretches := [segment for segment in job.segments if isinstance(segment, Stretch)]:
        yield from read_stretches(footage, stretches, job.recipes)
    else:
        yield from _read_clips(footage, job)


def _read_clips(footage: Footage, job: Job) -> Iterator[Message]:
    plan = Plan([_plan_clip(footage, segment, job.recipes) for segment in job.segments])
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


def open_footage(path: Path, recipes: Sequence[Recipe] = (), pulse: Callable[[], None] = lambda: None) -> Footage:
    if path.is_dir() or kind_of(path.name) == "image":
        from msf.pipeline.media.stills import Stills

        frames_per_s = next((recipe.sampling.folder_fps for recipe in recipes if recipe.sampling), 25)
        return Stills(path, frames_per_s=frames_per_s, pulse=pulse)
    status = path.stat()
    if not path.is_file() or not status.st_size:
        raise UnreadableError("the file is empty" if path.is_file() else "not a regular file")
    return _open_video(path, status.st_ctime_ns, pulse)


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
