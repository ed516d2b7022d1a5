"""The steady steps of a recording that is in memory, whole or as it arrives."""

import math
from dataclasses import dataclass, field

import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.live.feed import OUT_OF_STEP_S, Feed, Rows
from msf.pipeline.media.chunks import step_times_s
from msf.pipeline.media.sampling import ROUNDING_S
from msf.pipeline.recipes import Recipe, SoundEncoding
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.reach import late_steps, reach_s


@dataclass
class HeldStream:
    """The latest steps of one stream. It reads like a `RecordingStream`."""

    recipe: Recipe
    values: Rows = field(default_factory=lambda: np.empty((0, 0), np.float16))
    steps: int = 0  # since the start

    @property
    def rate_hz(self) -> float:
        return rate_of(self.recipe)

    def read_steps(self, first: int, stop: int) -> Features:
        oldest = self.steps - len(self.values)
        steps = range(max(first, oldest), min(stop, self.steps))
        values = self.values[steps.start - oldest :][: len(steps)]
        return Features(values, step_times_s(steps, self.rate_hz), len(steps) / self.rate_hz)

    def cut(self, stop: int) -> None:
        """Let go of the steps from `stop` on."""
        self.values, self.steps = self.values[: len(self.values) - (self.steps - stop)], stop

    def extend(self, rows: Rows, stop: int, *, keep: int) -> None:
        """`rows` are the steps before `stop`. The first of them stands in for any that were skipped."""
        new = rows[np.arange(len(rows) - min(stop - self.steps, keep), len(rows)).clip(min=0)]
        self.values, self.steps = np.concatenate([self.values, new])[-keep:] if self.steps else new, stop


def steps_together(recipe: Recipe) -> int:
    """How many steps its network takes at once."""
    if isinstance(recipe.sound, SoundEncoding):
        return recipe.sound.window // recipe.sound.hop
    return (recipe.encoding and recipe.encoding.frames) or 1


class ArrivingSteps:
    """A step is complete once all that it reads has arrived. No label waits for the `late_steps` of a stream."""

    def __init__(self, feed: Feed, *, history_s: float, backlog_s: float, drafts: bool) -> None:
        """`history_s` of steps are held. Of steps that wait, only the latest `backlog_s` are computed.

        With `drafts`, late steps are computed from what has arrived, as at the end of a file, and again later.
        """
        self.feed, self.history_s, self.backlog_s, self.drafts = feed, history_s, backlog_s, drafts
        self.streams = {recipe.name: HeldStream(recipe) for recipe in feed.recipes}
        self.complete = dict.fromkeys(self.streams, 0)  # how many of a stream's steps are no drafts
        reads_s = (reach_s(recipe) * 2 + (steps_together(recipe) + 1) / rate_of(recipe) for recipe in feed.recipes)
        self.needed_s = max(reads_s) + backlog_s + OUT_OF_STEP_S

    def due(self, recipe: Recipe) -> int:
        """The steps that can be labelled by now, as far as this stream is concerned."""
        ended = math.floor((self.feed.end_s + ROUNDING_S) * rate_of(recipe))
        return min(ended, self._arrived(recipe, late_steps(recipe)))

    def forget(self) -> None:
        self.feed.forget_before(self.feed.end_s - self.needed_s)

    def compute(self) -> float:
        """Returns the time of the steps that were skipped."""
        wanted, skipped_s = {}, 0.0
        for name, stream in self.streams.items():
            stream.cut(self.complete[name])
            self.complete[name] = self._arrived(stream.recipe)
            if (stop := max(self.complete[name], self.due(stream.recipe) * self.drafts)) > stream.steps:
                start = max(stream.steps, self.complete[name] - math.ceil(self.backlog_s * stream.rate_hz) - 1)
                wanted[stream.recipe] = steps = range(max(0, min(start, stop - steps_together(stream.recipe))), stop)
                skipped_s = max(skipped_s, (steps.start - stream.steps) / stream.rate_hz)
        for name, rows in self.feed.steps(wanted).items():
            stream = self.streams[name]
            keep = math.ceil((self.history_s + self.needed_s) * stream.rate_hz)
            stream.extend(rows, wanted[stream.recipe].stop, keep=keep)
        return skipped_s

    def _arrived(self, recipe: Recipe, late: int = 0) -> int:
        """The complete steps, and the `late` ones after them; none of a stream whose source is absent."""
        frames, gap_s = self.feed.frames, (recipe.flow and recipe.flow.gap_s) or 0
        shown_s = frames.known_until_s(gap_s) if len(frames.frames) > 1 else 0
        arrived_s = self.feed.sounds[recipe].end_s if recipe.sound else shown_s
        until_s = max(arrived_s, self.feed.end_s - OUT_OF_STEP_S)
        return max(0, math.floor((until_s - reach_s(recipe)) * rate_of(recipe) + 0.5) + late) if arrived_s else 0
