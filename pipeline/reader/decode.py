"""The decoding half of stage one: from a file to the parts of its pictures. It imports no torch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.features import Features
from msf.pipeline.media.cropping import CroppedFootage
from msf.pipeline.media.footage import PREPROCESSING_VERSION, Footage, Pixels
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.media.segment import Segment
from msf.pipeline.reader.assembly import Assembly
from msf.pipeline.reader.crops import read_frame_ranges
from msf.pipeline.reader.individuals import crop_individuals
from msf.pipeline.reader.protocol import (
    ClipPlan,
    Ended,
    FeaturesReady,
    FileJob,
    FrameRange,
    Message,
    PartReady,
    Plan,
    SoundProbe,
    SoundProbeJob,
    Survey,
)
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import stream_of
from msf.pipeline.streams.base import Maker, Part
from msf.pipeline.system.errors import NoVideoError, UnreadableError
from msf.pipeline.system.kinds import kind_of

OVERHANG_S = 1.0  # how far a segment may reach past its file's end before that counts as a fault
PAUSE_S = 1.0

MakePart = Callable[[Maker, Sequence[Pixels], NDArray[np.float64]], Pixels]


def read_job(job: FileJob, pulse: Callable[[], None] = lambda: None) -> Iterator[Message]:
    """`pulse` is called whenever there is progress, which tells a slow file from a hung one."""
    if isinstance(job, SoundProbeJob):
        from msf.pipeline.media.ultrasound import probe_sound

        yield from (SoundProbe(*probe_sound(job.path, pulse)), Ended())
        return
    audio = {r.name: _spectrogram(job.path, r, pulse) for r in job.recipes if r.kind == "spectrogram"}
    waveforms = [recipe for recipe in job.recipes if recipe.kind == "waveform"]
    visual = tuple(recipe for recipe in job.recipes if not recipe.sound)
    sound_s = max((sound.duration_s for sound in audio.values()), default=0)
    if waveforms and not audio and not _is_stills(job.path):
        sound_s = _sound_length_s(job.path, _changed_at(job.path), pulse)
    try:
        footage = open_footage(job.path, visual, pulse) if visual or not job.recipes else None
    except NoVideoError:
        if not sound_s:
            raise
        footage = None
    if not job.segments:
        yield from (_survey(footage, sound_s) if footage else Survey(sound_s), Ended())
    elif footage and (ranges := [segment for segment in job.segments if isinstance(segment, FrameRange)]):
        yield from read_frame_ranges(footage, ranges, visual)
    else:
        plan = Plan([plan_clip(footage, segment, visual, sound_s) for segment in job.segments])
        footage, plan = crop_individuals(footage, plan, job.segments) if footage else (None, plan)
        yield plan
        for name, sound in audio.items():
            yield from (FeaturesReady(at, name, sound.within(segment)) for at, segment in enumerate(job.segments))
        for recipe in waveforms:
            from msf.pipeline.reader.waveform import read_windows

            yield from read_windows(job.path, recipe, job.segments, sound_s, pulse)
        yield from read_pictures(footage, plan) if footage else [Ended()]


def _survey(footage: Footage, sound_s: float) -> Survey:
    edges_s = np.append(0, np.append(footage.times_s, footage.end_s)).clip(min=sound_s)
    pauses_s = tuple((float(edges_s[at]), float(edges_s[at + 1])) for at in np.flatnonzero(np.diff(edges_s) > PAUSE_S))
    return Survey(footage.end_s, len(footage.times_s), next(footage.pictures([0])).size, pauses_s)


def make_part(maker: Maker, frames: Sequence[Pixels], times_s: NDArray[np.float64]) -> Pixels:
    return maker.make(frames, times_s)


def read_pictures(footage: Footage, plan: Plan, make: MakePart = make_part) -> Iterator[Message]:
    wanted: defaultdict[Maker, list[Part]] = defaultdict(list)
    for clip in plan.clips:
        for recipe, steps in clip.steps.items():
            wanted[stream_of(recipe).maker(recipe)] += [part for step in steps for part in step]
    assemblies: dict[Maker, Assembly[int, Pixels]] = {maker: Assembly(parts) for maker, parts in wanted.items()}
    frames = sorted({frame for parts in wanted.values() for part in parts for frame in part})
    for frame, picture in zip(frames, footage.pictures(frames), strict=True):
        for maker, assembly in assemblies.items():
            if frame in assembly:
                for part, pixels in assembly.add(frame, maker.prepare(picture)):
                    times_s = footage.times_s[list(part)]
                    yield PartReady(maker, part, times_s, make(maker, pixels, times_s))
    yield Ended(damage=footage.damage or "", frames_decoded=footage.frames_decoded)


def open_footage(path: Path, recipes: Sequence[Recipe] = (), pulse: Callable[[], None] = lambda: None) -> Footage:
    """The footage as the first recipe of pictures reads it. The others must agree: see `FileJob.by_decoding`."""
    recipe = next((recipe for recipe in recipes if not recipe.sound), None)
    version = recipe.version if recipe else PREPROCESSING_VERSION
    footage: Footage
    if _is_stills(path):
        from msf.pipeline.media.stills import Stills

        frames_per_s = recipe.sampling.folder_fps if recipe and recipe.sampling else 25
        footage = Stills(path, frames_per_s=frames_per_s, pulse=pulse, version=version)
    else:
        footage = _open_video(path, _changed_at(path), version, pulse)
    return CroppedFootage(footage, recipe.region) if recipe and recipe.region else footage


def _spectrogram(path: Path, recipe: Recipe, pulse: Callable[[], None]) -> Features:
    from msf.pipeline.streams.spectrogram import whole_spectrogram

    if _is_stills(path):
        return Features(np.empty((0, 0), np.float16), np.empty(0), 0)
    return whole_spectrogram(path, _changed_at(path), recipe.sound, recipe.version, pulse)


@lru_cache(maxsize=1)
def _sound_length_s(path: Path, changed_at: int, pulse: Callable[[], None]) -> float:
    from msf.pipeline.media.sound_spans import sound_length_s

    return sound_length_s(path, pulse)


def _is_stills(path: Path) -> bool:
    return path.is_dir() or kind_of(path.name) == "image"


def _changed_at(path: Path) -> int:
    status = path.stat()
    if not path.is_file() or not status.st_size:
        raise UnreadableError("the file is empty" if path.is_file() else "not a regular file")
    return status.st_ctime_ns


@lru_cache(maxsize=1)
def _open_video(path: Path, changed_at: int, version: int, pulse: Callable[[], None]) -> Footage:
    """A long video comes in many jobs, and is indexed once."""
    from msf.pipeline.media.video import Video

    return Video(path, pulse=pulse, version=version)


def plan_clip(footage: Footage | None, segment: Segment, recipes: tuple[Recipe, ...], sound_s: float) -> ClipPlan:
    if footage is None:
        clip = ClipPlan(0, {recipe: [] for recipe in recipes}, {recipe: np.empty(0) for recipe in recipes})
        return replace(clip, damage=_overhang(segment, sound_s) if sound_s else "")
    try:
        span = FrameSpan.of(segment, footage.times_s, footage.end_s)
        clip = ClipPlan(span.duration_s)
        for recipe in recipes:
            assert recipe.sampling
            frames = recipe.sampling.frames(span)
            clip.steps[recipe] = stream_of(recipe).parts(recipe, span, frames)
            clip.times_s[recipe] = footage.times_s[frames[: len(clip.steps[recipe])]]
    except UnreadableError as error:
        return ClipPlan(failure=str(error))
    return replace(clip, damage=_overhang(segment, footage.end_s))


def _overhang(segment: Segment, end_s: float) -> str:
    is_past = (segment.end_s or 0) > end_s + OVERHANG_S
    return f"the segment ends at {segment.end_s:g} s, but the file at {end_s:.2f} s" if is_past else ""
