"""Standardising features by the mean and deviation of the training clips."""

import torch
from torch import Tensor, nn

from msf.decoders.members import Members
from msf.decoders.scaling import floored_scale


class Moments:
    """The running mean and deviation of rows."""

    def __init__(self) -> None:
        self.count = 0
        self.sums = torch.zeros(2, 1, dtype=torch.float64)

    def add(self, rows: Tensor) -> None:
        if len(rows):
            rows = rows.float()
            mean = rows.mean(0)
            variance, mean = (rows - mean).square_().mean(0).cpu().double(), mean.cpu().double()
            self.count += len(rows)
            self.sums = self.sums + len(rows) * torch.stack([mean, variance + mean**2])

    def mean_and_deviation(self) -> tuple[Tensor, Tensor]:
        mean, squares = self.sums / max(self.count, 1)
        return mean, (squares - mean**2).clamp(min=0).sqrt()

    def mean_and_scale(self) -> tuple[Tensor, Tensor]:
        """Without rows the scale is 0: a stream that training never met must not reach its untrained weights."""
        mean, deviation = self.mean_and_deviation()
        return mean.float(), torch.from_numpy(floored_scale(deviation.numpy())).float() * bool(self.count)


class Standardise(nn.Module):
    shift: Tensor
    scale: Tensor

    def __init__(self, members: Members, dim: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(len(members), dim))
        self.register_buffer("scale", torch.ones(len(members), dim))

    def fit(self, member: int, moments: Moments, *, gain: float = 1) -> None:
        mean, scale = moments.mean_and_scale()
        self.shift[member], self.scale[member] = -mean * scale * gain, scale * gain

    def forward(self, x: Tensor, members: slice = slice(None)) -> Tensor:
        shape = (len(x), *[1] * (x.ndim - 2), -1)
        return torch.addcmul(
            self.shift[members].to(x.dtype).view(shape), x, self.scale[members].to(x.dtype).view(shape)
        )
