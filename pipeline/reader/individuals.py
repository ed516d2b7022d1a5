"""Clips of individuals. Their steps are planned on the whole video, and then pointed at crops of its frames."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from msf.pipeline.media.chunks import Chunk
from msf.pipeline.media.cropping import Crop, CroppedFootage, Crops
from msf.pipeline.media.footage import Footage
from msf.pipeline.media.framing import Framing
from msf.pipeline.media.region import Region
from msf.pipeline.media.sampling import ROUNDING_S
from msf.pipeline.media.segment import Individual, Segment
from msf.pipeline.media.track import Track
from msf.pipeline.reader.protocol import ClipPlan, Plan
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import UnreadableError

MOST_INDIVIDUALS = 8  # a job holds about this many times as many segments as it may of one individual

Steps = dict[Recipe, list[tuple[tuple[Crop, ...], ...]]]  # as in a `ClipPlan`, with crops in place of frames


def into_jobs(segments: Sequence[Segment], most: int) -> Iterator[tuple[Segment, ...]]:
    """One file's segments in the order of time, `most` of each individual at once. Those that start together stay
    together, so that no frame is decoded again for another individual."""
    job: list[Segment] = []
    counts: Counter[Individual | None] = Counter()
    for segment in sorted(segments, key=_start_s):
        is_full = counts[segment.individual] >= most
        if is_full or (len(job) >= MOST_INDIVIDUALS * most and _start_s(segment) > _start_s(job[-1])):
            yield tuple(job)
            job, counts = [], Counter()
        job.append(segment)
        counts[segment.individual] += 1
    yield tuple(job)


def _start_s(segment: Segment) -> float:
    return (segment if isinstance(segment, Chunk) else segment.trimmed()).start_s or 0


def crop_individuals(footage: Footage, plan: Plan, segments: Sequence[Segment]) -> tuple[Footage, Plan]:
    """The footage and the plan to read in place of these. A segment's individual overrides the recipe's region."""
    if not any(segment.individual for segment in segments):
        return footage, plan
    whole, region = (footage.footage, footage.region) if isinstance(footage, CroppedFootage) else (footage, None)
    cropper = _Cropper(whole)
    cropped: list[tuple[ClipPlan, Steps]] = []
    for segment, clip in zip(segments, plan.clips, strict=True):
        try:
            cropped.append((clip, cropper.steps(clip, segment, segment.individual or region)))
        except UnreadableError as error:
            cropped.append((ClipPlan(failure=str(error)), {}))
    parts = (part for _, by_recipe in cropped for steps in by_recipe.values() for step in steps for part in step)
    crops = sorted(dict.fromkeys(crop for part in parts for crop in part), key=lambda crop: crop.frame)
    number_of = {crop: number for number, crop in enumerate(crops)}.__getitem__

    def numbered(clip: ClipPlan, by_recipe: Steps) -> ClipPlan:
        steps = {r: [tuple(tuple(map(number_of, part)) for part in step) for step in s] for r, s in by_recipe.items()}
        return replace(clip, steps=steps)

    return Crops(whole, crops), replace(plan, clips=[numbered(*pair) for pair in cropped])


class _Cropper:
    def __init__(self, footage: Footage) -> None:
        self.footage, self.size = footage, next(footage.pictures([0])).size
        fps = len(footage.times_s) / (footage.end_s or 1)
        self.framing = cache(lambda track: Framing(track, self.size, fps))
        self.window: Callable[[Track, int], Region] = cache(lambda track, frame: self.framing(track).window(frame))

    def steps(self, clip: ClipPlan, segment: Segment, individual: Individual | None) -> Steps:
        """Both frames of a flow field get the first one's window, so it shows motion in the frame, not in the crop."""
        steps = clip.steps
        if isinstance(individual, Track):
            if not individual.seen_in(segment.start_s, segment.end_s):
                raise UnreadableError(f"{individual.describe()} is not in the picture at that time")
            steps = {recipe: _while_seen(individual, clip, recipe) for recipe in steps}
        elif individual:
            individual.check_inside(self.size)

        def crop(frame: int, window_of: int) -> Crop:
            if isinstance(individual, Track):
                return Crop(frame, self.window(individual, window_of), self.framing(individual).size)
            return Crop(frame, individual)

        return {
            recipe: [
                tuple(tuple(crop(frame, part[0] if recipe.flow else frame) for frame in part) for part in step)
                for step in steps[recipe]
            ]
            for recipe in steps
        }


def _while_seen(track: Track, clip: ClipPlan, recipe: Recipe) -> list[tuple[tuple[int, ...], ...]]:
    """A step at which the track is out of the picture repeats the nearest at which it is in, and so costs nothing."""
    steps, times_s = clip.steps[recipe], clip.times_s[recipe]
    if not steps:
        return steps
    spans_s = np.array(track.spans_s)
    distances_s = np.abs(times_s[:, None] - times_s[:, None].clip(*spans_s.T)).min(1)
    seen = np.flatnonzero(distances_s <= distances_s.min() + ROUNDING_S)
    nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, np.arange(len(steps)))]
    return [steps[at] for at in nearest.tolist()]
