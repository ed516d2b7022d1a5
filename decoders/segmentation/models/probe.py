"""`linear`, the control: a probe on each step alone."""

from collections.abc import Sequence

from torch import Tensor

from msf.decoders.members import Linear, Members
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.models.base import StepNetwork, StepOutput
from msf.decoders.segmentation.task import StepLabels


class StepProbe(StepNetwork):
    def __init__(self, members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> None:
        super().__init__(members, config, widths, task)
        self.classify = Linear(members, self.inputs, self.outputs)

    def decode(self, rows: Tensor) -> StepOutput:
        return StepOutput([self.split_steps(self.classify(self.drop(self.merge_steps(rows))))])
