"""A weighted mean of the logits of trained decoders, which read the same streams at the same steps."""

from collections.abc import Sequence

import torch
from torch import nn

from msf.decoders.data.batch import Batch
from msf.decoders.decoder import Decoder, Output


class Ensemble(Decoder):
    """Its `config`, and its gate, are those of the first decoder."""

    def __init__(self, decoders: Sequence[Decoder], weights: Sequence[float]) -> None:
        first = decoders[0]
        super().__init__(first.members, first.config, first.dims, first.classes)
        self.decoders, self.weights = nn.ModuleList(decoders), list(weights)
        self.gates_streams = first.gates_streams
        self.standardise.load_state_dict(first.standardise.state_dict())
        self.eval()

    def forward(self, batch: Batch) -> Output:
        outputs = [decoder(batch) for decoder in self.decoders]
        logits = torch.stack([weight * output.logits for weight, output in zip(self.weights, outputs, strict=True)])
        return Output(logits.sum(0), outputs[0].gate)


def combine(decoders: Sequence[Decoder], weights: Sequence[float]) -> Decoder:
    return decoders[0] if len(decoders) == 1 else Ensemble(decoders, weights)


def parts_of(decoder: Decoder) -> list[tuple[Decoder, float]]:
    """The decoders that it is made of, with their weights."""
    if not isinstance(decoder, Ensemble):
        return [(decoder, 1.0)]
    return [(part, w) for part, w in zip(decoder.decoders, decoder.weights, strict=True) if isinstance(part, Decoder)]
