"""`shaped-cnn` and `square-cnn`: one small network on a spectrogram. Only where its nine taps lie differs."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional as F

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch, is_surely_full
from msf.decoders.decoder import Decoder, Output, Sample
from msf.decoders.members import Linear, Members
from msf.decoders.shaping.convolution import shaped_conv2d
from msf.decoders.shaping.lasso import SQUARE, Taps, candidates, learn_shapes
from msf.pipeline.system.devices import to_device

CLIPS_FOR_SHAPES = 128
RANDOM_REACH = 3
GAIN, MASKED_BANDS = 0.3, 0.15  # in training: the most that is added, in deviations, and the most that is hidden


class Block(nn.Module):
    """A shaped convolution, max pooling, batch norm and ReLU, for one member at a time."""

    taps: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, members: Members, inputs: int, outputs: int, *, pooling: tuple[int, int] = (2, 2)) -> None:
        super().__init__()
        self.pooling = pooling
        self.listed_taps: dict[int, list[list[int]]] = {}  # while training: reading them would wait for a GPU
        self.weight = members.parameter(outputs, inputs, len(SQUARE), fan_in=inputs * len(SQUARE))
        self.scale = nn.Parameter(torch.ones(len(members), outputs))
        self.shift = nn.Parameter(torch.zeros(len(members), outputs))
        self.register_buffer("taps", torch.from_numpy(SQUARE).repeat(len(members), 1, 1))
        self.register_buffer("mean", torch.zeros(len(members), outputs))
        self.register_buffer("variance", torch.ones(len(members), outputs))

    def forward(self, x: Tensor, member: int) -> Tensor:
        if not self.training or member not in self.listed_taps:
            self.listed_taps[member] = self.taps[member].tolist()
        x = shaped_conv2d(x, self.weight[member].to(x.dtype), self.listed_taps[member])
        x = F.max_pool2d(x.contiguous(memory_format=torch.channels_last), self.pooling, ceil_mode=True)
        mean, variance = self.mean[member].data, self.variance[member].data  # updated in place
        learns = self.training and x[:, 0].numel() > 1
        return F.batch_norm(x, mean, variance, self.scale[member], self.shift[member], learns).relu_()


def as_one_channel(images: Tensor) -> Tensor:
    """(..., steps, bands) to (..., 1, steps, bands), with the strides that make convolutions keep channels last."""
    return images.contiguous().unsqueeze(-1).movedim(-1, -3)


def filter_shapes(config: Config, images: Iterable[ArrayLike], seed: int) -> list[Taps]:
    """Each layer's taps. Only learned shapes read the images."""
    if config.shape == "learned":
        return learn_shapes(images, layers=config.layers)
    if config.shape == "random":
        random, near = np.random.default_rng(seed), candidates((3 * RANDOM_REACH,) * 2, 1, 4)
        halves = (random.permutation(near[1:])[:4] for _ in range(config.layers))
        return [np.vstack([near[:1], half, -half]) for half in halves]
    return [SQUARE * (2 if config.shape == "dilated" else 1)] * config.layers


class Cnn(Decoder):
    one_stream = True
    reads_images = True

    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__(members, config, dims, classes)
        widths = [1, *(config.channels * (depth + 1) for depth in range(config.layers))]
        self.blocks = nn.ModuleList(Block(members, *pair) for pair in pairwise(widths))
        self.pooling = 2**config.layers
        self.project = nn.ModuleList([Linear(members, widths[-1] * -(-dims[0] // self.pooling), config.hidden)])
        self.classify = Linear(members, 2 * config.hidden, classes)

    def prepare(self, member: int, sample: Sample) -> None:
        super().prepare(member, sample)
        for block, taps in zip(self.blocks, self._shapes(member, sample), strict=True):
            block.get_buffer("taps")[member] = torch.from_numpy(taps)

    def _shapes(self, member: int, sample: Sample) -> list[Taps]:
        batches = (self.standardised(batch, slice(member, member + 1)) for batch, _ in sample(CLIPS_FOR_SHAPES))
        images = (
            batch.features[0][0, :length, clip].float().cpu().numpy()
            for batch in batches
            for clip, length in enumerate(batch.lengths[0].tolist())
        )
        return filter_shapes(self.config, images, self.members.seeds[member])

    def decode(self, batch: Batch) -> Output:
        images, lengths = (batch.features[0] * batch.valid[..., None]).transpose(1, 2), batch.lengths
        if self.training:
            images, lengths = self._augmented(images, lengths)
        # Whole pooling windows, and zeros past each clip's end at every depth: no clip depends on its batch.
        images, lengths = F.pad(images, (0, 0, 0, -images.shape[2] % self.pooling)), -(-lengths // self.pooling)
        valid = torch.arange(images.shape[2] // self.pooling, device=images.device) < lengths[..., None]
        maps = []
        for member, x in enumerate(as_one_channel(images)):  # (clips, channels, steps, bands)
            for block in self.blocks:
                x = block(x, member)
                if not is_surely_full(valid[member]):
                    x = x * valid[member].repeat_interleave(x.shape[2] // valid.shape[2], 1)[:, None, :, None]
            maps.append(x.permute(0, 2, 3, 1).flatten(2))
        h = self.project[0](torch.stack(maps)).relu() * valid[..., None]  # (members, clips, steps, hidden)
        return Output(self.classify(self.drop(torch.cat([h.amax(2), h.sum(2) / lengths[..., None]], dim=-1))))

    def _augmented(self, images: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """A crop about a step that is drawn by its loudness, a little louder or softer, with some bands hidden."""
        _, clips, steps, bands = images.shape
        pick, place, gain, low, width = to_device(self.members.uniform(5, clips, 1), images.device).unbind(1)
        valid = torch.arange(steps, device=images.device) < lengths[..., None]
        chances = images.float().mean(-1).masked_fill(~valid, -torch.inf).softmax(-1)
        centre, crop = (chances.cumsum(-1) < pick).sum(-1, keepdim=True), min(steps, self.config.crop)
        start = (centre - (place * crop).long()).minimum(lengths[..., None] - crop).clamp(min=0)
        rows = start + torch.arange(crop, device=images.device)
        band = torch.arange(bands, device=images.device) / bands
        shown = ((band < low) | (band >= low + MASKED_BANDS * width))[:, :, None] & valid.gather(2, rows)[..., None]
        cropped = images.gather(2, rows[..., None].expand(-1, -1, -1, bands))
        return (cropped + (GAIN * (2 * gain - 1))[..., None].to(images.dtype)) * shown, lengths.clamp(max=crop)
