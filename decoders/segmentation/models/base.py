"""What every network for recordings has in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from msf.decoders.members import Members
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.system.devices import to_device


@dataclass(frozen=True)
class StepOutput:
    stages: list[Tensor]  # logits (members, labels, crops, tracks, states); the last are the prediction
    log_gate: Tensor | None = None  # (members, steps / stride, crops, states of the gate)


class StepNetwork(nn.Module):
    """Subclasses build their layers from `members`, and define `decode`."""

    one_stream = False  # whether it reads only the first stream
    reads_images = False  # whether it takes that stream's steps and values for a picture
    gates_streams = False  # whether the gate's states are the streams
    epoch = 0

    def __init__(self, members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> None:
        super().__init__()
        self.members, self.config, self.widths, self.task = members, config, list(widths), task
        self.inputs = config.stride * (sum(widths) + 1)
        self.outputs = config.substeps * task.tracks * task.states

    def prepare(self, crops: Sequence[Tensor]) -> None:
        """Fit whatever needs no gradients, on some training crops (steps, width + 1)."""

    def decode(self, rows: Tensor) -> StepOutput:
        """`rows` is (members, steps, crops, width + 1), as `Inputs` gives them."""
        raise NotImplementedError

    def forward(self, rows: Tensor) -> StepOutput:
        """All members read the same `rows` (steps, crops, width + 1)."""
        return self.decode(rows.expand(len(self.members), -1, -1, -1))

    def merge_steps(self, x: Tensor) -> Tensor:
        """(members, steps, crops, size) to (members, steps / stride, crops, stride * size)."""
        return torch.unflatten(x, 1, (-1, self.config.stride)).transpose(2, 3).flatten(3)

    def split_steps(self, logits: Tensor) -> Tensor:
        """(members, steps / stride, crops, outputs) to (members, labels, crops, tracks, states)."""
        return torch.unflatten(logits, 3, (-1, self.task.tracks, self.task.states)).transpose(2, 3).flatten(1, 2)

    def drop(self, x: Tensor) -> Tensor:
        """Dropout with one mask for all of a crop's steps."""
        if not (self.training and self.config.dropout):
            return x
        kept = self.members.uniform(1, *x.shape[2:]) >= self.config.dropout
        return x * to_device((kept / (1 - self.config.dropout)).to(x.dtype), x.device)
