"""What the recurrent decoders share: a projection for each stream before the recurrence, and a classifier after it."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.decoder import Decoder, Head, Output, Sample, last_step, mean_over_steps
from msf.decoders.members import Linear, Members
from msf.decoders.models.probe import Probe
from msf.decoders.models.ridge import RidgeProbe

SKIP_SHARES = (0.1, 0.4, 0.95)


class Recurrent(Decoder):
    """Subclasses define `run`, which gives `width` values at each step."""

    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int, *, width: int) -> None:
        super().__init__(members, config, dims, classes)
        self.inputs = config.embed * (2 if config.differences else 1)  # of a cell, from one stream
        self.project = nn.ModuleList(Linear(members, dim, config.embed) for dim in dims)  # Eq 1's retrained last layer
        self.classify = Linear(members, width, classes)
        self.stream_heads = nn.ModuleList(Linear(members, self.inputs, classes) for _ in dims if config.stream_loss)
        self.skip: Probe | None = None
        if config.skip and config.skip_path == "ridge":
            self.skip = RidgeProbe(members, dims, classes)
        elif config.skip:
            self.skip = Probe(members, dims, classes, {"mean": 1, "spread": 1 / 3})

    def run(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """From x (members, streams, steps, clips, inputs) to (members, steps, clips, width).

        The second result is the gate's log-probabilities, if there is a gate.
        """
        raise NotImplementedError

    def prepare(self, member: int, sample: Sample) -> None:
        super().prepare(member, sample)
        if self.skip:
            self.skip.prepare(member, sample, self.standardised)

    def alternatives(self) -> list[Config]:
        return [replace(self.config, skip=share) for share in SKIP_SHARES if self.skip and self.config.choose_skip]

    def embed(self, batch: Batch) -> Tensor:
        x = torch.stack([project(self.drop(f)) for project, f in zip(self.project, batch.features, strict=True)], dim=1)
        x = x.relu_()
        return torch.cat([x, x.diff(dim=2, prepend=x[:, :, :1])], dim=-1) if self.config.differences else x

    def decode(self, batch: Batch) -> Output:
        config = self.config
        x = self.embed(batch)
        h, log_gate = self.run(x, batch)
        pooled = mean_over_steps(h, batch) if config.pooling == "mean" else last_step(h, batch.lengths)
        output = Output(self.classify(pooled))  # Eq 3, without its inner sigmoid
        output.heads = [Head(output.logits, smoothing=config.label_smoothing)]
        if log_gate is not None:
            output.gate = log_gate.exp()
            entropy = -(output.gate * log_gate).sum(-1)
            output.penalty = -config.entropy_weight * (entropy * batch.valid).sum(1)  # Eq 6
        for stream, head in enumerate(self.stream_heads if self.training else ()):
            logits = head(mean_over_steps(x[:, stream], batch))
            output.heads.append(Head(logits, config.stream_loss / len(self.dims), config.label_smoothing))
        # Each path has its own loss: one that already fits would leave the other no gradient. `ridge` is not trained.
        if self.skip and not (self.training and config.skip_path == "ridge"):
            output.heads.append(Head(linear := self.skip(batch)))
            output.alternatives = [output.logits.lerp(linear, share) for share in SKIP_SHARES if config.choose_skip]
            output.logits = torch.lerp(output.logits, linear, config.skip)
        return output


def side_by_side(x: Tensor) -> Tensor:
    """(members, streams, steps, clips, size) to (members, steps, clips, streams * size)."""
    return x.movedim(1, 3).flatten(3)
