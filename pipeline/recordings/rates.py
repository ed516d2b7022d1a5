"""The recipes of recordings: how many steps a second each stream has."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from msf.pipeline.datasets.clips import Clip
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.recipes import Recipe
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.labels import events_of

STEPS_PER_EVENT = 12  # of the class with the shortest ones; a boundary is then off by a few percent of its length
VIDEO_RATES_HZ, UNLABELLED_VIDEO_HZ = (2, 5, 10, 15, 30, 60, 120), 10
SOUND_RATES_HZ, UNLABELLED_SOUND_HZ = (50, 100, 200, 400, 800), 200
FEWEST_EVENTS = 3  # a slip of the hand must not set the rate
FLOW_STEPS_PER_RGB_STEP, LOWEST_RGB_HZ = 5, 2


def shortest_events_s(rows: Sequence[Clip]) -> float | None:
    """The median length of the class whose events are the shortest."""
    lengths_s = defaultdict(list)
    for row in events_of(rows):
        for label in row.labels if row.segment.end_s else ():
            lengths_s[plain_spelling(label)].append((row.segment.end_s or 0) - (row.segment.start_s or 0))
    common = [lengths for lengths in lengths_s.values() if len(lengths) >= FEWEST_EVENTS]
    return min(map(median, common or lengths_s.values()), default=None)


def steady_recipes(
    recipes: Sequence[Recipe],
    *,
    rate_hz: float | None,
    sound_step_s: float | None = None,
    event_s: float | None,
    stored: Mapping[str, Recipe],
    frame_rate: Callable[[], float],
) -> list[Recipe]:
    """The recipes of clips, made into those of recordings.

    `rate_hz` is for the pictures, or for the sound if there are none. Without it, `stored` streams keep their rates,
    and new ones get what events of `event_s` need, up to the frame rate.
    """
    pictures = [recipe for recipe in recipes if not recipe.sound]
    stored_hz = {recipe.stream: rate_of(recipe) for recipe in stored.values()}
    stored_video_hz = max((rate_of(recipe) for recipe in stored.values() if not recipe.sound), default=None)
    video_hz = rate_hz or stored_video_hz
    if pictures and not video_hz:
        video_hz = float(min(_first_enough(VIDEO_RATES_HZ, event_s) or UNLABELLED_VIDEO_HZ, frame_rate()))
    steady = []
    for recipe in recipes:
        if recipe.sound:
            # An ultrasonic band comes with a finer step of its own.
            needed_hz = max(rate_of(recipe), _first_enough(SOUND_RATES_HZ, event_s) or UNLABELLED_SOUND_HZ)
            given_hz = 1 / sound_step_s if sound_step_s else None if pictures else rate_hz
            sound_hz = given_hz or stored_hz.get(recipe.stream, needed_hz)
            steady.append(replace(recipe, sound=recipe.sound.with_step(1 / sound_hz)))
        else:
            assert video_hz
            has_flow = any(other.flow for other in (*pictures, *stored.values()))
            is_sparse = not recipe.flow and has_flow
            stream_hz = video_hz / max(1, min(FLOW_STEPS_PER_RGB_STEP, video_hz // LOWEST_RGB_HZ) * is_sparse)
            if video_hz == stored_video_hz:
                stream_hz = stored_hz.get(recipe.stream, stream_hz)
            steady.append(_pictures_at(recipe, stream_hz))
    return steady


def _first_enough(rates_hz: Sequence[int], event_s: float | None) -> int | None:
    if event_s is None:
        return None
    return next((rate for rate in rates_hz if rate * event_s >= STEPS_PER_EVENT), rates_hz[-1])


def _pictures_at(recipe: Recipe, rate_hz: float) -> Recipe:
    """Flow spans at most two steps, so that it does not blur them, and its context is a whole number of steps."""
    assert recipe.sampling
    flow = recipe.flow
    if flow and flow.gap_s and flow.gap_s > 2 / rate_hz:
        flow = replace(flow, gap_s=2 / rate_hz, limit_px=flow.limit_px * 2 / rate_hz / flow.gap_s)
    if flow and flow.context_s:
        flow = replace(flow, context_s=min(max(round(flow.context_s * rate_hz), 1), 2) / rate_hz)
    return replace(recipe, sampling=Sampling("rate", None, rate_hz, recipe.sampling.folder_fps), flow=flow)
