"""`ms-tcn`: stages of dilated convolutions, each of which refines the probabilities of the one before."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.decoders.members import Linear, Members
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.models.base import StepNetwork, StepOutput
from msf.decoders.segmentation.task import StepLabels

TAPS = 3


class DilatedLayers(nn.Module):
    """Residual layers on (members, steps, crops, embed). Each reaches twice as far as the one before."""

    def __init__(self, members: Members, config: StepConfig) -> None:
        super().__init__()
        self.causal, size = config.causal, config.embed
        self.convolve = nn.ModuleList(Linear(members, TAPS * size, size) for _ in range(config.depth))
        self.mix = nn.ModuleList(Linear(members, size, size) for _ in range(config.depth))

    def forward(self, x: Tensor, drop: Callable[[Tensor], Tensor]) -> Tensor:
        for depth, (convolve, mix) in enumerate(zip(self.convolve, self.mix, strict=True)):
            dilation = 2**depth
            ahead = 0 if self.causal else dilation
            padded = F.pad(x, (0, 0, 0, 0, 2 * dilation - ahead, ahead))
            taps = torch.cat([padded.narrow(1, tap * dilation, x.shape[1]) for tap in range(TAPS)], dim=-1)
            x = x + mix(drop(convolve(taps).relu()))
        return x


class MultiStageTcn(StepNetwork):
    def __init__(self, members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> None:
        super().__init__(members, config, widths, task)
        sizes = [self.inputs, *[self.outputs] * (config.stages - 1)]
        self.project = nn.ModuleList(Linear(members, size, config.embed) for size in sizes)
        self.layers = nn.ModuleList(DilatedLayers(members, config) for _ in sizes)
        self.classify = nn.ModuleList(Linear(members, config.embed, self.outputs) for _ in sizes)

    def decode(self, rows: Tensor) -> StepOutput:
        x, stages = self.drop(self.merge_steps(rows)), []
        for project, layers, classify in zip(self.project, self.layers, self.classify, strict=True):
            logits = classify(layers(project(x), self.drop))
            x = logits.unflatten(-1, (-1, self.task.states)).softmax(-1).flatten(-2)
            stages.append(self.split_steps(logits))
        return StepOutput(stages)
