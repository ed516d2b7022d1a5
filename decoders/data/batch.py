"""A batch of clips as a decoder receives it, and the packed rows that it is cut from."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from msf.decoders.data.alignment import Aligned
from msf.pipeline.system.devices import to_device

CHUNK_ROWS = 256  # that stay in the processor's cache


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


def is_surely_full(mask: Tensor) -> bool:
    """Whether masking can be skipped. On a GPU, asking would wait for the device, and cost more than masking."""
    return mask.device.type == "cpu" and bool(mask.all())


class Packed:
    """Clips end to end, without padding, in the store's float16."""

    def __init__(self, clips: Iterable[Aligned], lengths: list[int], dims: Sequence[int], device: torch.device) -> None:
        self.lengths = torch.tensor(lengths)
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.member_starts: Tensor | int = 0
        self.times_s, present = [], []
        rows = [torch.zeros(sum(lengths), dim, dtype=torch.float16) for dim in dims]
        for clip, start in zip(clips, self.starts.tolist(), strict=True):
            self.times_s.append(clip.times_s)
            present.append([values is not None for values in clip.values])
            for of_stream, values in zip(rows, clip.values, strict=True):
                if values is not None:
                    of_stream[start : start + len(values)] = values
        self.present, self.rows = torch.tensor(present), [of_stream.to(device) for of_stream in rows]

    @classmethod
    def of(cls, clips: Sequence[Aligned], dims: Sequence[int], device: torch.device) -> Packed:
        return cls(clips, [len(clip.times_s) for clip in clips], dims, device)

    def clip(self, position: int) -> Aligned:
        start, times_s = int(self.starts[position]), self.times_s[position]
        pairs = zip(self.rows, self.present[position].tolist(), strict=True)
        return Aligned([rows[start : start + len(times_s)] if has else None for rows, has in pairs], times_s)

    def transformed(
        self, members: int, transforms: Sequence[Callable[[Tensor], Tensor]], dims: Sequence[int], dtype: torch.dtype
    ) -> Packed:
        """A copy for each member, with each stream's rows (members, rows, dim) passed through its transform."""
        other = copy.copy(self)
        other_rows = [self.rows[0].new_empty(members, len(self.rows[0]), dim, dtype=dtype) for dim in dims]
        for transform, rows, results in zip(transforms, self.rows, other_rows, strict=True):
            for chunk, result in zip(rows.split(CHUNK_ROWS), results.split(CHUNK_ROWS, 1), strict=True):
                result.copy_(transform(_cast(chunk, dtype).expand(members, -1, -1)))
        other.rows = [rows.flatten(0, 1) for rows in other_rows]
        other.member_starts = torch.arange(members)[:, None] * len(self.rows[0])
        return other

    def batch(self, positions: Tensor, dtype: torch.dtype = torch.float32) -> Batch:
        """`positions` is (members, clips)."""
        lengths, device = self.lengths[positions], self.rows[0].device
        steps = torch.arange(int(lengths.max()))[:, None].minimum(lengths[:, None] - 1)
        starts = self.starts[positions] + self.member_starts
        index = to_device(starts[:, None] + steps, device)  # (members, steps, clips)
        features = [_cast(rows.index_select(0, index.flatten()), dtype).view(*index.shape, -1) for rows in self.rows]
        return Batch(features, to_device(lengths, device), to_device(self.present[positions], device))


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else x.float().to(dtype)  # float32 is the quick way between 16-bit types
