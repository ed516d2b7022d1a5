"""`msf extract`: list a source, find what the store lacks, and compute that."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract_recipes import choose_recipes, stored_folder_fps, stored_recipes
from msf.pipeline.commands.extract_recordings import (
    check_source,
    recipes_of_recordings,
    store_recordings,
    wants_recordings,
)
from msf.pipeline.commands.extract_signatures import extract_signatures
from msf.pipeline.commands.import_features import import_features
from msf.pipeline.datasets.background import with_background
from msf.pipeline.datasets.clips import Source
from msf.pipeline.datasets.feature_files import holds_features
from msf.pipeline.datasets.folder_roles import folder_roles, report_folder_classes
from msf.pipeline.datasets.labels import merge_spellings
from msf.pipeline.datasets.sources import list_source, manifest_in
from msf.pipeline.features import why_empty
from msf.pipeline.presets import PRESET_ENCODINGS, RecipeOptions
from msf.pipeline.reader.process import DECODE_TIMEOUT_S, survey
from msf.pipeline.recipes import Recipe
from msf.pipeline.recordings.gaps import scored_gaps
from msf.pipeline.recordings.listed import listed_recordings
from msf.pipeline.store.fingerprints import stamp_of
from msf.pipeline.store.registration import register_source, report_other_sources
from msf.pipeline.store.status import Tally, tally
from msf.pipeline.store.store import Store, StoredClip, is_store
from msf.pipeline.store.writer import StoreWriter, check_destination, precision_for
from msf.pipeline.system.arguments import command, split_names
from msf.pipeline.system.errors import UsageError, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import MEDIA, kind_of
from msf.pipeline.system.log import count, log


@dataclass(kw_only=True)
class Extraction(Tally):
    """The state of this job's share of the source; `computed` of its clips were not in the store before."""

    computed: int
    seconds: float
    unit: str = "clip"  # or "recording"


@command
def extract(
    source: PathLike,
    output: PathLike,
    *,
    streams: str | Sequence[str] | None = None,
    views: str | Sequence[str] | None = None,
    root: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    background: str | None = None,
    recordings: bool = False,
    overwrite: bool = False,
    decode_timeout: float = DECODE_TIMEOUT_S,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathLike | None = None,
    shard: str | None = None,
    **recipe_options: Any,
) -> Extraction:
    """Add the features of `source` to the store at `output`. `recipe_options` are the fields of `RecipeOptions`."""
    started = time.monotonic()
    check_range("--decode-timeout", decode_timeout, 0.1, 86_400)
    compute = Compute(
        device=device, precision=precision, workers=workers, scheduler=scheduler, cluster=cluster, shard=shard
    )
    options = RecipeOptions(**recipe_options)
    kinds = ("features",) if Path(source).is_dir() and holds_features(Path(source)) else MEDIA
    recordings = wants_recordings(output, asked=recordings)
    if background and recordings:
        raise UsageError("--background is for clips. In recordings, all scored time without a label is background.")
    listed = list_source(
        source,
        root=root,
        columns=columns or _stored_folder_roles(source, output),
        folder_fps=options.folder_fps or (None if options.preset or overwrite else stored_folder_fps(output)),
        kinds=kinds,
        recordings=recordings,
        stored_files=lambda: _stored_files(output),
    )
    check_source(listed, recordings=recordings)
    if all(kind_of(clip.file) == "features" for clip in listed.clips):
        counts, computed = import_features(listed, output, streams=split_names(streams), overwrite=overwrite)
        return Extraction(**vars(counts), computed=computed, seconds=time.monotonic() - started)
    recipes = choose_recipes(
        options,
        listed,
        output,
        streams=split_names(streams),
        views=split_names(views),
        overwrite=overwrite,
        recordings=recordings,
    )
    if recordings:
        recipes = recipes_of_recordings(recipes, listed, output, options, overwrite=overwrite)
    check_destination(output, recipes, overwrite=overwrite)
    # Only for its warning: the table keeps labels as they were typed.
    merge_spellings(label for clip in listed.clips for label in clip.labels)
    if background:
        gaps_s = scored_gaps(listed, lambda path: survey(path, tuple(recipes)).end_s)
        listed = with_background(listed, background.strip(), gaps_s)
    compute = replace(compute, precision=precision_for(output, recipes, precision, overwrite=overwrite))
    check_before_writing(recipes, compute, output)
    made_with = options.given() | ({} if compute.precision == "auto" else {"precision": compute.precision})
    made_with |= {"streams": ",".join(split_names(streams))} if streams else {}
    report_folder_classes(listed)
    store, unit = (store_recordings, "recording") if recordings else (store_clips, "clip")
    counts, computed = store(
        listed, output, recipes, compute, made_with=made_with, overwrite=overwrite, timeout_s=decode_timeout
    )
    return Extraction(**vars(counts), computed=computed, seconds=time.monotonic() - started, unit=unit)


