"""`msf track extract`: the features of sequences' crops, and their cameras' motion, into a store."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract import Extraction, check_before_writing
from msf.pipeline.commands.extract_recipes import stored_recipes, with_stored_versions
from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.presets import CROP_PRESETS
from msf.pipeline.reader.protocol import FrameRange
from msf.pipeline.recipes import Camera, Encoding, Recipe
from msf.pipeline.sequences.cached import CachedSequence
from msf.pipeline.sequences.opening import SequenceFiles, find_sequences, open_sequence
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.store.fingerprints import fingerprint_all, stamp_of
from msf.pipeline.store.status import Fault
from msf.pipeline.store.writer import StoreWriter, check_destination
from msf.pipeline.system.arguments import as_paths, command
from msf.pipeline.system.errors import MsfError, UsageError, check_choice
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.log import log


@command
def extract_sequences(
    sequences: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    detections: PathLike | None = None,
    truth: PathLike | None = None,
    detections_as: str | Sequence[str] | None = None,
    truth_as: str | Sequence[str] | None = None,
    fps: float | None = None,
    preset: str = "default",
    backbone: str | None = None,
    weights: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathLike | None = None,
    shard: str | None = None,
) -> Extraction:
    """Add sequences, or folders of them, to the store at `output`.

    In the result, `clips` counts the usable sequences, and `computed` the new crops.
    """
    started = time.monotonic()
    compute = Compute(device=device, workers=workers, scheduler=scheduler, cluster=cluster, shard=shard)
    check_choice("preset", preset, CROP_PRESETS)
    encoding = CROP_PRESETS[preset].with_backbone(backbone, weights)
    paths = list(dict.fromkeys(found for path in as_paths(sequences) for found in find_sequences(Path(path))))
    if len(paths) != 1 and (detections or truth):
        raise UsageError("--detections and --truth go with one sequence.")
    opened = [
        open_sequence(
            SequenceFiles.find(path, detections, truth), detections_as=detections_as, truth_as=truth_as, fps=fps
        )
        for path in paths
        if compute.owns(path.name)
    ]
    options = {"preset": preset, "backbone": backbone, "weights": weights}
    made_with = {name: str(value) for name, value in options.items() if value}
    cached, result = cache_sequences(opened, output, encoding, made_with, compute, overwrite=overwrite)
    for sequence in cached:
        sequence.write_table()
    return replace(result, seconds=time.monotonic() - started)


def cache_sequences(
    sequences: Sequence[MotSequence],
    output: PathLike,
    encoding: Encoding,
    made_with: Mapping[str, object],
    compute: Compute,
    *,
    overwrite: bool = False,
) -> tuple[list[CachedSequence], Extraction]:
    """Compute what the store lacks of the sequences. Those that could not be read are left out of the list."""
    recipes = [
        Recipe("detections", "crops", encoding=encoding),
        Recipe("truth", "crops", encoding=encoding),
        Recipe("camera", "camera", camera=Camera()),
    ]
    newest = [replace(recipe, version=PREPROCESSING_VERSION) for recipe in recipes]
    recipes = with_stored_versions(newest, stored_recipes(output), overwrite=overwrite)
    check_destination(output, recipes, overwrite=overwrite)
    if any(sequence.footage for sequence in sequences):
        check_before_writing(recipes, compute, output)
    result = Extraction(computed=0, seconds=0)
    with StoreWriter(output, recipes, made_with, overwrite=overwrite) as writer:
        cached = [CachedSequence(sequence, writer.store, _fingerprint(sequence, writer)) for sequence in sequences]
        _compute_missing(cached, recipes, writer, compute, result)
    failed = {fault.path for fault in result.failed}
    cached = [entry for entry in cached if str(entry.sequence.footage) not in failed]
    return cached, replace(result, clips=len(cached))


def _fingerprint(sequence: MotSequence, writer: StoreWriter) -> str | None:
    if not sequence.footage:
        return None
    token = stamp_of(sequence.footage.parent, sequence.footage.name).token
    if token not in writer.store.fingerprints:
        (found,) = fingerprint_all([sequence.footage])
        if not isinstance(found, str):
            raise MsfError(f"cannot read {sequence.footage}: {found}.")
        writer.add_fingerprints({token: found})
    return writer.store.fingerprints[token]


def _compute_missing(
    sequences: Sequence[CachedSequence],
    recipes: Sequence[Recipe],
    writer: StoreWriter,
    compute: Compute,
    result: Extraction,
) -> None:
    missing: dict[tuple[Path, FrameRange], tuple[CachedSequence, tuple[Recipe, ...]]] = {}
    for cached in sequences:
        wanted = [recipe for recipe in recipes if recipe.name != "truth" or cached.sequence.truth is not None]
        for frame_range in cached.frame_ranges(*(recipe.name for recipe in wanted)) if cached.sequence.footage else ():
            if lacking := [r for r in wanted if cached.key(frame_range, r.name) not in writer.store.index(r.name)]:
                missing[cached.sequence.footage or Path(), frame_range] = cached, tuple(lacking)
    if not missing:
        return
    from msf.pipeline.encoder.schedule import (  # imports torch, which a rerun can do without
        ClipRequest,
        compute_features,
    )

    log.info(f"Extracting {sum(len(frame_range.frames) for _, frame_range in missing):,} frames.")
    failures: dict[str, str] = {}
    damage: dict[str, str] = {}
    requests = [ClipRequest(path, frame_range, lacking) for (path, frame_range), (_, lacking) in missing.items()]
    with compute_features(requests, compute, unit="frame ranges") as results:
        for finished in results:
            for request, outcome in finished:
                assert isinstance(request.segment, FrameRange)
                if isinstance(outcome, str):
                    failures[str(request.path)] = outcome
                    continue
                for name, features in outcome.items():
                    writer.add(missing[request.path, request.segment][0].key(request.segment, name), {name: features})
                    result.computed += len(features.values) * (name != "camera")
                    damage |= {str(request.path): features.damage} if features.damage else {}
            writer.flush_if_due()
    result.failed, result.partial = ([Fault(*fault) for fault in faults.items()] for faults in (failures, damage))
