"""Batches of aligned clips, from memory when a store fits there and from its shards when it does not."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from msf.decoders.config import Config
from msf.decoders.data.alignment import Aligned, align
from msf.decoders.data.batch import Batch, Packed
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.store.store import Store

RESIDENT_BYTES = 768 << 20  # beyond this, reading from the page cache costs little next to training


class Cache:
    """The chosen streams of some stored clips. With views, position `n * len(keys) + i` is view n of clip i."""

    def __init__(
        self, store: Store, keys: Sequence[str], streams: Sequence[str], *, max_steps: int, views: Sequence[str] = ()
    ) -> None:
        self.keys, self.max_steps = keys, max_steps
        self.views = [
            [store.index(name if store.recipes[name].is_audio else name + suffix) for name in streams]
            for suffix in ("", *(f".{v}" for v in views))
        ]
        self.dims = [index.dim for index in self.views[0]]
        self.is_audio = [index.recipe.is_audio for index in self.views[0]]
        visual = [index for index in self.views[0] if not index.recipe.is_audio]
        self.lengths = [min(max_steps, _most_steps(visual, key) or _most_steps(self.views[0], key)) for key in keys]
        self.longest = max(self.lengths)
        self.device, self.dtype = torch.device("cpu"), torch.float32
        self.resident: Packed | None = None
        self.spare_bytes = 0  # on the device, beside the resident clips
        self.identity = [str(store.path), list(streams), max_steps, list(views)]

    def load(self, device: torch.device, dtype: torch.dtype) -> None:
        """Prepare for many batches on the device."""
        if self.resident and (device, dtype) == (self.device, self.dtype):
            return
        self.device, self.dtype = device, dtype
        lengths = self.lengths * len(self.views)
        free_bytes = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else RESIDENT_BYTES
        self.spare_bytes = free_bytes - sum(lengths) * sum(self.dims) * torch.float16.itemsize
        if self.spare_bytes >= 0:
            self.resident = Packed(map(self._read, range(len(lengths))), lengths, self.dims, device)

    def standard_batches(
        self, members: int, transforms: Sequence[Callable[[Tensor], Tensor]], dims: Sequence[int]
    ) -> Callable[[Tensor], Batch]:
        """Like `batch`, with each stream transformed to its `dims`: once if there is room, else in each batch."""

        def transformed_batch(positions: Tensor) -> Batch:
            batch = self.batch(positions)
            features = [transform(x) for transform, x in zip(transforms, batch.features, strict=True)]
            return replace(batch, features=features, is_standard=True)

        size = members * len(self.views) * sum(self.lengths) * sum(dims) * self.dtype.itemsize
        if not self.resident or size > self.spare_bytes:
            return transformed_batch
        packed = self.resident.transformed(members, transforms, dims, self.dtype)
        return lambda positions: replace(packed.batch(positions, self.dtype), is_standard=True)

    def clip(self, position: int) -> Aligned:
        return self.resident.clip(position) if self.resident and self.device.type == "cpu" else self._read(position)

    def _read(self, position: int) -> Aligned:
        view, key = self.views[position // len(self.keys)], self.keys[position % len(self.keys)]
        indexes = view if all(key in index for index in view) else self.views[0]
        return align(
            [index.read(key) if key in index else None for index in indexes],
            max_steps=self.max_steps,
            is_audio=self.is_audio,
        )

    def batch(self, positions: Tensor) -> Batch:
        if self.resident:
            return self.resident.batch(positions, self.dtype)
        distinct, places = positions.unique(return_inverse=True)
        return Packed.of(list(map(self._read, distinct.tolist())), self.dims, self.device).batch(places, self.dtype)


def _most_steps(indexes: Sequence[StreamIndex], key: str) -> int:
    return max((index.steps(key) for index in indexes), default=0)


def open_cache(store: Store, keys: Sequence[str], config: Config) -> Cache:
    views = sorted({recipe.view for recipe in store.recipes.values() if recipe.view}) if config.augment else []
    visual = [stream for stream in config.streams if not store.recipes[stream].is_audio]  # sound has no mirror
    views = [view for view in views if visual and all(f"{stream}.{view}" in store.recipes for stream in visual)]
    return Cache(store, keys, config.streams, max_steps=config.steps, views=views)
