"""Batches of aligned clips, from memory when a store fits there and from its shards when it does not."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from msf.decoders.data.alignment import Aligned, align
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.store.store import Store

RESIDENT_BYTES = 768 << 20  # beyond this, reading from the page cache costs little next to training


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


class Cache:
    """The chosen streams of some stored clips. With views, position `n * len(keys) + i` is view n of clip i."""

    def __init__(
        self, store: Store, keys: Sequence[str], streams: Sequence[str], *, max_steps: int, views: Sequence[str] = ()
    ) -> None:
        self.keys, self.max_steps = keys, max_steps
        self.views = [
            [store.index(name if store.recipes[name].sound else name + suffix) for name in streams]
            for suffix in ("", *(f".{v}" for v in views))
        ]
        self.dims = [index.dim for index in self.views[0]]
        self.heard = [bool(index.recipe.sound) for index in self.views[0]]
        seen = [index for index in self.views[0] if not index.recipe.sound]
        self.lengths = [min(max_steps, _most_steps(seen, key) or _most_steps(self.views[0], key)) for key in keys]
        self.longest = max(self.lengths)
        self.device, self.dtype = torch.device("cpu"), torch.float32
        self.resident: Packed | None = None
        self.copies = 0  # how many of the whole cache fit on the device

    def load(self, device: torch.device, dtype: torch.dtype) -> None:
        """Prepare for many batches on the device."""
        self.device, self.dtype = device, dtype
        lengths = self.lengths * len(self.views)
        size = sum(lengths) * sum(self.dims) * dtype.itemsize
        self.copies = (torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else RESIDENT_BYTES) // size
        if self.copies:
            self.resident = Packed(map(self.clip, range(len(lengths))), lengths, self.dims, device, dtype)

    def standard_batches(
        self, members: int, standardise: Sequence[Callable[[Tensor], Tensor]]
    ) -> Callable[[Tensor], Batch]:
        """Like `batch`. Where there is room, the features are standardised once here instead of in every batch."""
        if not self.resident or self.copies <= members:
            return self.batch
        packed = self.resident.transformed(members, standardise)
        return lambda positions: replace(packed.batch(positions), is_standard=True)

    def clip(self, position: int) -> Aligned:
        view, key = self.views[position // len(self.keys)], self.keys[position % len(self.keys)]
        indexes = view if all(key in index for index in view) else self.views[0]
        return align(
            [index.read(key) if key in index else None for index in indexes], max_steps=self.max_steps, heard=self.heard
        )

    def batch(self, positions: Tensor) -> Batch:
        if self.resident:
            return self.resident.batch(positions)
        distinct, places = positions.unique(return_inverse=True)
        return Packed.of(
            [self.clip(position) for position in distinct.tolist()], self.dims, self.device, self.dtype
        ).batch(places)


def _most_steps(indexes: Sequence[StreamIndex], key: str) -> int:
    return max((index.steps(key) for index in indexes), default=0)
