"""Live labels from a run on recordings. The network reads the latest steps again at each update, as it does a chunk."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from msf.decoders.runs.live import Label
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.familiarity import familiarity_of
from msf.decoders.segmentation.live_bouts import RunningBouts
from msf.decoders.segmentation.online import ONLINE_WEIGHT, OnlineDecoder
from msf.decoders.segmentation.readable import HeldExcerpt
from msf.decoders.segmentation.segmenter import MARGIN_CROPS, Segmenter
from msf.decoders.segmentation.tape import PADDING
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.steps import ArrivingSteps
from msf.pipeline.system.torch_threads import at_most_threads

STRIDE_S, BACKLOG_S = 0.08, 0.5
JUDGE_SOUND_FROM_S = 1.0  # the start of a call is unlike any whole one


class StepLabeller:
    def __init__(
        self,
        feed: Feed,
        segmenter: Segmenter,
        classes: Sequence[str],
        *,
        window_s: float | None,
        stride_s: float | None,
        min_confidence: float,
    ) -> None:
        self.feed, self.segmenter = feed, segmenter
        config, self.rate_hz = segmenter.config, segmenter.inputs.rate_hz
        self.window = self._whole_steps(window_s) if window_s else MARGIN_CROPS * config.crop_steps
        self.stride = self._whole_steps(stride_s or STRIDE_S)
        self.arriving = ArrivingSteps(
            feed,
            history_s=(self.window + self.stride + int(segmenter.inputs.reach)) / self.rate_hz,
            backlog_s=self.stride / self.rate_hz + BACKLOG_S,
            drafts=not config.causal,
        )
        self.decode = OnlineDecoder(segmenter.priors, ONLINE_WEIGHT if segmenter.evidence_weight else 0)
        self.bouts = RunningBouts(
            segmenter.task,
            classes,
            self._familiarity,
            judge_from_s=JUDGE_SOUND_FROM_S * segmenter.inputs.recipes[0].is_audio,
            min_confidence=min_confidence,
        )
        self.labelled, self.skipped_s = 0, 0.0  # steps

    def needs(self, time_s: float, length_s: float) -> bool:
        return True

    def labels(self) -> Iterator[tuple[float, Label]]:
        return self._labels(least=self.stride)

    def last_labels(self) -> Iterator[tuple[float, Label]]:
        return self._labels(least=1)

    def forget(self) -> None:
        self.arriving.forget()

    def _whole_steps(self, seconds: float) -> int:
        """The store's steps, in whole steps of the network."""
        stride = self.segmenter.config.stride
        return stride * max(1, round(seconds * self.rate_hz / stride))

    def _ready(self) -> int:
        """The steps that every dense stream has. A sparse stream holds its last value."""
        ready = [(self.arriving.due(each.recipe), each.rate_hz) for each in self.arriving.streams.values()]
        times_s = [steps / rate_hz for steps, rate_hz in ready if steps and rate_hz >= self.rate_hz]
        if not times_s and not self.feed.frames.end_s:  # a source of sound alone, for a run that also reads frames
            times_s = [steps / rate_hz for steps, rate_hz in ready if steps]
        steps = math.floor(round(min(times_s, default=0) * self.rate_hz, 6))
        return steps - steps % self.segmenter.config.stride

    def _labels(self, *, least: int) -> Iterator[tuple[float, Label]]:
        """No padding follows the last step: that would tell the network that the recording ends."""
        if (stop := self._ready()) - self.labelled < least:
            return
        self.skipped_s += self.arriving.compute()
        config, task = self.segmenter.config, self.segmenter.task
        first = max(self.labelled, stop - self.stride - self.window // 2 // config.stride * config.stride)
        steps = range(max(min(first, stop - self.window), -PADDING * config.stride), stop)
        excerpt = HeldExcerpt(self.arriving.streams, stop / self.rate_hz)
        with torch.no_grad(), at_most_threads(1):  # a second thread would only wait for the decoding process's core
            logits = self.segmenter.network(self.segmenter.inputs.read(excerpt, steps)[:, None]).stages[-1]
        self.labelled, new = stop, (stop - first) // config.stride * config.substeps
        probabilities = task.probabilities(logits[:, -new:, 0]).mean(0).numpy()
        edges_s = (first / self.rate_hz + np.arange(new + 1) * self.segmenter.label_s).tolist()
        for at, states in enumerate(self.decode(probabilities)):
            yield edges_s[at + 1], self.bouts.label(edges_s[at], edges_s[at + 1], states, probabilities[at])

    def _familiarity(self, start_s: float, end_s: float) -> float:
        """Of as much of a bout as is still held."""
        bout = Segmentation.of([(0, start_s, end_s, 1.0)], end_s - self.window / self.rate_hz, end_s)
        stream = self.arriving.streams[self.segmenter.config.streams[0]]
        return float(familiarity_of(bout, stream, self.segmenter.familiarity)[0])
