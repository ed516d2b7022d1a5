"""A store as a `torch.utils.data.Dataset` or as arrays, for users' own models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from msf.decoders.data.alignment import resample
from msf.decoders.data.examples import Examples, labelled_clips, usable_clips
from msf.decoders.segmentation.excerpts import name_classes, scored_excerpts
from msf.decoders.segmentation.groups import group_excerpts
from msf.decoders.segmentation.inputs import step_rate_hz, steps_of
from msf.decoders.segmentation.plan import labelled
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.splits.groups import find_groups
from msf.decoders.task import MultiLabel
from msf.pipeline.media.chunks import step_times_s
from msf.pipeline.recordings.features import RecordingStream
from msf.pipeline.recordings.stored import has_recordings, stored_recordings
from msf.pipeline.store.shards import StreamIndex
from msf.pipeline.store.store import Store
from msf.pipeline.system.arguments import checked, command, split_names
from msf.pipeline.system.files import PathLike

Arrays = tuple[NDArray[np.float32], NDArray[Any], NDArray[np.int64]]


class StoreDataset(Dataset[dict[str, Any]]):
    """An item has the clip's `id`, its `label`, and a float32 (steps, dim) tensor under each stream's name.

    `label` is an index into `classes` (-1 for none), or a multi-hot vector where any clip has several. Features are
    read from the shards on demand, and no file is held open, so it works with `DataLoader` workers.
    """

    @checked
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


@command
def load_arrays(
    store: PathLike,
    *,
    streams: str | Sequence[str] | None = None,
    manifest: PathLike | None = None,
    keep_case: bool = False,
) -> Arrays:
    """`X, y, groups` for scikit-learn: a row for each labelled clip, or for each scored step of a recording.

    `X` has the streams side by side, each averaged over the row's time; NaN where a stream is missing. `y` has the
    labels as text or, if a row can have several, a column for each class in alphabetical order.
    """
    opened = Store(store)
    names = opened.filled(split_names(streams))
    if has_recordings(opened):
        return _steps(opened, names, manifest, keep_case)
    examples = Examples.of(opened, labelled_clips(opened, names, manifest=manifest), keep_case=keep_case)
    labels, rows = examples.labels, range(len(examples.clips))
    means = [np.stack([_mean(index, key) for key in labels.keys]) for index in map(opened.index, names)]
    y = labels.targets(rows).astype(int) if labels.task == MultiLabel() else np.array([labels.text(at) for at in rows])
    return np.hstack(means), y, find_groups(examples).groups


def _mean(index: StreamIndex, key: str) -> NDArray[np.float32]:
    values = index.read(key).values if index.steps(key) else np.full((1, index.dim), np.nan)
    return np.asarray(values.mean(0, dtype=np.float32))


def _steps(store: Store, names: Sequence[str], manifest: PathLike | None, keep_case: bool) -> Arrays:
    """The background's label is empty."""
    recordings = labelled(stored_recordings(store, manifest), names)
    classes, numbers = name_classes(recordings, keep_case=keep_case)
    excerpts, rate_hz = scored_excerpts(recordings, numbers), step_rate_hz([store.recipes[name] for name in names])
    rows, targets = [], []
    for excerpt in excerpts:
        times_s = step_times_s(steps_of(excerpt, rate_hz), rate_hz)
        rows.append(np.hstack([_at_steps(excerpt.recording.stream(name), times_s, rate_hz) for name in names]))
        targets.append(excerpt.truth.active(np.append(times_s, np.inf), len(classes)))
    active = np.concatenate(targets)
    if StepLabels.of_truths([excerpt.truth for excerpt in excerpts], len(classes)).overlapping:
        y = active.astype(int)
    else:
        y = np.where(active.any(1), np.array(classes)[active.argmax(1)], "")
    return np.concatenate(rows), y, np.repeat(group_excerpts(excerpts), list(map(len, rows)))


def _at_steps(stream: RecordingStream, times_s: NDArray[np.float64], rate_hz: float) -> NDArray[np.float32]:
    edges_s = np.append(times_s, times_s[-1] + 1 / rate_hz) - 0.5 / rate_hz
    features = stream.read(edges_s[0], edges_s[-1])
    if not len(features.values):
        return np.full((len(times_s), stream.index.dim), np.nan, np.float32)
    return resample(torch.from_numpy(features.values), features.times_s, times_s, edges_s).float().numpy()