def store_clips(
    listed: Source,
    output: PathLike,
    recipes: Sequence[Recipe],
    compute: Compute,
    *,
    made_with: Mapping[str, object] | None = None,
    overwrite: bool = False,
    timeout_s: float = DECODE_TIMEOUT_S,
) -> tuple[Tally, int]:
    """The state of this job's clips, and how many of them it has computed."""
    with StoreWriter(output, recipes, made_with or {}, overwrite=overwrite) as writer:
        listing = register_source(listed, [recipe.name for recipe in recipes], writer, compute.owns)
        mine = [clip for clip in writer.store.clips_of(listing) if compute.owns(clip.clip.file)]
        computed = _compute_missing(mine, recipes, writer, compute, timeout_s)
    extract_signatures(writer.store, mine, timeout_s=timeout_s)
    if compute.shard is None:
        report_other_sources(writer, listing)
    return tally(writer.store, mine, [recipe.name for recipe in recipes]), computed


@command
def fetch_weights(*, streams: str | Sequence[str] | None = None, **recipe_options: Any) -> list[str]:
    """Download what `extract` needs with the same options, for machines that have no network. Returns the names."""
    from msf.pipeline.encoder.schedule import fetch_weights_of

    options = RecipeOptions(**recipe_options)
    recipes = options.recipes(split_names(streams) or options.streams_for("video"))
    fetch_weights_of(recipes)
    return sorted({recipe.network.backbone.name for recipe in recipes if recipe.network})


def check_before_writing(recipes: Sequence[Recipe], compute: Compute, output: PathLike) -> None:
    """A job that cannot run must not claim a stream for its recipe, nor replace one."""
    if compute.device != "auto":
        compute.device_kind()  # refuses a device that is not here
    stored = stored_recipes(output)
    if new := [recipe for recipe in recipes if stored.get(recipe.name) != recipe]:
        from msf.pipeline.backbones.runner import check_encoding
        from msf.pipeline.encoder.schedule import fetch_weights_of

        fetch_weights_of(new)
        for encoding in {recipe.network for recipe in new if recipe.network} - PRESET_ENCODINGS:
            check_encoding(encoding)


def _stored_folder_roles(source: PathLike, output: PathLike) -> dict[str, str]:
    """Folders that were once declared groups must not turn into classes when more files are added."""
    if not is_store(output) or not Path(source).is_dir() or manifest_in(Path(source)):
        return {}
    earlier = [each.source for each in Store(output).listings if each.source.location == Path(source).resolve()]
    return folder_roles(earlier[-1].options.columns) if earlier and earlier[-1].options else {}


def _stored_files(output: PathLike) -> dict[str, str]:
    """Paths by id. A recording's id changes with the source that labels it, so those that sources have used stay."""
    if not is_store(output):
        return {}
    store = Store(output)
    options = filter(None, (listing.source.options for listing in store.listings))
    earlier = {name: path for read_with in options for name, path in read_with.stored_files.items()}
    clips = [*store.clips, *(recording.clip for recording in listed_recordings(store))]
    return earlier | {clip.id.removesuffix(clip.clip.segment.suffix): str(clip.path) for clip in clips}


def _compute_missing(
    clips: Sequence[StoredClip], recipes: Sequence[Recipe], writer: StoreWriter, compute: Compute, timeout_s: float
) -> int:
    indexes = [writer.store.index(recipe.name) for recipe in recipes]
    copies: defaultdict[str, list[StoredClip]] = defaultdict(list)  # equal content is computed once
    for clip in clips:
        if (key := clip.key) and any(key not in index for index in indexes):
            copies[key].append(clip)
    if not copies:
        return 0
    from msf.pipeline.encoder.schedule import (  # imports torch, which a rerun can do without
        ClipRequest,
        compute_features,
    )

    keys = {(first.path, first.clip.segment): key for key, (first, *_) in copies.items()}
    orders = [
        ClipRequest(*place, tuple(index.recipe for index in indexes if key not in index)) for place, key in keys.items()
    ]
    log.info(f"Extracting {count(len(orders), 'clip')} of {len(clips):,}.")
    computed, audio = 0, {name for name, recipe in writer.store.recipes.items() if recipe.is_audio}
    with compute_features(orders, compute, timeout_s=timeout_s) as results:
        for finished in results:
            for order, outcome in finished:
                key = keys[order.path, order.segment]
                first = copies[key][0]
                if stamp_of(first.listing.source.root, first.clip.file) != first.listing.stamps[first.clip.file]:
                    outcome = "the file changed while it was read"
                elif not isinstance(outcome, str) and audio.issuperset(first.listing.streams):
                    # Beside other streams, it is only masked.
                    outcome = why_empty(outcome) or outcome
                if isinstance(outcome, str):
                    writer.failures |= {clip.attempt: outcome for clip in copies[key]}
                else:
                    writer.add(key, outcome)
                    computed += len(copies[key])
            writer.flush_if_due()
    return computed
