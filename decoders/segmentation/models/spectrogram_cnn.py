"""`shaped-cnn` and `square-cnn`: the clips' CNN on a spectrogram, in front of `conv-lstm`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from msf.decoders.members import Members
from msf.decoders.models.spectrogram_cnn import Block, as_one_channel, filter_shapes
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.models.conv_lstm import ConvLstm
from msf.decoders.segmentation.task import StepLabels


class CnnConvLstm(ConvLstm):
    """Blocks pool in time only down to the `stride`. Later ones spread their taps instead, and so reach as far."""

    one_stream = True
    reads_images = True

    def __init__(self, members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> None:
        super().__init__(members, config, widths, task)
        channels = [1, *(config.channels * (depth + 1) for depth in range(config.layers))]
        self.blocks = nn.ModuleList(
            Block(members, *pair, pooling=(2 if depth < self._halvings else 1, 2))
            for depth, pair in enumerate(pairwise(channels))
        )

    @property
    def _halvings(self) -> int:
        return max(depth for depth in range(self.config.layers + 1) if not self.config.stride % 2**depth)

    def front_size(self) -> int:
        config = self.config
        bands = -(-self.widths[0] // int(2**config.layers))
        return self.inputs + (config.stride >> self._halvings) * config.channels * config.layers * bands

    def prepare(self, crops: Sequence[Tensor]) -> None:
        shapes = filter_shapes(self.config, (crop[:, :-1].numpy() for crop in crops), self.members.seeds[0])
        for depth, (block, shape) in enumerate(zip(self.blocks, shapes, strict=True)):
            taps = block.get_buffer("taps")
            taps[:] = torch.from_numpy(shape)
            taps[..., 0] *= 2 ** max(0, depth - self._halvings)
            if self.config.causal:
                taps[..., 0] -= taps[..., 0].max()

    def front(self, rows: Tensor) -> Tensor:
        """The spectrogram itself goes on beside the maps, since pooling blurs when a sound begins."""
        maps = []
        for member, x in enumerate(as_one_channel(rows[..., :-1].transpose(1, 2))):  # (crops, channels, steps, bands)
            for block in self.blocks:
                x = block(x, member)
            maps.append(x.permute(0, 2, 3, 1).reshape(len(x), rows.shape[1] // self.config.stride, -1))
        return torch.cat([self.merge_steps(rows), torch.stack(maps).transpose(1, 2)], dim=-1)
