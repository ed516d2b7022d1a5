"""A store as a `torch.utils.data.Dataset`, for users' own models."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import Dataset

from msf.decoders.data.examples import Examples, usable_clips
from msf.decoders.splits.groups import find_groups
from msf.decoders.task import MultiLabel
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.files import PathLike


class StoreDataset(Dataset[dict[str, Any]]):
    """An item has the clip's `id`, its `label`, and a float32 (steps, dim) tensor under each stream's name.

    `label` is an index into `classes` (-1 for none), or a multi-hot vector where any clip has several. Features are
    read from the shards on demand, and no file is held open, so it works with `DataLoader` workers.
    """

    def __init__(self, store: PathLike, streams: str | Sequence[str] | None = None, *, keep_case: bool = False) -> None:
        opened = Store(store)
        names = split_names(streams) or opened.streams
        self.indexes = {name: opened.index(name) for name in names}
        self.examples = Examples.of(opened, usable_clips(opened, names), keep_case=keep_case)
        self.classes = self.examples.labels.classes

    @property
    def groups(self) -> list[int]:
        """A number for each clip. Keep equal numbers on one side of every split."""
        return list(find_groups(self.examples).groups.tolist())

    def __len__(self) -> int:
        return len(self.examples.clips)

    def __getitem__(self, position: int) -> dict[str, Any]:
        labels = self.examples.labels
        key = labels.keys[position]
        label = (
            torch.from_numpy(labels.targets([position])[0]).float()
            if labels.task == MultiLabel()
            else (*labels.indices[position], -1)[0]
        )
        streams = {
            name: torch.from_numpy(index.read(key).values).float() if index.steps(key) else torch.empty(0, index.dim)
            for name, index in self.indexes.items()
        }
        return {"id": self.examples.clips[position].id, "label": label, **streams}
