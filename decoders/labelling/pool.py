"""The clips of a store, labelled or not, held in memory as the labelling loop needs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from msf.decoders.catalogue import configure
from msf.decoders.data.cache import Cache
from msf.decoders.data.examples import Examples, Labels, relabel, usable_clips
from msf.decoders.labelling.array_cache import cached_array
from msf.decoders.labelling.holdout import TRAIN, Holdout, Label
from msf.decoders.labelling.neighbours import Neighbours
from msf.decoders.labelling.tables import has_no_rows
from msf.decoders.labelling.vectors import Projection
from msf.decoders.labelling.words import Descriptions, Embeddings, WordPrior, require_word_streams, word_streams
from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.groups import find_groups
from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.store.changes import refuse_outdated
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.code_digest import code_digest
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_json

FEWEST_CACHED_CLIPS = 5000


def clips_with_labels(store: Store, streams: Sequence[str], manifest: PathLike | None) -> list[StoredClip]:
    """Every usable clip. With a manifest, only those that it labels have labels."""
    clips = usable_clips(store, streams)
    if manifest is None:
        refuse_outdated(store)
        return clips
    listed = {} if has_no_rows(manifest) else {clip.id: clip for clip in relabel(store, manifest, even_if_blank=True)}
    return [listed.get(clip.id) or without_labels(clip) for clip in clips]


def without_labels(clip: StoredClip) -> StoredClip:
    return replace(clip, clip=replace(clip.clip, labels=())) if clip.clip.labels else clip


class ClipPool:
    """A clip is named by its position in `clips`. Features are read when they are first needed, and then kept."""

    def __init__(self, store: Store, streams: Sequence[str] = (), clips: Sequence[StoredClip] | None = None) -> None:
        self.store, self.streams = store, store.filled(streams)
        self.clips = usable_clips(store, self.streams) if clips is None else list(clips)
        self.keys = [clip.key or "" for clip in self.clips]
        self.positions = {clip.id: position for position, clip in enumerate(self.clips)}

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def knows_words(self) -> bool:
        return bool(word_streams(self.store, self.streams))

    @cached_property
    def projection(self) -> Projection:
        config = configure(self.store, "ridge", self.streams, {})
        return Projection(config, Cache(self.store, self.keys, config.streams, max_steps=config.steps))

    @cached_property
    def vectors(self) -> Floats:
        return self._cached("vectors", code_digest(Projection), lambda: self.projection.of_cache())

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors)).clip(min=1e-6))

    @cached_property
    def embeddings(self) -> Embeddings:
        towers = require_word_streams(self.store, self.streams)
        return Embeddings(towers, {name: self._means(name, tower.dim) for name, tower in towers.items()})

    @cached_property
    def groups(self) -> Positions:
        """Found without the labels, so that they stay the same while those change."""
        clips = [without_labels(clip) for clip in self.clips]
        examples = Examples(self.store, clips, Labels(self.keys, [], [()] * len(self)))
        names = [(clip.clip.file, clip.clip.group) for clip in clips]
        return self._cached("groups", [names, code_digest(find_groups)], lambda: find_groups(examples).groups)

    @cached_property
    def holdout(self) -> Holdout:
        splits = {clip.id: clip.clip.split for clip in self.store.clips}  # not a manifest's
        return Holdout(self.keys, self.groups, [splits[clip.id] for clip in self.clips])

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.vectors, np.flatnonzero(~self.holdout.is_drawn))

    def word_prior(self, classes: Sequence[str], descriptions: Descriptions) -> WordPrior:
        """Words tell classes only from each other, so beside a single description the others' names stand in."""
        if not descriptions or len(classes) < 2:
            return WordPrior.none(len(self), len(classes))
        names = {name: [name] for name in classes if len(descriptions) == 1}
        return self.embeddings.prior(classes, {**names, **descriptions})

    def read_labels(self) -> dict[int, Label]:
        """The labels that the store or the manifest gives, by the clip's position."""
        names = merge_spellings(name for clip in self.clips for name in clip.clip.labels)
        return {
            position: Label(tuple(dict.fromkeys(names[name] for name in clip.clip.labels)), clip.clip.split or TRAIN)
            for position, clip in enumerate(self.clips)
            if clip.clip.labels
        }

    def search(self, text: str) -> Floats:
        """A score for each clip; the higher, the better it matches the words."""
        return self.embeddings.match(text)

    def search_like(self, position: int) -> Floats:
        return self.search_vector(self.vectors[position])

    def search_vector(self, vector: Floats) -> Floats:
        """Each clip's cosine with it."""
        return np.asarray(self.vectors @ unit(vector) / self.lengths)

    def _means(self, stream: str, dim: int) -> Floats:
        """Each clip's mean over time of a stream's first `dim` features; 0 for a clip without it."""
        index, means = self.store.index(stream), torch.zeros(len(self), dim)
        for position, key in enumerate(self.keys):
            if index.steps(key):
                means[position] = torch.from_numpy(index.read(key).values[:, :dim]).float().mean(0)
        return means.numpy()

    def _cached(self, name: str, inputs: object, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """Caches the array in the store, if the pool is large and covers most of the store."""
        if len(self) < max(FEWEST_CACHED_CLIPS, 0.9 * len(self.store.clips)):
            return compute()
        indexes = map(self.store.index, self.streams)
        features = [(index.recipe.identity(), index.content_digest(self.keys)) for index in indexes]
        return cached_array(self.store.path, name, digest_json([features, inputs]), compute)
