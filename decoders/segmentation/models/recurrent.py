"""The recurrent decoders of clips, with their classifier on every step's state in place of the last one's."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from msf.decoders.data.batch import Batch
from msf.decoders.members import Members
from msf.decoders.models.bilinear import Bilinear
from msf.decoders.models.recurrent import Recurrent
from msf.decoders.models.separate import Separate, Single
from msf.decoders.models.stochastic import Combined, Stochastic
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.models.base import StepNetwork, StepOutput
from msf.decoders.segmentation.task import StepLabels


class EveryStep(StepNetwork):
    """The backward direction is a second set of members that reads the steps in reverse, so both share one loop."""

    kind: ClassVar[type[Bilinear | Separate | Stochastic]]

    def __init__(self, members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> None:
        super().__init__(members, config, widths, task)
        directions = 1 if config.causal else 2
        both_ways = Members(members.seeds * directions)
        both_ways.generators = members.generators * directions
        sizes = [config.stride * (width + 1) for width in widths]
        self.decoder: Recurrent = self.kind(both_ways, config, sizes, self.outputs)

    def decode(self, rows: Tensor) -> StepOutput:
        *streams, is_inside = rows.split([*self.widths, 1], dim=-1)
        features = [self.merge_steps(torch.cat([x, is_inside], dim=-1)) for x in streams]
        if not self.config.causal:
            features = [torch.cat([x, x.flip(1)]) for x in features]
        members, steps, crops, _ = features[0].shape
        lengths = torch.full((members, crops), steps, device=rows.device)
        batch = Batch(features, lengths, lengths.new_ones(members, crops, len(features), dtype=torch.bool))
        self.decoder.epoch = self.epoch
        h, log_gate = self.decoder.run(self.decoder.embed(batch), batch)
        logits = self.decoder.classify(h)
        if not self.config.causal:
            logits = _in_time_order(logits).sum(0)
            log_gate = None if log_gate is None else _in_time_order(log_gate).logsumexp(0).log_softmax(-1)
        return StepOutput([self.split_steps(logits)], log_gate)


def _in_time_order(x: Tensor) -> Tensor:
    """(2 * members, steps, ...) to (2, members, steps, ...)."""
    forward, backward = x.chunk(2)
    return torch.stack([forward, backward.flip(1)])


class StepSingle(EveryStep):
    kind, one_stream = Single, True


class StepSeparate(EveryStep):
    kind = Separate


class StepCombined(EveryStep):
    kind = Combined


class StepStochastic(EveryStep):
    kind, gates_streams = Stochastic, True


class StepBilinear(EveryStep):
    kind = Bilinear
