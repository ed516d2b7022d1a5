"""`separate` (Eq 2-3): an LSTM for each stream, joined only at the end. `single` is the same on one stream."""

from collections.abc import Sequence

from torch import Tensor

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.members import Members
from msf.decoders.models.lstm import Cells
from msf.decoders.models.recurrent import Recurrent, side_by_side


class Separate(Recurrent):
    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes, width=len(dims) * config.hidden)
        self.cells = Cells(members, len(dims), self.inputs, config.hidden)

    def run(self, x: Tensor, batch: Batch) -> tuple[Tensor, None]:
        return side_by_side(self.cells(x)), None  # Eq 2


class Single(Separate):
    one_stream = True
