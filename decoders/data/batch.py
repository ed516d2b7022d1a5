"""A batch of clips as a decoder receives it, and the packed rows that it is cut from."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from msf.decoders.data.alignment import Aligned


@dataclass(frozen=True)
class Batch:
    """What a decoder receives. Steps past a clip's length, and streams that it lacks, hold anything."""

    features: list[Tensor]  # for each stream (members, steps, clips, dim)
    lengths: Tensor  # (members, clips)
    present: Tensor  # (members, clips, streams), boolean
    is_standard: bool = False

    @property
    def valid(self) -> Tensor:
        """(members, steps, clips): which steps lie within their clip."""
        return torch.arange(self.features[0].shape[1], device=self.lengths.device)[:, None] < self.lengths[:, None]


class Packed:
    """Clips end to end, without padding."""

    def __init__(
        self,
        clips: Iterable[Aligned],
        lengths: list[int],
        dims: Sequence[int],
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.lengths = torch.tensor(lengths)
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.member_starts: Tensor | int = 0
        present = []
        self.rows = [torch.zeros(sum(lengths), dim, device=device, dtype=dtype) for dim in dims]
        for clip, start in zip(clips, self.starts.tolist(), strict=True):
            present.append([values is not None for values in clip.values])
            for rows, values in zip(self.rows, clip.values, strict=True):
                if values is not None:
                    rows[start : start + len(values)] = values.float()  # float32 is the quick way between 16-bit types
        self.present = torch.tensor(present, device=device)

    @classmethod
    def of(cls, clips: Sequence[Aligned], dims: Sequence[int], device: torch.device, dtype: torch.dtype) -> "Packed":
        return cls(clips, [len(clip.times_s) for clip in clips], dims, device, dtype)

    def transformed(self, members: int, transforms: Sequence[Callable[[Tensor], Tensor]]) -> "Packed":
        """A copy for each member, with each stream's rows (members, rows, dim) passed through its transform."""
        other = copy.copy(self)
        other.rows = [
            transform(rows.expand(members, -1, -1)).flatten(0, 1)
            for transform, rows in zip(transforms, self.rows, strict=True)
        ]
        other.member_starts = torch.arange(members)[:, None] * len(self.rows[0])
        return other

    def batch(self, positions: Tensor) -> Batch:
        """`positions` is (members, clips)."""
        lengths, device = self.lengths[positions], self.present.device
        steps = torch.arange(int(lengths.max()))[:, None].minimum(lengths[:, None] - 1)
        index = ((self.starts[positions] + self.member_starts)[:, None] + steps).to(device)  # (members, steps, clips)
        features = [rows.index_select(0, index.flatten()).view(*index.shape, -1) for rows in self.rows]
        return Batch(features, lengths.to(device), self.present[positions.to(device)])
