"""`ridge`: ridge regression on statistics over time, each weighted by what it shows of other groups' labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.data.examples import ranks_within
from msf.decoders.data.standardise import Moments
from msf.decoders.decoder import CLIPS_FOR_STATISTICS, Decoder, Output, Sample
from msf.decoders.members import Members
from msf.decoders.models.least_squares import gram_of, ridge, solve_each
from msf.decoders.models.probe import CLIPS_FOR_RIDGE, LOGIT_SCALE, Probe, Standardised, with_intercept
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.selection.calibration import calibrate
from msf.decoders.selection.evidence import improve
from msf.decoders.selection.relevance import relevances
from msf.decoders.task import SingleLabel, Task

STATISTICS = {"mean": 1.0, "spread": 0.5, "trend": 0.3}
# Short vectors, such as a spectrum, can afford more, and need it.
SHORT_DIM, MORE_STATISTICS = 512, {"peak": 0.3, "change": 0.3}
CLIPS_FOR_TUNING = 600
STEP = 5  # the factor by which one change moves a weight or the penalty


@dataclass(frozen=True)
class Weighting:
    """What is tuned."""

    streams: tuple[float, ...]  # factors on their weights
    statistics: tuple[float, ...]  # likewise
    is_balanced: bool  # whether all classes count alike, however many clips they have
    penalty: float = 0.15
    measured: float = 0.75  # the share of the blocks' weight that follows their relevance; the rest follows STATISTICS

    def block_factors(self) -> Floats:
        return np.outer(self.statistics, self.streams).ravel()

    def changes(self) -> Iterator[Weighting]:
        used = np.flatnonzero(self.streams).tolist()
        for stream in used if len(used) > 1 else ():
            yield replace(self, streams=_with(self.streams, stream, 0))
            yield replace(self, streams=_with((0,) * len(self.streams), stream, 1))
            yield replace(self, streams=_with(self.streams, stream, STEP * self.streams[stream]))
        for statistic, weight in enumerate(self.statistics):
            yield replace(self, statistics=_with(self.statistics, statistic, STEP * weight))
        yield from (replace(self, penalty=STEP * self.penalty), replace(self, is_balanced=False))
        yield replace(self, measured=0)

    def class_weights(self, counts: Tensor) -> Tensor:
        counts = counts.clamp(min=1)
        return counts.mean() / counts if self.is_balanced else torch.ones_like(counts)


class RidgeProbe(Probe):
    """Solved in closed form, and never changed by gradient descent."""

    def __init__(self, members: Members, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, dims, classes, STATISTICS | (MORE_STATISTICS if sum(dims) <= SHORT_DIM else {}))
        self.requires_grad_(False)

    def prepare(self, member: int, sample: Sample, standardised: Standardised) -> None:
        sample.fit_once(self, lambda: self._solve(member, sample, standardised))

    @torch.no_grad()
    def _solve(self, member: int, sample: Sample, standardised: Standardised) -> None:
        only = slice(member, member + 1)
        chunks = [(self.blocks(standardised(b, only)), y.cpu()) for b, y in sample(CLIPS_FOR_STATISTICS)]
        moments = [Moments() for _ in self.block_dims]
        for blocks, _ in chunks:
            for found, (values, present) in zip(moments, blocks, strict=True):
                found.add(values[present])
        self.scale_blocks(member, moments, [1] * len(moments))
        inputs = torch.cat([self.inputs(blocks, only)[0].float().cpu() for blocks, _ in chunks])
        targets, groups = torch.cat([y for _, y in chunks]), sample.groups(CLIPS_FOR_STATISTICS)

        rows = _spread_over_groups(groups, CLIPS_FOR_TUNING)
        usual = np.repeat(list(self.statistics.values()), self.streams)
        by_block = inputs[rows].split(self.block_dims, 1)
        held_out = _LeaveGroupOut(by_block, usual, targets[rows], groups[rows], sample.task)
        default = Weighting((1,) * self.streams, (1,) * len(self.statistics), sample.task == SingleLabel())
        chosen = improve(default, Weighting.changes, held_out.group_losses)

        self.scale_blocks(member, moments, held_out.block_shares(chosen).tolist())
        if len(groups) == CLIPS_FOR_STATISTICS:  # there may be more
            all_rows = ((self.blocks(standardised(b, only)), y.cpu()) for b, y in sample(CLIPS_FOR_RIDGE))
        else:
            all_rows = (chunk for chunk in chunks)
        class_weights = chosen.class_weights(sample.class_counts(CLIPS_FOR_RIDGE))

        def weighted(blocks: Sequence[tuple[Tensor, Tensor]], y: Tensor) -> tuple[Tensor, Tensor]:
            roots = _clip_weights(y, class_weights).sqrt()[:, None]
            return roots * with_intercept(self.inputs(blocks, only)[0]), roots * y

        self.set_solution(member, ridge((weighted(*chunk) for chunk in all_rows), chosen.penalty))


class _LeaveGroupOut:
    """Each group's predictions by the ridge regression on all other groups, from one matrix inverse.

    With A = (K + penalty / clip weights)^-1, those of the group g are y_g - (A_gg)^-1 (A y)_g.
    """

    def __init__(self, blocks: Sequence[Tensor], usual: Floats, targets: Tensor, groups: Positions, task: Task) -> None:
        self.targets, self.groups, self.task = targets, groups, task
        self.kernels = torch.stack([gram_of(block.contiguous()) for block in blocks]) * len(blocks)
        # The spread and the trend of a photograph do not vary, and must not take weight from its mean.
        varies = (self.kernels.diagonal(dim1=1, dim2=2).mean(1) > 1e-3).numpy()
        self.usual = usual * varies / max(usual @ varies, usual.min())
        balanced = _clip_weights(targets, 1 / targets.sum(0).clamp(min=1))
        self.relevances = relevances(self.kernels * torch.from_numpy(varies)[:, None, None], targets, balanced, groups)
        members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        sizes = sorted({len(rows) for rows in members})
        self.groups_by_size = [torch.from_numpy(np.stack([r for r in members if len(r) == size])) for size in sizes]
        # A clip of a class that no other group has cannot be right, whatever is chosen.
        in_group = torch.from_numpy(groups[:, None] == groups).float() @ targets
        self.is_testable = ((in_group < targets.sum(0)) | (targets == 0)).all(1).numpy()

    def block_shares(self, weighting: Weighting) -> Floats:
        weights = weighting.measured * self.relevances + (1 - weighting.measured) * self.usual
        weights *= weighting.block_factors()
        return np.asarray(weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights)))

    def group_losses(self, weighting: Weighting) -> Floats:
        kernel = torch.tensordot(torch.from_numpy(self.block_shares(weighting)).float(), self.kernels, 1) + 1
        kernel.diagonal().add_(
            weighting.penalty / _clip_weights(self.targets, weighting.class_weights(self.targets.sum(0)))
        )
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        residuals, predicted = inverse @ self.targets, self.targets.clone()
        for rows in self.groups_by_size:  # (groups, clips)
            predicted[rows] -= solve_each(inverse[rows[:, :, None], rows[:, None]], residuals[rows])
        kept = self.is_testable
        logits = LOGIT_SCALE * (predicted[kept] - 0.5)
        return calibrate(logits, self.targets[kept], self.task, self.groups[kept]).group_losses


def _with(values: tuple[float, ...], position: int, value: float) -> tuple[float, ...]:
    return (*values[:position], value, *values[position + 1 :])


def _clip_weights(targets: Tensor, class_weights: Tensor) -> Tensor:
    return targets @ class_weights / targets.sum(1)


def _spread_over_groups(groups: Positions, limit: int) -> Positions:
    """At most `limit` rows, spread as evenly as can be over as many groups as possible."""
    order = np.random.default_rng(0).permutation(len(groups))
    return np.sort(order[np.argsort(ranks_within(groups[order]), kind="stable")[:limit]])


class RidgeDecoder(Decoder):
    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes)
        self.probe = RidgeProbe(members, dims, classes)

    def prepare(self, member: int, sample: Sample) -> None:
        super().prepare(member, sample)
        self.probe.prepare(member, sample, self.standardised)

    def decode(self, batch: Batch) -> Output:
        return Output(self.probe(batch))
