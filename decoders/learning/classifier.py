"""A trained decoder, ready to predict. Scores and predictions both come from here, in float32."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from msf.decoders.catalogue import build
from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned
from msf.decoders.data.batch import Batch, Packed
from msf.decoders.decoder import Decoder
from msf.decoders.learning.familiarity import Familiarity
from msf.decoders.members import Members
from msf.decoders.scores.metrics import Floats
from msf.decoders.task import Task

CHUNK_STEPS = 2048
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Logits:
    """What a classifier gives for some clips."""

    logits: Tensor  # (clips, classes)
    gates: list[Floats]  # for each clip (steps, streams); none if the decoder has no gate over the streams
    logits_without: list[Tensor]  # for each stream, when it is withheld
    familiarity: Floats  # (clips,): 1, or under a half for a clip that is unlike the training clips


@dataclass
class Classifier:
    decoder: Decoder
    task: Task
    temperature: float = 1.0
    familiarity: Familiarity | None = None
    device: torch.device = CPU

    @classmethod
    def restore(
        cls, config: Config, dims: Sequence[int], classes: int, state: dict[str, Tensor], task: Task
    ) -> Classifier:
        decoder = build(Members([0]), config, dims, classes)
        decoder.load_state_dict(state)
        return cls(decoder.eval().requires_grad_(False), task)

    def probabilities(self, logits: Tensor) -> Floats:
        return self.task.probabilities(logits.float() / self.temperature).numpy()

    def on(self, device: torch.device) -> Classifier:
        """Itself on the CPU, or else a copy that computes on the device. Its results are on the CPU either way."""
        if device.type == "cpu":
            return self
        return replace(self, decoder=copy.deepcopy(self.decoder).to(device), device=device)

    @torch.no_grad()
    def predict_logits(self, clips: Iterable[Aligned], *, withhold: bool = False) -> Logits:
        streams = len(self.decoder.dims)
        logits, gates = [torch.empty(0, self.decoder.classes)], []
        without: list[list[Tensor]] = [[logits[0]] for _ in range(streams if withhold and streams > 1 else 0)]
        familiarity = [np.empty(0, np.float32)]
        for chunk in _chunks(clips):
            batch = self._batch(chunk)
            familiarity.append(self.familiarity(chunk) if self.familiarity else np.ones(len(chunk), np.float32))
            output = self.decoder(batch)
            logits.append(output.logits[0].cpu())
            if self.decoder.gates_streams:
                gate = output.gate[0].cpu().numpy()  # (steps, clips, streams)
                gates += [gate[: len(clip.times_s), number] for number, clip in enumerate(chunk)]
            for stream, parts in enumerate(without):
                others = torch.arange(streams, device=self.device) != stream
                parts.append(self.decoder(replace(batch, present=batch.present & others)).logits[0].cpu())
        return Logits(torch.cat(logits), gates, [torch.cat(parts) for parts in without], np.concatenate(familiarity))

    def batches(self, clips: Iterable[Aligned]) -> Iterator[Batch]:
        return map(self._batch, _chunks(clips))

    def _batch(self, clips: Sequence[Aligned]) -> Batch:
        packed = Packed.of(clips, self.decoder.dims, self.device)
        return packed.batch(torch.arange(len(clips))[None])


def _chunks(clips: Iterable[Aligned]) -> Iterator[list[Aligned]]:
    chunk: list[Aligned] = []
    longest = 0
    for clip in clips:
        longest = max(longest, len(clip.times_s))
        if chunk and longest * (len(chunk) + 1) > CHUNK_STEPS:
            yield chunk
            chunk, longest = [], len(clip.times_s)
        chunk.append(clip)
    if chunk:
        yield chunk
