"""Putting several stores side by side, for an ablation."""

import os
from collections.abc import Sequence
from dataclasses import replace

from msf.decoders.ablation.grid import Held, Variant
from msf.decoders.data.examples import Examples
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import count, log


def streams_held(store: Store, clips: Sequence[StoredClip], streams: Sequence[str]) -> Held:
    return {frozenset(name for name in streams if store.index(name).steps(clip.key)) for clip in clips}


def shared_examples(
    stores: Sequence[Store], labelled: Sequence[Sequence[StoredClip]], variants: Sequence[Variant], keep_case: bool
) -> list[Examples]:
    """Of each store's `labelled` clips, those that every configuration can use, with the first store's labels."""
    found = []
    for position, (store, clips) in enumerate(zip(stores, labelled, strict=True)):
        subsets = {variant.config.streams for variant in variants if variant.store == position}
        found.append(
            [
                clip
                for clip in clips
                if all(any(store.index(name).steps(clip.key) for name in subset) for subset in subsets)
            ]
        )
        if lacking := len(clips) - len(found[-1]):
            log.info(f"Left out {count(lacking, 'clip')} that some configuration has no stream of.")
    by_name = [{name: clip for clip in clips for name in (clip.key, clip.id)} for clips in found[1:]]
    rows = [[clip, *(names.get(clip.key) or names.get(clip.id) for names in by_name)] for clip in found[0]]
    shared = [[clip for clip in row if clip] for row in rows if all(row)]
    if not shared:
        raise MsfError("the stores and stream subsets have no clip in common, so they cannot be compared.")
    if len(shared) < max(map(len, found)):
        log.warning(f"the stores differ in their clips; comparing on the {len(shared):,} that all have.")
    first = Examples.of(stores[0], [row[0] for row in shared], keep_case=keep_case)
    columns = [list(column) for column in zip(*shared, strict=True)]
    return [
        Examples(store, clips, replace(first.labels, keys=[c.key or "" for c in clips]))
        for store, clips in zip(stores, columns, strict=True)
    ]


def store_names(stores: Sequence[Store]) -> list[str]:
    names = [store.path.name for store in stores]
    if len(set(names)) == len(names):
        return names
    return [
        os.path.relpath(store.path, os.path.commonpath([store.path.parent for store in stores])) for store in stores
    ]
