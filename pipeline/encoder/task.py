"""The network half of stage one: one task's jobs, from the readers' messages to features."""

import threading
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from msf.pipeline.backbones.runner import Runner, runner_of
from msf.pipeline.cluster.compute import TaskRoom
from msf.pipeline.cluster.reporting import task_progress
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.encoder.batcher import Batcher
from msf.pipeline.features import Features
from msf.pipeline.flow.batched import BATCH_PAIRS, torch_flow
from msf.pipeline.media.footage import Pixels
from msf.pipeline.reader.ahead import read_ahead
from msf.pipeline.reader.composing import Composer
from msf.pipeline.reader.process import start_reader
from msf.pipeline.reader.protocol import (
    ClipPlan,
    Ended,
    FeaturesReady,
    FileJob,
    Message,
    PartReady,
    PicturesReady,
    Plan,
    WindowReady,
)
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import stream_of
from msf.pipeline.streams.base import Maker, Part
from msf.pipeline.streams.motion import FieldMaker
from msf.pipeline.system.allocator import keep_freed_memory

CPUS_PER_READER = 3  # where the network runs on the same CPUs
ClipResult = dict[str, Features] | str  # a clip's features by stream, or why it has none

_loading = threading.Lock()  # or each of a worker's threads would load a network of its own


@dataclass(frozen=True)
class WorkerTask:
    jobs: tuple[FileJob, ...]
    device: str
    timeout_s: float
    precision: str = "auto"


def encode_task(task: WorkerTask) -> list[list[ClipResult]]:
    """A result for each segment of each job."""
    start_reader()
    keep_freed_memory()
    resources = worker_resources(task.device)
    readers = count_readers(TaskRoom(resources.device.type, resources.cpus))
    batchers = Batchers(resources.device, task.precision)
    states_by_job = [[JobState(part, batchers) for part in job.by_decoding()] for job in task.jobs]
    states = [state for job_states in states_by_job for state in job_states]
    advance = task_progress(sum(len(state.job.segments) for state in states))
    with closing(read_ahead([state.job for state in states], readers=readers, timeout_s=task.timeout_s)) as arrivals:
        for position, message in arrivals:
            state = states[position]
            before = state.clips_done()
            state.receive(message)
            advance(state.clips_done() - before)
    batchers.flush()
    return [list(map(_merge, *(state.results() for state in job_states), strict=True)) for job_states in states_by_job]


def count_readers(room: TaskRoom) -> int:
    return max(1, room.cpus // CPUS_PER_READER) if room.device == "cpu" else room.cpus


def _merge(*results: ClipResult) -> ClipResult:
    """One clip's streams from several decodings, or the first failure."""
    streams: dict[str, Features] = {}
    for result in results:
        if isinstance(result, str):
            return result
        streams |= result
    return streams


class Batchers:
    def __init__(self, device: torch.device, precision: str = "auto") -> None:
        self.device, self.precision = device, precision
        self.flows: dict[tuple[str, tuple[int, ...]], Batcher] = {}
        self.backbones: dict[Runner, Batcher] = {}
        self.precisions: dict[str, str] = {}  # by stream

    def flow(self, method: str, shape: tuple[int, ...]) -> Batcher:
        if (method, shape) not in self.flows:
            estimate = partial(torch_flow, method, self.device)
            self.flows[method, shape] = Batcher(estimate, BATCH_PAIRS[self.device.type], self.device)
        return self.flows[method, shape]

    def backbone(self, recipe: Recipe) -> Batcher:
        with _loading:
            runner = runner_of(recipe, self.device, self.precision)
        self.precisions[recipe.name] = runner.precision
        if runner not in self.backbones:
            self.backbones[runner] = Batcher(runner, runner.batch_size, self.device)
        return self.backbones[runner]

    def flush(self) -> None:
        for batchers in (self.flows, self.backbones):  # flow feeds the backbones
            for batcher in batchers.values():
                batcher.flush()


class JobState:
    def __init__(self, job: FileJob, batchers: Batchers) -> None:
        self.job, self.batchers = job, batchers
        self.clips: list[ClipPlan] = []
        self.planned_steps = 0
        self.ended = Ended()
        self.computed: defaultdict[int, dict[str, Features]] = defaultdict(dict)
        self.heard: defaultdict[tuple[int, str], list[NDArray[Any]]] = defaultdict(list)  # by clip and stream
        self.recipes = {recipe.name: recipe for recipe in job.recipes}
        self.rows: dict[str, dict[tuple[Part, ...], NDArray[Any]]] = {recipe.name: {} for recipe in job.recipes}

    def receive(self, message: Message) -> None:
        match message:
            case PicturesReady(stream, steps, pictures):
                for step, picture in zip(steps, pictures, strict=True):
                    self._encode(self.recipes[stream], step, picture)
            case Plan():
                self.clips = message.clips
                self.planned_steps = sum(len(steps) for clip in self.clips for steps in clip.steps.values())
            case PartReady(maker=FieldMaker(is_deferred=True) as maker):
                batcher = self.batchers.flow(maker.flow.method, message.pixels.shape)
                batcher.add(
                    message.pixels, lambda field: self._use(maker, message.part, maker.code(field, message.times_s))
                )
            case PartReady():
                self._use(message.maker, message.part, message.pixels)
            case WindowReady(clip, recipe, samples):
                self.batchers.backbone(recipe).add(samples, self.heard[clip, recipe.name].append)
            case FeaturesReady():
                self.computed[message.clip][message.stream] = message.features
            case Ended():
                self.ended = message

    def clips_done(self) -> float:
        """Roughly, for the progress bar: by the pictures that a network has seen, or else by the sound."""
        if not self.planned_steps:
            return len(self.computed)
        return len(self.clips) * min(1, sum(map(len, self.rows.values())) / self.planned_steps)

    @cached_property
    def _composer(self) -> Composer:
        """For the parts that no reader has put together."""
        return Composer(self.clips)

    def _use(self, maker: Maker, part: Part, pixels: Pixels) -> None:
        for recipe, step, picture in self._composer.add(maker, part, pixels):
            self._encode(recipe, step, picture)

    def _encode(self, recipe: Recipe, step: tuple[Part, ...], picture: Pixels) -> None:
        self.batchers.backbone(recipe).add(picture, partial(self.rows[recipe.name].__setitem__, step))

    def results(self) -> list[ClipResult]:
        if self.ended.failure:
            return [self.ended.failure] * len(self.job.segments)
        return [clip.failure or self._features(clip, at) for at, clip in enumerate(self.clips)]

    def _features(self, clip: ClipPlan, at: int) -> ClipResult:
        streams = {}
        for name, sound in self.computed[at].items():
            windows = self.heard.get((at, name))
            values = np.concatenate(windows)[: len(sound.times_s)] if windows else sound.values
            streams[name] = replace(sound, values=values, damage=sound.damage or clip.damage)
        for recipe, steps in clip.steps.items():
            rows = stream_of(recipe).by_step(steps, self.rows[recipe.name])
            values = np.stack(rows) if steps else np.empty((0, 0), np.float16)
            streams[recipe.name] = Features(
                values, clip.times_s[recipe], clip.duration_s, self.ended.damage or clip.damage
            )
        for name in streams.keys() & self.batchers.precisions:
            streams[name] = replace(streams[name], precision=self.batchers.precisions[name])
        unusable = [name for name, features in streams.items() if not np.isfinite(features.values).all()]
        return f"its {unusable[0]} features are not finite" if unusable else streams
