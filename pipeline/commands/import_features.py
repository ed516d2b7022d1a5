"""Bringing one's own features: a folder of .npy or .npz files, such as video_features or `msf export` writes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.datasets.clips import Source
from msf.pipeline.datasets.feature_files import Bundle, bundles_of
from msf.pipeline.datasets.names import NameIndex
from msf.pipeline.features import Features
from msf.pipeline.media.sampling import MAX_STEPS
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.status import Fault, Tally
from msf.pipeline.store.store import Store, StoredClip, is_store
from msf.pipeline.store.writer import StoreWriter
from msf.pipeline.system.errors import MsfError, UnreadableError, UsageError, first_line, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.hashing import digest_files
from msf.pipeline.system.log import count, log, progress

TIMES, NOT_FEATURES = "timestamps_ms", ("timestamps_ms", "fps")
STREAM_NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)


def import_features(listed: Source, output: PathLike, *, streams: Sequence[str], overwrite: bool) -> tuple[Tally, int]:
    """Files that are named after clips of the store join those clips; otherwise they are a new source.

    `streams` renames the arrays, in alphabetical order. Returns the tally, and how many clips were written.
    """
    bundles = bundles_of(listed)
    names = _stream_names(bundles, streams)
    partners = _partners(bundles, Store(output), listed, list(names.values())) if is_store(output) else {}
    counts, written, dims = Tally(), 0, dict[str, int]()
    recipes = [Recipe(name, "imported") for name in names.values()]
    with (
        StoreWriter(output, recipes, {}, overwrite=overwrite) as writer,
        progress("Importing", len(bundles), "clips") as advance,
    ):
        if not partners:
            partners = _register(bundles, listed, list(names.values()), writer)
        elif strays := [name for name in bundles if name not in partners]:
            log.warning(f"skipped the features of {count(len(strays), 'clip')} outside the store: {preview(strays)}.")
        dims |= {name: dim for name in names.values() if (dim := writer.store.index(name).dim)}
        for name, partner in partners.items():
            try:
                loaded = dict(_load(bundles[name], names, partner, writer.store, dims))
            except UnreadableError as error:
                counts.failed.append(Fault(name, str(error)))
                writer.failures[partner.attempt] = str(error)
                continue
            key = partner.key or ""
            new = {
                stream: features
                for stream, features in loaded.items()
                if not _is_stored(writer.store, stream, key, features)
            }
            if not overwrite and any(key in writer.store.index(stream) for stream in new):
                raise MsfError(
                    f"{output} holds other {preview(new)} features for {name}; pass --overwrite to replace them."
                )
            writer.add(key, new)
            writer.flush_if_due()
            counts.clips, written = counts.clips + 1, written + bool(new)
            advance(1)
    return counts, written


def _stream_names(bundles: dict[str, Bundle], given: Sequence[str]) -> dict[str, str]:
    """From the name of each array to the name of its stream."""
    found = set()
    for bundle in bundles.values():
        with suppress(UnreadableError):  # reported with its clip
            found |= {name for name, _ in _arrays(bundle, only=())}
    arrays = sorted(found.difference(NOT_FEATURES))
    if not arrays:
        raise MsfError("none of the .npy or .npz files holds an array of features that can be read.")
    if given and len(given) != len(arrays):
        raise UsageError(f"the files hold {count(len(arrays), 'array')} ({preview(arrays)}); --streams must name each.")
    if bad := [name for name in given or arrays if not STREAM_NAME.fullmatch(name)]:
        raise UsageError(f'"{bad[0]}" cannot name a stream; give --streams names of letters, digits, "_" and "-".')
    return dict(zip(arrays, given or arrays, strict=True))


def _partners(bundles: dict[str, Bundle], store: Store, source: Source, streams: list[str]) -> dict[str, StoredClip]:
    """The clips of the store that the files are named after. None, if the files are new clips.

    A clip that was itself imported with these streams is no partner: equal names then say nothing about the content.
    """
    if any(listing.source.location == source.location for listing in store.listings):
        return {}
    clips = [clip for clip in store.clips if clip.key and not set(streams) & set(clip.listing.streams)]
    index = NameIndex([clip.id for clip in clips])
    partners = {name: clips[found[0]] for name in bundles if (found := index.find(name))}
    if 2 * len(partners) < min(len(bundles), len(clips)):  # a few names agree by chance
        return {}
    taken = {clip.id for clip in partners.values()}
    namesakes = {clip.clip.id: clip for clip in clips if clip.id not in taken}
    for name, clip in partners.items():
        if clip.id == clip.clip.id and (other := namesakes.get(clip.id)):
            raise MsfError(
                f'"{name}" could be the features of {clip.path} or {other.path}; name them as `msf export` does.'
            )
    return partners


def _register(
    bundles: dict[str, Bundle], source: Source, streams: list[str], writer: StoreWriter
) -> dict[str, StoredClip]:
    stamps = {}
    for name, bundle in bundles.items():
        stamps[name] = Stamp(digest_files(*bundle.paths), sum(file.stat().st_size for file in bundle.paths))
    writer.add_fingerprints(
        {stamp.token: stamp.token for stamp in stamps.values() if stamp.token not in writer.store.fingerprints}
    )
    listing = writer.add_listing(
        Listing(replace(source, clips=[bundle.clip for bundle in bundles.values()]), stamps, streams)
    )
    return {clip.clip.file: clip for clip in writer.store.clips_of(listing)}


def _arrays(bundle: Bundle, *, only: Sequence[str]) -> Iterator[tuple[str, NDArray[Any] | None]]:
    """Every array's name, with its content if it is among `only`."""
    for name, path in bundle.files.items():
        try:
            if path.suffix.lower() == ".npy":
                yield name, np.load(path, allow_pickle=False, mmap_mode="r") if name in only else None
                continue
            with np.load(path, allow_pickle=False) as archive:
                for key in archive:
                    array = name if key == "arr_0" else key
                    yield array, archive[key] if array in only else None
        except (OSError, ValueError, EOFError, TypeError, BadZipFile) as error:
            raise UnreadableError(
                f"{path.name} is not a plain NumPy file: {first_line(error).partition('. ')[0]}"
            ) from error


