"""A trained decoder of recordings. Scores and predictions both come from here, chunk by chunk, on the CPU."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from msf.decoders.learning.familiarity import Familiarity
from msf.decoders.members import Members
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.scores.segmentation import Row, Segmentation
from msf.decoders.segmentation.boundaries import bouts_in_labels
from msf.decoders.segmentation.catalogue import build
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.familiarity import familiarity_of
from msf.decoders.segmentation.inputs import Inputs, blocks, overlap, steps_of
from msf.decoders.segmentation.online import OnlineDecoder
from msf.decoders.segmentation.readable import Readable
from msf.decoders.segmentation.semi_markov import MAX_AGE, Priors, log_evidence, viterbi
from msf.decoders.segmentation.tape import PADDING
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.recipes import Recipe

CHUNK_STEPS = 2048  # of the network
MARGIN_CROPS = 2  # a chunk is read with this many training crops of context on either side
GATE_POINTS = 400


@dataclass(frozen=True)
class LabelledChunk:
    """What the network says about a part of an excerpt. Only what lies in the core is taken from it."""

    start_s: float
    core_start_s: float
    core_end_s: float
    probabilities: Floats  # (labels, tracks, states)
    gate: Floats | None  # (labels, streams)

    def core(self, label_s: float) -> tuple[Floats, Positions]:
        """The middles of the labels in the core, and where they are."""
        times_s = self.start_s + (np.arange(len(self.probabilities)) + 0.5) * label_s
        inside = np.flatnonzero((times_s >= self.core_start_s) & (times_s < self.core_end_s))
        return times_s[inside], inside


@dataclass(frozen=True)
class Labelling:
    found: Segmentation
    gate: Floats | None  # (points, streams): the gate's mean in equal parts of the excerpt
    familiarity: Floats | None = None  # (bouts,): 1, or under a half for one that is unlike the training bouts


class Segmenter(nn.Module):
    ending: Tensor
    staying: Tensor
    transitions: Tensor
    evidence_weight: Tensor  # of a label's log-probabilities against the priors; 0 takes the likeliest state alone

    def __init__(
        self, config: StepConfig, recipes: Sequence[Recipe], dims: Sequence[int], task: StepLabels, seed: int
    ) -> None:
        super().__init__()
        self.config, self.task = config, task
        self.familiarity: Familiarity | None = None
        self.inputs = Inputs(config, recipes, dims)
        seeds = np.random.SeedSequence(seed).generate_state(config.members).tolist()
        self.network = build(Members(seeds), config, self.inputs.widths, task)
        self.register_buffer("ending", torch.zeros(task.tracks, task.states, MAX_AGE))
        self.register_buffer("staying", torch.zeros(task.tracks, task.states, MAX_AGE))
        self.register_buffer("transitions", torch.zeros(task.tracks, task.states, task.states))
        self.register_buffer("evidence_weight", torch.zeros(()))

    @property
    def label_s(self) -> float:
        return self.config.stride / self.inputs.rate_hz / self.config.substeps

    @property
    def priors(self) -> Priors:
        return Priors(*(scores.double().numpy() for scores in (self.ending, self.staying, self.transitions)))

    def fit_priors(self, excerpts: Sequence[Excerpt]) -> None:
        priors = Priors.fit([excerpt.truth for excerpt in excerpts], self.task, self.label_s)
        for name, scores in vars(priors).items():
            self.get_buffer(name).copy_(torch.from_numpy(scores))

    def label(self, excerpt: Readable, *, min_confidence: float = 0) -> Labelling:
        truth = excerpt.truth
        points = int(np.clip(truth.duration_s / self.label_s / 2, 1, GATE_POINTS))
        sums = np.full((points, len(self.config.streams)), 1e-9)

        def rows() -> Iterator[Row]:
            for chunk in self.chunks(excerpt):
                if chunk.gate is not None:
                    times_s, inside = chunk.core(self.label_s)
                    at = ((times_s - truth.start_s) / truth.duration_s * points).astype(int).clip(0, points - 1)
                    np.add.at(sums, at, chunk.gate[inside])
                yield from self.decode(chunk, [float(self.evidence_weight)])[0]

        found = Segmentation.of(rows(), truth.start_s, truth.end_s)
        familiarity = familiarity_of(found, excerpt.recording.stream(self.config.streams[0]), self.familiarity)
        is_sure = found.confidences * familiarity >= min_confidence
        gate = sums / sums.sum(1, keepdims=True) if self.network.gates_streams else None
        return Labelling(found.only(is_sure), gate, familiarity[is_sure])

    def label_each_way(self, excerpt: Excerpt, weights: Sequence[float], members: Sequence[int]) -> list[Segmentation]:
        """The bouts that these members alone find in the excerpt, under each evidence weight."""
        decoded: Iterable[Iterable[Iterable[Row]]] = zip(
            *(self.decode(chunk, weights) for chunk in self.chunks(excerpt, members)), strict=True
        )
        return [Segmentation.of(chain(*rows), excerpt.truth.start_s, excerpt.truth.end_s) for rows in decoded]

    def class_probabilities(self, excerpt: Excerpt) -> Iterator[tuple[float, Floats]]:
        """For each label, the time of its middle and the network's probability of each class."""
        for chunk in self.chunks(excerpt):
            times_s, inside = chunk.core(self.label_s)
            by_class = chunk.probabilities[inside, :, 1:].reshape(-1, self.task.classes)
            yield from zip(times_s.tolist(), by_class, strict=True)

    def chunks(self, excerpt: Readable, members: Sequence[int] | None = None) -> Iterator[LabelledChunk]:
        config, rate_hz, steps = self.config, self.inputs.rate_hz, steps_of(excerpt, self.inputs.rate_hz)
        margin, chosen = MARGIN_CROPS * config.crop_steps, slice(None) if members is None else list(members)
        padding, kept = PADDING * config.stride, slice(PADDING * config.substeps, -PADDING * config.substeps)
        for core in blocks(steps, CHUNK_STEPS * config.stride):
            seen = overlap(range(core.start - margin, core.stop + margin), steps)
            padded = range(seen.start - padding, seen.stop + padding + -len(seen) % config.stride)
            with torch.no_grad():
                output = self.network(self.inputs.read(excerpt, padded)[:, None])
            probabilities, gate = self.task.probabilities(output.stages[-1][chosen, kept, 0]).mean(0).numpy(), None
            if self.network.gates_streams and output.log_gate is not None:
                gate = output.log_gate[chosen, :, 0].exp().mean(0).repeat_interleave(config.substeps, 0)[kept].numpy()
            yield LabelledChunk(seen.start / rate_hz, core.start / rate_hz, core.stop / rate_hz, probabilities, gate)

    def decode(self, chunk: LabelledChunk, weights: Sequence[float]) -> list[list[Row]]:
        """The bouts in the chunk's core, under each evidence weight."""
        paths = {0.0: chunk.probabilities.argmax(-1)}
        if self.config.causal:
            paths = {weight: OnlineDecoder(self.priors, weight)(chunk.probabilities) for weight in weights}
        elif positive := [weight for weight in weights if weight]:
            evidence = log_evidence(chunk.probabilities)[:, None] * np.array(positive)[:, None, None]
            paths |= dict(zip(positive, viterbi(evidence, self.priors).swapaxes(0, 1), strict=True))
        first_s, from_s, to_s = chunk.start_s, chunk.core_start_s, chunk.core_end_s
        return [
            [
                (label, max(from_s, first_s + start * self.label_s), min(to_s, first_s + end * self.label_s), sure)
                for label, start, end, sure in bouts_in_labels(
                    paths[weight], chunk.probabilities, self.task, refine=not self.config.causal
                )
            ]
            for weight in weights
        ]
