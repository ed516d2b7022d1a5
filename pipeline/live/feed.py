"""The latest frames and sound of one source, and their features, by the plans and the code that a file gets."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from msf.pipeline.backbones.runner import runner_of
from msf.pipeline.encoder.memory import encode_footage
from msf.pipeline.encoder.task import Batchers
from msf.pipeline.features import Features
from msf.pipeline.live.frames import HeldFootage, HeldFrames, by_region
from msf.pipeline.live.sound import HeldSound
from msf.pipeline.media.chunks import step_times_s, steps_before
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.region import Region
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.sound import Samples
from msf.pipeline.reader.chunks import steady_parts
from msf.pipeline.reader.decode import plan_clip
from msf.pipeline.reader.protocol import ClipPlan
from msf.pipeline.reader.waveform import windows_of
from msf.pipeline.recipes import Recipe, SoundEncoding, Spectrogram
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.streams.base import Maker, Part
from msf.pipeline.streams.spectrogram import log_mel
from msf.pipeline.system.errors import UnreadableError

OUT_OF_STEP_S = 1.0  # sound and frames wait this long for each other

Rows = NDArray[np.float16]
StepKey = tuple[float, Hashable]  # the time of a step's first frame, and all else that tells the step


class Feed:
    """A stream of which nothing has arrived is left out of the features, as the sound of a mute file is."""

    def __init__(self, recipes: Sequence[Recipe], device: torch.device, precision: str = "auto") -> None:
        self.recipes, self.device, self.precision = list(recipes), device, precision
        self.frames = HeldFrames()
        self.sounds = {recipe: HeldSound(recipe.sound.rate_hz) for recipe in recipes if recipe.sound}
        self.computed: dict[StepKey, Rows] = {}  # for the later windows that have the same steps
        self.parts: dict[StepKey, Pixels] = {}  # a flow field serves three steps of a recording

    @property
    def end_s(self) -> float:
        """Until when both the frames and the sound have arrived."""
        ends_s = [end_s for end_s in (self.frames.end_s, *(sound.end_s for sound in self.sounds.values())) if end_s]
        return max(min(ends_s), max(ends_s) - OUT_OF_STEP_S) if ends_s else 0

    def add_sound(self, samples: Samples, rate_hz: int, time_s: float | None = None) -> None:
        for sound in self.sounds.values():
            sound.add(samples, rate_hz, time_s)

    def warm_up(self) -> None:
        """Load now what would stall the source midway. A harsh picture takes a more exact form of a network."""
        for recipe in self.recipes:
            if isinstance(recipe.sound, SoundEncoding):
                runner_of(recipe, self.device, self.precision)([np.zeros(recipe.sound.window, np.float32)])
            elif encoding := recipe.encoding:
                smooth = np.full((*filter(None, [encoding.frames]), 64, 64, 3), np.arange(64)[:, None] + 96, np.uint8)
                for pixels in (smooth, np.where(smooth < 128, np.uint8(0), np.uint8(255))):
                    runner_of(recipe, self.device, self.precision)([pixels])

    def forget_before(self, time_s: float) -> None:
        self.frames.forget_before(time_s)
        for sound in self.sounds.values():
            sound.forget_before(time_s)
        self.computed = {key: row for key, row in self.computed.items() if key[0] >= time_s}
        self.parts = {key: part for key, part in self.parts.items() if key[0] >= time_s}

    def clip(self, segment: Segment) -> dict[str, Features]:
        streams: dict[str, Features] = {}
        for footage, recipes in self._footages(self.recipes):
            if (segment.start_s or 0) >= footage.end_s:  # the frames have stopped, and the sound goes on
                continue
            plan = plan_clip(footage, segment, tuple(recipes), 0)
            if plan.failure:
                raise UnreadableError(plan.failure)
            for recipe, keys in self._compute_new(footage, plan).items():
                values = np.stack([self.computed[key] for key in keys]) if keys else np.empty((0, 0), np.float16)
                streams[recipe.name] = Features(values, plan.times_s[recipe], plan.duration_s)
        for recipe, sound in self.sounds.items():
            start_s, end_s = segment.start_s or 0, min(segment.end_s or sound.end_s, sound.end_s)
            if start_s < end_s:
                rate_hz = rate_of(recipe)
                times_s = start_s + step_times_s(range(steps_before(end_s - start_s, rate_hz)), rate_hz)
                streams[recipe.name] = Features(self._hear(recipe, start_s, end_s), times_s, end_s - start_s)
        return streams

    def work_ahead(self, start_s: float, end_s: float) -> None:
        """Compute what can be of a clip that has not ended, supposing that frames go on at their latest rate."""
        coming_s = np.arange(self.frames.end_s, end_s, self.frames.end_s - self.frames.latest_s or 1)
        for footage, recipes in self._footages(self.recipes):
            foreseen = replace(footage, times_s=np.append(footage.times_s, coming_s), end_s=end_s)
            self._compute_new(foreseen, plan_clip(foreseen, Segment(start_s, end_s), tuple(recipes), 0))

    def steps(self, wanted: Mapping[Recipe, range]) -> dict[str, Rows]:
        """Steps of a recording, which count from its start."""
        streams: dict[str, Rows] = {}
        for footage, recipes in self._footages(list(wanted)):
            plan = ClipPlan()
            for recipe in recipes:
                plan.steps[recipe] = steady_parts(footage, recipe, wanted[recipe], rate_of(recipe))
                plan.times_s[recipe] = step_times_s(wanted[recipe], rate_of(recipe))
            features = encode_footage(footage, plan, self._batchers(), partial(self._make_once, recipes[0].region))
            streams |= {name: each.values for name, each in features.items()}
        for recipe, steps in wanted.items():
            if recipe.sound:
                streams[recipe.name] = self._hear(recipe, steps.start / rate_of(recipe), steps.stop / rate_of(recipe))
        return streams

    def _make_once(
        self, region: Region | None, maker: Maker, frames: Sequence[Pixels], times_s: NDArray[np.float64]
    ) -> Pixels:
        if (key := (float(times_s[0]), (region, maker, times_s.tobytes()))) not in self.parts:
            self.parts[key] = maker.make(frames, times_s)
        return self.parts[key]

    def _batchers(self) -> Batchers:
        return Batchers(self.device, self.precision)

    def _footages(self, recipes: Sequence[Recipe]) -> Iterator[tuple[HeldFootage, list[Recipe]]]:
        for region, readers in by_region(recipes).items() if self.frames.frames else ():
            yield self.frames.footage(region), readers

    def _compute_new(self, footage: HeldFootage, plan: ClipPlan) -> dict[Recipe, list[StepKey]]:
        """The steps that are not computed yet, and whose frames have arrived. Returns the keys of all."""
        keys = {recipe: _keys(recipe, steps, footage.times_s) for recipe, steps in plan.steps.items()}
        new = {
            recipe: [
                at
                for at, step in enumerate(steps)
                if keys[recipe][at] not in self.computed and max(map(max, step)) < len(footage.shown)
            ]
            for recipe, steps in plan.steps.items()
        }
        missing = replace(
            plan,
            steps={recipe: [plan.steps[recipe][at] for at in new[recipe]] for recipe in keys},
            times_s={recipe: plan.times_s[recipe][new[recipe]] for recipe in keys},
        )
        streams = encode_footage(footage, missing, self._batchers()) if any(new.values()) else {}
        for recipe in (recipe for recipe in new if new[recipe]):
            self.computed |= zip((keys[recipe][at] for at in new[recipe]), streams[recipe.name].values, strict=True)
        return keys

    def _hear(self, recipe: Recipe, start_s: float, end_s: float) -> Rows:
        """The steps from `start_s` on that start before `end_s`."""
        form = recipe.sound
        assert form
        sound, steps = self.sounds[recipe], steps_before(end_s - start_s, rate_of(recipe))
        start, stop = round(start_s * form.rate_hz), round(end_s * form.rate_hz)
        if isinstance(form, Spectrogram):
            lead = form.window // form.hop + 1  # so that the windows at both ends are full
            samples = sound.read(start - lead * form.hop, stop + lead * form.hop)
            rows = np.concatenate(list(log_mel([samples if recipe.version > 1 else samples.mean(1)], form)))
            return rows[lead : lead + steps]
        batchers, heard = self._batchers(), list[NDArray[Any]]()
        for window in windows_of([sound.read(start, stop).mean(1)], max(1, stop - start), form.window):
            batchers.backbone(recipe).add(window, heard.append)
        batchers.flush()
        return np.concatenate(heard)[:steps]


def _keys(recipe: Recipe, steps: Sequence[tuple[Part, ...]], times_s: NDArray[np.float64]) -> list[StepKey]:
    """Frames go by their times, since their positions shift. The steps of a stack have the same frames."""
    keys: list[StepKey] = []
    earlier: Counter[tuple[Part, ...]] = Counter()
    for step in steps:
        shown_s = tuple(times_s[[frame for part in step for frame in part]].tolist())
        keys.append((min(shown_s), (recipe.name, shown_s, earlier[step])))
        earlier[step] += 1
    return keys