def _load(
    bundle: Bundle, names: dict[str, str], clip: StoredClip, store: Store, dims: dict[str, int]
) -> Iterator[tuple[str, Features]]:
    arrays = dict(_arrays(bundle, only=[*names, TIMES]))
    others = [store.index(name) for name in clip.listing.streams if name not in names.values()]
    known = next((index.read(clip.key or "") for index in others if index.steps(clip.key)), None)
    for name, stream in names.items():
        if (array := arrays.get(name)) is None:
            yield stream, Features(np.empty((0, 0), np.float16), np.empty(0), 0)
            continue
        shape = (1,) * (2 - array.ndim) + array.shape
        if array.dtype.kind not in "fiub" or len(shape) != 2 or not array.size or shape[0] > MAX_STEPS:
            raise UnreadableError(
                f"{name} is {array.dtype} of shape {array.shape}, not (steps, dim) with 1 to {MAX_STEPS:,} steps"
            )
        if not np.abs(array).max() <= np.finfo(np.float16).max:
            raise UnreadableError(f"{name} has values that are not finite, or beyond float16's 65,504")
        if shape[1] != dims.setdefault(stream, shape[1]):
            raise UnreadableError(f"{name} has {shape[1]} values a step, where the other clips have {dims[stream]}")
        # Without timestamps, the steps are spread over the clip, or one second apart.
        duration_s = known.duration_s if known and known.duration_s else float(shape[0])
        times_s = (clip.clip.segment.start_s or 0) + (np.arange(shape[0]) + 0.5) * duration_s / shape[0]
        if (stamps := arrays.get(TIMES)) is not None and stamps.shape == shape[:1] and (np.diff(stamps) > 0).all():
            times_s = np.array(stamps, np.float64) / 1000
        yield stream, Features(np.array(array, np.float16).reshape(shape), times_s, duration_s)


def _is_stored(store: Store, stream: str, key: str, features: Features) -> bool:
    index = store.index(stream)
    return key in index and np.array_equal(index.read(key).values.ravel(), features.values.ravel())
