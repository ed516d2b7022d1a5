"""Reading chunks of a recording. Each step is the same whichever chunk, job or worker computes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.media.chunks import Chunk, step_times_s
from msf.pipeline.media.container import open_container
from msf.pipeline.media.footage import Footage
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.sound import Sound, main_sound_stream
from msf.pipeline.media.sound_spans import sound_from, sound_length_s
from msf.pipeline.reader.decode import open_footage, read_pictures
from msf.pipeline.reader.individuals import crop_individuals
from msf.pipeline.reader.protocol import ClipPlan, Ended, FeaturesReady, FileJob, Message, Plan, Survey
from msf.pipeline.reader.waveform import read_windows
from msf.pipeline.recipes import Recipe, Spectrogram
from msf.pipeline.streams import stream_of
from msf.pipeline.streams.base import Part
from msf.pipeline.system.errors import NoVideoError, UnreadableError

LONGEST_MEAN_FRAME_S = 120  # a few frames with wild stamps must not become days of steps


def read_chunks(job: FileJob, pulse: Callable[[], None]) -> Iterator[Message]:
    """A chunk that does not know its recording's length asks for that, and the answer is a `Survey`."""
    chunks = [segment for segment in job.segments if isinstance(segment, Chunk)]
    visual = tuple(recipe for recipe in job.recipes if not recipe.sound)
    try:
        footage = open_footage(job.path, visual, pulse) if visual else None
    except NoVideoError:
        if visual == job.recipes:
            raise
        footage = None
    if not chunks[0].recording_s:
        yield from (_survey(job.path, footage, pulse), Ended())
        return
    plan = Plan([_plan_chunk(footage, chunk, visual) for chunk in chunks])
    footage, plan = crop_individuals(footage, plan, chunks) if footage else (None, plan)
    yield plan
    for recipe in job.recipes:
        if isinstance(recipe.sound, Spectrogram):
            spectrograms = _spectrograms(job.path, recipe.sound, chunks, pulse)
            yield from (FeaturesReady(at, recipe.name, features) for at, features in enumerate(spectrograms))
        elif recipe.sound:
            yield from read_windows(job.path, recipe, chunks, chunks[0].recording_s, pulse)
    yield from read_pictures(footage, plan) if footage else [Ended()]


def _survey(path: Path, footage: Footage | None, pulse: Callable[[], None]) -> Survey:
    if footage is None:
        if not (length_s := 0 if path.is_dir() else sound_length_s(path, pulse)):
            raise UnreadableError("it has no sound")
        return Survey(length_s)
    if len(footage.times_s) < 2:
        raise UnreadableError("a single picture is no recording")
    if footage.end_s > max(3600, LONGEST_MEAN_FRAME_S * len(footage.times_s)):
        raise UnreadableError(
            f"its {len(footage.times_s):,} frames span {footage.end_s / 3600:,.1f} hours, past the limit of "
            f"{LONGEST_MEAN_FRAME_S} s a frame; save it with a higher frame rate"
        )
    return Survey(footage.end_s, len(footage.times_s))


def _plan_chunk(footage: Footage | None, chunk: Chunk, recipes: Sequence[Recipe]) -> ClipPlan:
    plan = ClipPlan(chunk.recording_s)
    for recipe in recipes:
        assert recipe.sampling and recipe.sampling.rate_hz
        rate_hz = recipe.sampling.rate_hz
        steps = chunk.steps(rate_hz) if footage else range(0)
        plan.times_s[recipe] = step_times_s(steps, rate_hz)
        plan.steps[recipe] = steady_parts(footage, recipe, steps, rate_hz) if footage and steps else []
    return plan


def steady_parts(footage: Footage, recipe: Recipe, steps: range, rate_hz: float) -> list[tuple[Part, ...]]:
    """A step's flow is centred on it, and its context is the flow of other steps, so each field is computed once."""
    stream, whole = stream_of(recipe), FrameSpan.of(Segment(), footage.times_s, footage.end_s)
    if not recipe.flow:
        return stream.parts(recipe, whole, whole.shown_at(step_times_s(steps, rate_hz)))
    reach = round((recipe.flow.context_s or 0) * rate_hz)
    times_s = step_times_s(range(steps.start - reach, steps.stop + reach), rate_hz) - (recipe.flow.gap_s or 0) / 2
    fields = stream.parts(replace(recipe, flow=replace(recipe.flow, context_s=None)), whole, whole.shown_at(times_s))
    return [fields[at] + fields[at + reach] + fields[at + 2 * reach] for at in range(len(steps))] if reach else fields


def _spectrograms(
    path: Path, recipe: Spectrogram, chunks: Sequence[Chunk], pulse: Callable[[], None]
) -> Iterator[Features]:
    """Silence follows sound that ends before the recording; a mute file has no steps."""
    from msf.pipeline.streams.spectrogram import log_mel

    rate_hz, sound = recipe.rate_hz / recipe.hop, Sound(path, recipe.rate_hz, pulse, by_channel=True)
    with nullcontext() if path.is_dir() else open_container(path) as container:
        for chunk in chunks:
            if container is None or main_sound_stream(container) is None:
                yield Features(np.empty((0, 0), np.float16), np.empty(0), chunk.recording_s)
                continue
            steps = chunk.steps(rate_hz)
            lead = min(steps.start, recipe.window // recipe.hop + 1)  # so that the first window is full
            with closing(sound_from(sound, container, (steps.start - lead) * recipe.hop, chunk.recording_s)) as blocks:
                samples = chain(blocks, repeat(np.zeros(recipe.rate_hz, np.float32)))
                rows = islice(chain.from_iterable(log_mel(samples, recipe)), lead, None)
                values = np.array(list(islice(rows, len(steps))), np.float16).reshape(-1, recipe.bands)
            yield Features(values, step_times_s(steps, rate_hz), chunk.recording_s, sound.damage)
