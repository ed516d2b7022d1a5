"""`conv-lstm`: dilated convolutions see what happens about each step, and an LSTM what came before and after."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from msf.decoders.members import Linear, Members
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.models.base import StepNetwork, StepOutput
from msf.decoders.segmentation.models.temporal_convolution import DilatedLayers
from msf.decoders.segmentation.task import StepLabels


class FusedLstm(nn.Module):
    """PyTorch's own kernel, a member at a time. It has no gate to ask at each step, so it needs no Python loop."""

    def __init__(self, members: Members, inputs: int, hidden: int, *, directions: int) -> None:
        super().__init__()
        self.hidden, self.directions = hidden, directions
        shapes = [(4 * hidden, inputs), (4 * hidden, hidden), (4 * hidden,), (4 * hidden,)] * directions
        self.weights = nn.ParameterList(members.parameter(*shape, fan_in=hidden) for shape in shapes)

    def forward(self, x: Tensor) -> Tensor:
        """(members, steps, crops, inputs) to (members, steps, crops, directions * hidden)."""
        start = [x.new_zeros(self.directions, x.shape[2], self.hidden)] * 2
        options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "batch_first": False, "train": self.training}
        outputs = [
            torch.lstm(rows, start, weights, bidirectional=self.directions == 2, **options)[0]  # type: ignore[call-overload]
            for rows, *weights in zip(x, *(weight.to(x.dtype) for weight in self.weights), strict=True)
        ]
        return torch.stack(outputs)


class ConvLstm(StepNetwork):
    def __init__(self, members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> None:
        super().__init__(members, config, widths, task)
        directions = 1 if config.causal else 2
        self.project = Linear(members, self.front_size(), config.embed)
        self.layers = DilatedLayers(members, config)
        self.lstm = FusedLstm(members, config.embed, config.hidden, directions=directions)
        self.classify = Linear(members, config.embed + directions * config.hidden, self.outputs)

    def front_size(self) -> int:
        return self.inputs

    def front(self, rows: Tensor) -> Tensor:
        return self.merge_steps(rows)

    def decode(self, rows: Tensor) -> StepOutput:
        x = self.layers(self.project(self.drop(self.front(rows))), self.drop)
        return StepOutput([self.split_steps(self.classify(self.drop(torch.cat([x, self.lstm(x)], dim=-1))))])
