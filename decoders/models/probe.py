"""`linear`, the control: a probe on features averaged over time. It is also the other decoders' skip path."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.data.standardise import Moments, Standardise
from msf.decoders.decoder import CLIPS_FOR_STATISTICS, Decoder, Output, Sample, mean_over_steps
from msf.decoders.members import Linear, Members

CLIPS_FOR_RIDGE = 20_000  # with more, gradient descent does as well
RIDGE = 0.5  # for summaries of unit length
LOGIT_SCALE = 12.0  # from ridge's fit of 0 and 1 to logits
SPREAD_WEIGHT = 1 / 3


class Probe(nn.Module):
    """Linear on each stream's mean over time and, with `spread`, on its deviation. It starts from ridge regression,
    which on few clips and many features beats what gradient descent finds."""

    def __init__(self, members: Members, dims: Sequence[int], classes: int, *, spread: bool) -> None:
        super().__init__()
        self.spread = spread
        self.blocks = [(dim, 1.0) for dim in dims] + [(dim, SPREAD_WEIGHT) for dim in dims if spread]
        self.standardise = nn.ModuleList(Standardise(members, dim) for dim, _ in self.blocks)
        self.classify = Linear(members, sum(dim for dim, _ in self.blocks), classes)

    def summaries(self, batch: Batch) -> list[Tensor]:
        means = [mean_over_steps(x, batch) for x in batch.features]
        if not self.spread:
            return means
        variances = (
            mean_over_steps((x - mean[:, None]).square(), batch) for x, mean in zip(batch.features, means, strict=True)
        )
        return means + [(variance + 1e-6).sqrt() for variance in variances]

    def inputs(self, batch: Batch, members: slice = slice(None)) -> Tensor:
        """(members, clips, inputs), of about unit length, and zero for a stream that the clip lacks."""
        blocks = enumerate(zip(self.standardise, self.summaries(batch), strict=True))
        present = batch.present.repeat(1, 1, 2)
        return torch.cat([standardise(x, members) * present[..., at, None] for at, (standardise, x) in blocks], dim=-1)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.classify(self.inputs(batch))
        return logits

    @torch.no_grad()
    def prepare(self, member: int, sample: Sample, standardised: Callable[[Batch, slice], Batch]) -> None:
        own = slice(member, member + 1)
        moments = [Moments() for _ in self.blocks]
        for batch, _ in sample(CLIPS_FOR_STATISTICS):
            for at, x in enumerate(self.summaries(standardised(batch, own))):
                moments[at].add(x[batch.present[..., at % len(batch.features)]])
        total = sum(weight for _, weight in self.blocks)
        for standardise, found, (dim, weight) in zip(self.standardise, moments, self.blocks, strict=True):
            assert isinstance(standardise, Standardise)
            standardise.fit(member, found, gain=(weight / total / dim) ** 0.5)
        weights = ridge(
            (self.inputs(standardised(batch, own), own)[0], targets) for batch, targets in sample(CLIPS_FOR_RIDGE)
        )
        self.classify.weight[member] = LOGIT_SCALE * weights[:-1]
        self.classify.bias[member] = LOGIT_SCALE * (weights[-1] - 0.5)


def ridge(chunks: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """(inputs + 1, classes), the bias last. Memory never exceeds the square of the inputs, however many rows come."""
    rows: list[tuple[Tensor, Tensor]] = []
    gram = moment = torch.zeros(())
    for x, y in chunks:
        rows.append((nn.functional.pad(x.float().cpu(), (0, 1), value=1), y.cpu()))
        if sum(len(x) for x, _ in rows) > x.shape[1]:
            x, y = map(torch.cat, zip(*rows, strict=True))
            gram, moment, rows = gram + _gram(x), moment + x.T @ y, []
    if rows:
        x, y = map(torch.cat, zip(*rows, strict=True))
        if not gram.ndim:  # fewer rows than inputs: the dual problem is the smaller one
            return x.T @ _solve(x @ x.T, y)
        gram, moment = gram + _gram(x), moment + x.T @ y
    return _solve(gram, moment)


def _gram(x: Tensor) -> Tensor:
    """NumPy sees that x^T x is symmetric, and does half the work."""
    rows = x.numpy()
    return torch.from_numpy(rows.T @ rows)


def _solve(gram: Tensor, right: Tensor) -> Tensor:
    gram.diagonal().add_(RIDGE)
    return torch.cholesky_solve(right, torch.linalg.cholesky(gram))


class LinearDecoder(Decoder):
    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes)
        self.probe = Probe(members, dims, classes, spread=False)

    def prepare(self, member: int, sample: Sample) -> None:
        super().prepare(member, sample)
        self.probe.prepare(member, sample, self.standardised)

    def decode(self, batch: Batch) -> Output:
        return Output(self.probe(batch))
