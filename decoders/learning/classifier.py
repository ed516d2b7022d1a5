"""A trained decoder, ready to predict. Scores and predictions both come from here, in float32 on the CPU."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from msf.decoders.catalogue import build
from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned
from msf.decoders.data.batch import Batch, Packed
from msf.decoders.decoder import Decoder
from msf.decoders.members import Members
from msf.decoders.scores.metrics import Floats
from msf.decoders.task import Task

CHUNK_STEPS = 2048


@dataclass(frozen=True)
class Logits:
    logits: Tensor  # (clips, classes)
    gates: list[Floats]  # for each clip (steps, streams); none if the decoder has no gate over the streams
    logits_without: list[Tensor]  # for each stream, when it is withheld


@dataclass
class Classifier:
    decoder: Decoder
    task: Task
    temperature: float = 1.0

    @classmethod
    def restore(
        cls, config: Config, dims: Sequence[int], classes: int, state: dict[str, Tensor], task: Task
    ) -> "Classifier":
        decoder = build(Members([0]), config, dims, classes)
        decoder.load_state_dict(state)
        return cls(decoder.eval().requires_grad_(False), task)

    def probabilities(self, logits: Tensor) -> Floats:
        return self.task.probabilities(logits.float() / self.temperature).numpy()

    @torch.no_grad()
    def predict_logits(self, clips: Iterable[Aligned], *, withhold: bool = False) -> Logits:
        streams = len(self.decoder.dims)
        logits, gates = [torch.empty(0, self.decoder.classes)], []
        without: list[list[Tensor]] = [[logits[0]] for _ in range(streams if withhold and streams > 1 else 0)]
        for batch in self.batches(clips):
            output = self.decoder(batch)
            logits.append(output.logits[0])
            if self.decoder.gates_streams:
                gates += [
                    output.gate[0, :length, clip].numpy() for clip, length in enumerate(batch.lengths[0].tolist())
                ]
            for stream, parts in enumerate(without):
                parts.append(
                    self.decoder(replace(batch, present=batch.present & (torch.arange(streams) != stream))).logits[0]
                )
        return Logits(torch.cat(logits), gates, [torch.cat(parts) for parts in without])

    def batches(self, clips: Iterable[Aligned]) -> Iterator[Batch]:
        for chunk in _chunks(clips):
            yield Packed.of(chunk, self.decoder.dims, torch.device("cpu"), torch.float32).batch(
                torch.arange(len(chunk))[None]
            )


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
