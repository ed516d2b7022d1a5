"""`linear`, the control: a probe on features averaged over time, started from ridge regression."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.data.standardise import Moments, Standardise
from msf.decoders.decoder import CLIPS_FOR_STATISTICS, Decoder, Output, Sample
from msf.decoders.members import Linear, Members
from msf.decoders.models.least_squares import ridge
from msf.decoders.models.statistics import statistics_over_time

CLIPS_FOR_RIDGE = 50_000  # of more, a sample
RIDGE = 0.5  # the penalty, for inputs of unit length
LOGIT_SCALE = 12.0  # from ridge's fit of 0 and 1 to logits

Standardised = Callable[[Batch, slice], Batch]


class Probe(nn.Module):
    """Linear on `statistics` of each stream over time, each with its weight. A block is one statistic of one stream.

    It starts from ridge regression, which on few clips and many features beats what gradient descent finds.
    """

    def __init__(self, members: Members, dims: Sequence[int], classes: int, statistics: Mapping[str, float]) -> None:
        super().__init__()
        self.statistics, self.streams = dict(statistics), len(dims)
        self.block_dims = list(dims) * len(statistics)
        self.standardise = nn.ModuleList(Standardise(members, dim) for dim in self.block_dims)
        self.classify = Linear(members, sum(self.block_dims), classes)

    def blocks(self, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        """Each block's values (members, clips, dim), and whether a clip has its stream (members, clips)."""
        by_stream = [statistics_over_time(x, batch, list(self.statistics)) for x in batch.features]
        return [
            (values, batch.present[..., stream])
            for of_statistic in zip(*by_stream, strict=True)
            for stream, values in enumerate(of_statistic)
        ]

    def inputs(self, blocks: Sequence[tuple[Tensor, Tensor]], members: slice = slice(None)) -> Tensor:
        """(members, clips, inputs), of about unit length, and zero for a stream that the clip lacks."""
        pairs = zip(self.standardise, blocks, strict=True)
        return torch.cat([standardise(x, members) * present[..., None] for standardise, (x, present) in pairs], dim=-1)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.classify(self.inputs(self.blocks(batch)))
        return logits

    @torch.no_grad()
    def prepare(self, member: int, sample: Sample, standardised: Standardised) -> None:
        only = slice(member, member + 1)
        moments = [Moments() for _ in self.block_dims]
        for batch, _ in sample(CLIPS_FOR_STATISTICS):
            for found, (values, present) in zip(moments, self.blocks(standardised(batch, only)), strict=True):
                found.add(values[present])
        self.scale_blocks(member, moments, [weight for weight in self.statistics.values() for _ in range(self.streams)])
        rows = ((self.inputs(self.blocks(standardised(b, only)), only)[0], y) for b, y in sample(CLIPS_FOR_RIDGE))
        self.set_solution(member, ridge(((with_intercept(x), y) for x, y in rows), RIDGE))

    def scale_blocks(self, member: int, moments: Sequence[Moments], weights: Sequence[float]) -> None:
        """Each block's share of the inputs' squared length follows its weight."""
        for standardise, found, dim, weight in zip(self.standardise, moments, self.block_dims, weights, strict=True):
            assert isinstance(standardise, Standardise)
            standardise.fit(member, found, gain=(weight / sum(weights) / dim) ** 0.5)

    def set_solution(self, member: int, solution: Tensor) -> None:
        self.classify.weight[member] = LOGIT_SCALE * solution[:-1]
        self.classify.bias[member] = LOGIT_SCALE * (solution[-1] - 0.5)


def with_intercept(x: Tensor) -> Tensor:
    return nn.functional.pad(x.float().cpu(), (0, 1), value=1)


class LinearDecoder(Decoder):
    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes)
        self.probe = Probe(members, dims, classes, {"mean": 1})

    def prepare(self, member: int, sample: Sample) -> None:
        super().prepare(member, sample)
        self.probe.prepare(member, sample, self.standardised)

    def decode(self, batch: Batch) -> Output:
        return Output(self.probe(batch))
