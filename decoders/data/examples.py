"""The labelled clips of a store, as training sees them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from msf.decoders.scores.metrics import Positions, Targets
from msf.decoders.task import Task
from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.datasets.manifest import base_folder
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.changes import refuse_outdated
from msf.pipeline.store.lookup import ClipLookup
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import count, log


@dataclass(frozen=True)
class Labels:
    """What a worker needs to know about the examples."""

    keys: list[str]
    classes: list[str]
    indices: list[tuple[int, ...]]  # each clip's classes
    described: frozenset[int] = frozenset()  # the classes that a model knows from words, without any clip

    @cached_property
    def task(self) -> Task:
        return Task.of(self.indices)

    def text(self, position: int) -> str:
        """A clip's labels as one cell of a table."""
        return ";".join(self.classes[number] for number in self.indices[position])

    def targets(self, positions: Sequence[int] | np.ndarray) -> Targets:
        return self.task.targets(self._table[positions], len(self.classes))

    def sample(self, positions: Positions, limit: int) -> Positions:
        """At most `limit` of the positions, in order and at random, but with some of even the rarest class.

        Positions past the last clip are further views of the clips.
        """
        if len(positions) <= limit:
            return positions
        shuffled = np.random.default_rng(0).permutation(positions)
        classes = self._table[shuffled % len(self.indices)]
        counts = np.append(np.bincount(classes[classes >= 0]), len(shuffled) + 1)  # the last is for the filling
        rarest = classes[np.arange(len(classes)), counts[classes].argmin(1)]
        is_spare = ranks_within(rarest) >= max(1, limit // (4 * len(self.classes)))
        return np.sort(shuffled[np.argsort(is_spare, kind="stable")[:limit]])

    @cached_property
    def _table(self) -> np.ndarray:
        """(clips, most labels), filled up with -1."""
        return np.array(list(zip_longest(*self.indices, fillvalue=-1)), np.int32).reshape(-1, len(self.indices)).T


@dataclass(frozen=True)
class Examples:
    store: Store
    clips: list[StoredClip]
    labels: Labels

    @classmethod
    def of(cls, store: Store, clips: list[StoredClip], *, keep_case: bool = False) -> Examples:
        spellings = [label for clip in clips for label in clip.clip.labels]
        names = {label: label for label in spellings} if keep_case else merge_spellings(spellings)
        numbers = {name: number for number, name in enumerate(sorted(set(names.values())))}
        indices = [tuple(sorted({numbers[names[label]] for label in clip.clip.labels})) for clip in clips]
        return cls(store, clips, Labels([clip.key or "" for clip in clips], list(numbers), indices))


def usable_clips(store: Store, streams: Sequence[str], *, manifest: PathLike | None = None) -> list[StoredClip]:
    """The clips that have at least one of the streams. Says what is left out, and why."""
    if has_recordings(store):
        raise MsfError(f"{store.path} holds whole recordings, and this needs clips; extract without --recordings.")
    store.refuse_damaged([name for name, recipe in store.recipes.items() if recipe.stream in streams])
    clips = store.clips if manifest is None else relabel(store, manifest)
    stored = [clip for clip in clips if store.is_stored(clip, streams)]
    unstored = [clip for clip in clips if not store.is_stored(clip, streams)]
    failed = sum(clip.attempt in store.failures for clip in unstored)
    if pending := len(unstored) - failed:
        log.warning(f"the extraction of {store.path.name} is unfinished: {count(pending, 'pending clip')} left out.")
    if failed:
        log.warning(f"left out {count(failed, 'clip')} of {store.path.name} that could not be read.")
    indexes = [store.index(name) for name in streams]
    usable = [clip for clip in stored if any(index.steps(clip.key) for index in indexes)]
    if len(usable) < len(stored):
        log.info(f"Left out {count(len(stored) - len(usable), 'clip')} without {' or '.join(streams)}.")
    for name, index in zip(streams, indexes, strict=True):
        if lacking := sum(not index.steps(clip.key) for clip in usable):
            log.info(f"{name} is masked in {count(lacking, 'clip')} without it.")
    if not usable:
        raise MsfError(f"{store.path} has no usable clip with {' or '.join(streams)}.")
    return usable


def labelled_clips(store: Store, streams: Sequence[str], *, manifest: PathLike | None = None) -> list[StoredClip]:
    clips = usable_clips(store, streams, manifest=manifest)
    if manifest is None:
        refuse_outdated(store)
    labelled = [clip for clip in clips if clip.clip.labels]
    if not labelled:
        raise MsfError(
            f"{store.path} has no labels; extract from class folders, or pass --manifest with a label column."
        )
    if len(labelled) < len(clips):
        log.info(f"Left out {count(len(clips) - len(labelled), 'clip')} without a label.")
    return labelled


def relabel(store: Store, manifest: PathLike, *, even_if_blank: bool = False) -> list[StoredClip]:
    """The manifest's clips, with its labels, groups and splits; a column that it lacks keeps the store's values.

    So does a column of labels that is empty, unless `even_if_blank`.
    """
    lookup = ClipLookup(store.clips)
    source = lookup.read(manifest).merged()
    places = [(os.fspath(source.root / row.file), row.segment) for row in source.clips]
    positions = lookup.find_all(places, base_folder(manifest))
    given = [name for name in ("labels", "group", "split", "fold") if any(getattr(row, name) for row in source.clips)]
    given += ["labels"] * (even_if_blank and source.has_label_column)
    if "labels" not in given:
        refuse_outdated(store)
    found: dict[str, StoredClip] = {}
    missing = []
    for row, place in zip(source.clips, places, strict=True):
        if (position := positions.get(place)) is None:
            missing.append(row.id)
        else:
            clip = store.clips[position]
            found[clip.id] = replace(clip, clip=replace(clip.clip, **{name: getattr(row, name) for name in given}))
    if not found:
        raise MsfError(f"no clip of {manifest} is in {store.path}, whose paths look like {store.clips[0].id}.")
    if missing:
        log.warning(f"left out {count(len(missing), 'clip')} of {manifest} that the store lacks: {preview(missing)}.")
    return [found[name] for name in sorted(found)]


def ranks_within(kinds: Positions) -> Positions:
    """For each item, how many earlier ones are of its kind."""
    order, ranks = np.argsort(kinds, kind="stable"), np.empty(len(kinds), np.int64)
    ranks[order] = np.arange(len(kinds)) - np.searchsorted(kinds[order], kinds[order])
    return ranks
