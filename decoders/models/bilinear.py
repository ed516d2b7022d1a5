"""`bilinear`: the tracker's bilinear LSTM on video. Its state is a set of templates that each step is matched to."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch
from msf.decoders.members import Linear, Members
from msf.decoders.models.lstm import Cells, bilinear
from msf.decoders.models.recurrent import Recurrent, side_by_side

TEMPLATE_SIZE = 4


class Bilinear(Recurrent):
    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes, width=config.hidden)
        self.cells = Cells(members, 1, len(dims) * self.inputs, config.hidden * TEMPLATE_SIZE)
        self.query = Linear(members, len(dims) * self.inputs, TEMPLATE_SIZE)

    def run(self, x: Tensor, batch: Batch) -> tuple[Tensor, None]:
        joined = side_by_side(x)
        return bilinear(self.cells(joined.unsqueeze(1))[:, 0], F.softplus(self.query(joined))), None
