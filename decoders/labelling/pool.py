"""The clips of a store, labelled or not, held in memory as the labelling loop needs them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from msf.decoders.data.examples import Examples, Labels, relabel, usable_clips
from msf.decoders.labelling.holdout import TRAIN, Holdout, Label
from msf.decoders.labelling.vectors import SAMPLED_CLIPS, clip_statistics, clip_vectors
from msf.decoders.labelling.words import Embeddings, require_word_streams, word_streams
from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.groups import find_groups
from msf.pipeline.store.store import Store
from msf.pipeline.system.files import PathLike


class ClipPool:
    """A clip is named by its position in `clips`. Features are read when they are first needed, and then kept."""

    def __init__(self, store: Store, streams: Sequence[str] = ()) -> None:
        self.store, self.streams = store, store.filled(streams)
        self.clips = usable_clips(store, self.streams)
        self.keys = [clip.key or "" for clip in self.clips]
        self.positions = {clip.id: position for position, clip in enumerate(self.clips)}

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def knows_words(self) -> bool:
        return bool(word_streams(self.store, self.streams))

    @cached_property
    def vectors(self) -> Floats:
        return clip_vectors([self.store.index(name) for name in self.streams], self.keys)

    @cached_property
    def lengths(self) -> Floats:
        return np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors)).clip(min=1e-6)

    @cached_property
    def embeddings(self) -> Embeddings:
        by_tower = []
        for name, tower in require_word_streams(self.store, self.streams).items():
            rows = np.empty((len(self), tower.dim), np.float32)
            for start in range(0, len(self), SAMPLED_CLIPS):
                means = clip_statistics(self.store.index(name), self.keys[start : start + SAMPLED_CLIPS], ["mean"])
                rows[start : start + len(means)] = unit(np.nan_to_num(means[:, 0, : tower.dim]))
            by_tower.append((tower, rows))
        return Embeddings(by_tower)

    @cached_property
    def groups(self) -> Positions:
        return find_groups(Examples(self.store, self.clips, Labels(self.keys, [], [()] * len(self)))).groups

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout(self.keys, self.groups, np.array([clip.clip.split == "test" for clip in self.clips]))

    def read_labels(self, manifest: PathLike | None = None) -> dict[int, Label]:
        """Those of a manifest, or else the store's own."""
        clips = self.clips if manifest is None else relabel(self.store, manifest)
        return {
            self.positions[clip.id]: Label(clip.clip.labels, clip.clip.split or TRAIN)
            for clip in clips
            if clip.clip.labels and clip.id in self.positions
        }

    def search(self, text: str) -> Floats:
        """A score for each clip; the higher, the better it matches the words."""
        return self.embeddings.match(text)

    def search_like(self, position: int) -> Floats:
        """Each clip's cosine with this one."""
        return np.asarray(self.vectors @ unit(self.vectors[position]) / self.lengths)
