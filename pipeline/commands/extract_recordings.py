"""`msf extract --recordings`: store whole files at a steady rate, a chunk at a time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from msf.pipeline.cluster.compute import Compute
from msf.pipeline.commands.extract_signatures import extract_signatures
from msf.pipeline.datasets.clips import Source
from msf.pipeline.media.chunks import CHUNKS_PER_TASK, Chunk, chunk_key, chunk_numbers
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.chunks import LONGEST_MEAN_FRAME_S
from msf.pipeline.reader.process import DECODE_TIMEOUT_S, read_safely, stop_readers
from msf.pipeline.reader.protocol import Ended, FileJob, Survey
from msf.pipeline.recipes import Recipe
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.listed import (
    ListedRecording,
    recordings_of,
    rows_by_recording,
    tally_recordings,
    whole_file,
)
from msf.pipeline.recordings.rates import shortest_events_s, steady_recipes
from msf.pipeline.recordings.replaced import report_replaced_labels
from msf.pipeline.recordings.stored import has_recordings, with_labels
from msf.pipeline.store.fingerprints import stamp_of
from msf.pipeline.store.registration import register_source
from msf.pipeline.store.status import Tally
from msf.pipeline.store.store import Store, StoredClip, is_store
from msf.pipeline.store.writer import StoreWriter
from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import count, log
from msf.pipeline.system.threads import in_threads

FILES_FOR_FRAME_RATE = 5
FLUSH_AFTER_BYTES = 8 << 20  # a shard is built in memory, which must not grow with the length of a recording
SHARES_PER_JOB = 4  # a file of more than a quarter of one job's share is divided among all the jobs of an array

Missing = list[tuple[StoredClip, dict[Chunk, tuple[Recipe, ...]]]]  # each file's chunks, and the recipes they lack


def wants_recordings(output: PathLike, *, asked: bool) -> bool:
    """A store of recordings stays one without the flag."""
    store = Store(output) if is_store(output) else None
    if store and has_recordings(store):
        return True
    if asked and store and store.listings:
        raise MsfError(f"{output} holds clips, and recordings need a store of their own; choose another.")
    return asked


def check_source(source: Source, *, recordings: bool) -> None:
    """Features are no recordings, and a manifest of segments gets a line about `--recordings`."""
    if recordings and all(kind_of(clip.file) == "features" for clip in source.clips):
        raise UsageError(f"recordings are made from media, and {source.location} has features; those become clips.")
    if not recordings and any(clip.segment.has_times and clip.labels for clip in source.clips):
        log.info(
            "Each row with times becomes a clip of its own. To label every moment of these files instead, "
            "extract them with --recordings, into another store."
        )


def recipes_of_recordings(
    recipes: Sequence[Recipe], source: Source, output: PathLike, options: RecipeOptions, *, overwrite: bool
) -> list[Recipe]:
    """`recipes` are what the options give for clips."""
    if options.steps is not None or options.sampling not in (None, "rate"):
        raise UsageError("recordings have a steady --rate, so they take neither --steps nor --sampling.")
    store = Store(output) if is_store(output) and not overwrite else None
    stored = store.recipes if store and has_recordings(store) else {}
    if options.is_empty and all(stored.get(recipe.name) == recipe for recipe in recipes):
        return list(recipes)
    event_s = shortest_events_s(source.clips)
    frame_rate = partial(_frame_rate, source, tuple(recipes))
    steady = steady_recipes(
        recipes,
        rate_hz=options.rate,
        sound_step_s=options.sound_step,
        event_s=event_s,
        stored=stored,
        frame_rate=frame_rate,
    )
    if not (options.rate or options.sound_step or stored):
        rates = ", ".join(f"{recipe.name} {rate_of(recipe):.3g}" for recipe in steady if recipe.view is None)
        reason = f"the shortest class lasts about {event_s:.3g} s" if event_s else "no event is labelled yet"
        log.info(f"Steps a second: {rates} ({reason}; --rate chooses another).")
    return steady


def store_recordings(
    source: Source,
    output: PathLike,
    recipes: Sequence[Recipe],
    compute: Compute,
    *,
    made_with: Mapping[str, object] | None = None,
    overwrite: bool = False,
    timeout_s: float = DECODE_TIMEOUT_S,
) -> tuple[Tally, int]:
    """Add what the store lacks of the source's files. Returns their states, and how many of them needed work."""
    files = dict.fromkeys(clip.file for clip in source.clips)
    for rows in rows_by_recording(source.clips).values():
        whole_file(rows, source.location)  # refuses a file with two groups, before anything is written
    shared = _files_to_share(source.root, files, compute)
    mine = {file for file in files if file in shared or compute.owns(file)}
    with StoreWriter(output, recipes, made_with or {}, overwrite=overwrite) as writer:
        names = [recipe.name for recipe in recipes]
        listing = register_source(source, names, writer, mine.__contains__, recordings=True)
        if writer.store.listings:
            report_replaced_labels(Store(output), listing)
        listed = [recording for recording in recordings_of(writer.store, listing) if recording.clip.clip.file in mine]
        missing = _missing_chunks(listed, recipes, writer, timeout_s)
        _compute(_share_of(missing, shared, compute), writer, compute, timeout_s)
    listed_now = [recording for recording in recordings_of(writer.store, listing) if recording.clip.clip.file in mine]
    stored = [each.clip for each in listed_now if each.is_stored and compute.owns(each.clip.clip.file)]
    extract_signatures(writer.store, stored, timeout_s=timeout_s)
    if compute.shard is None:  # the usual gaps are those of the whole set
        with_labels(writer.store, [recording for recording in listed_now if recording.is_stored])
    computed = sum(now.is_stored and not before.is_stored for before, now in zip(listed, listed_now, strict=True))
    return tally_recordings(listed_now), computed


def _files_to_share(root: Path, files: Iterable[str], compute: Compute) -> list[str]:
    """Every job of an array must hash a file to work on it, so only the long ones are shared."""
    if compute.shard is None:
        return []
    sizes = {file: stamp_of(root, file).size for file in files}
    share_bytes = sum(sizes.values()) / int(compute.shard.partition("/")[2])
    return [file for file, size in sizes.items() if size * SHARES_PER_JOB > share_bytes]


def _share_of(missing: Missing, shared: Sequence[str], compute: Compute) -> Missing:
    """The tasks of a shared file are dealt to the jobs in turn, and each file starts with another job."""

    def is_mine(clip: StoredClip, chunk: Chunk) -> bool:
        file = clip.clip.file
        return file not in shared or compute.owns(shared.index(file) + chunk.number // CHUNKS_PER_TASK)

    return [(clip, {chunk: chunks[chunk] for chunk in chunks if is_mine(clip, chunk)}) for clip, chunks in missing]


def _survey(path: Path, recipes: tuple[Recipe, ...], timeout_s: float = DECODE_TIMEOUT_S) -> Survey | str:
    """The file's length, or why it has none."""
    job = FileJob(path, (Chunk(),), recipes)
    first, *_ = (message for messages in read_safely(job, timeout_s=timeout_s) for message in messages)
    assert isinstance(first, Survey | Ended)
    return first.failure if isinstance(first, Ended) else first


def _frame_rate(source: Source, recipes: tuple[Recipe, ...]) -> float:
    """The frame rate of the first few files, so that all the jobs of an array agree."""
    files = islice(dict.fromkeys(clip.file for clip in source.clips), FILES_FOR_FRAME_RATE)
    surveys = [_survey(source.root / file, recipes) for file in files]
    rates = [survey.frames / survey.end_s for survey in surveys if isinstance(survey, Survey) and survey.frames]
    return (round(median(rates)) or max(median(rates), 1 / LONGEST_MEAN_FRAME_S)) if rates else math.inf


def _missing_chunks(
    listed: Sequence[ListedRecording], recipes: Sequence[Recipe], writer: StoreWriter, timeout_s: float
) -> Missing:
    by_content = {r.clip.key: r for r in listed if r.clip.key and not r.is_stored}
    unmeasured = {r.clip.fingerprint: r.clip.path for r in by_content.values() if r.duration_s is None}
    paths = list(unmeasured.values())
    found = in_threads(lambda path: _survey(path, tuple(recipes), timeout_s), paths, "Measuring", "files")
    stop_readers()
    surveys = dict(zip(unmeasured, found, strict=True))
    missing: Missing = []
    for content, recording in by_content.items():
        survey = surveys.get(recording.clip.fingerprint) or Survey(recording.duration_s or 0)
        if isinstance(survey, str):
            _fail(recording.clip, survey, writer)
            continue
        chunks, segment = {}, recording.clip.clip.segment
        if not (numbers := chunk_numbers(segment, survey.end_s)):
            _fail(recording.clip, f"its track starts after the file ends at {survey.end_s:.2f} s", writer)
        for number in numbers:
            key = chunk_key(content, number)
            if lacking := tuple(recipe for recipe in recipes if key not in writer.store.index(recipe.name)):
                chunks[Chunk.of(number, survey.end_s, segment.individual)] = lacking
        missing.append((recording.clip, chunks))
    return missing


def _compute(missing: Missing, writer: StoreWriter, compute: Compute, timeout_s: float) -> None:
    if not any(chunks for _, chunks in missing):
        return
    from msf.pipeline.encoder.schedule import ClipRequest, compute_features  # imports torch, which a rerun can spare

    files = {clip.path: clip for clip, chunks in missing if chunks}
    clips = {(clip.path, clip.clip.segment): clip for clip, chunks in missing if chunks}
    requests = [ClipRequest(clip.path, *pair) for clip, chunks in missing for pair in chunks.items()]
    length_s = sum((request.segment.end_s or 0) - (request.segment.start_s or 0) for request in requests)
    log.info(f"Extracting {length_s / 60:,.1f} minutes of {count(len(clips), 'recording')}.")
    with compute_features(requests, compute, timeout_s=timeout_s, unit="chunks") as results:
        for finished in results:
            changed = {path for path in {request.path for request, _ in finished} if _has_changed(files[path])}
            for request, outcome in finished:
                clip = clips[request.path, request.segment.untimed]
                assert isinstance(request.segment, Chunk)
                if request.path in changed:
                    _fail(clip, "the file changed while it was read", writer)
                elif isinstance(outcome, str):
                    _fail(clip, outcome, writer)
                else:
                    writer.add(chunk_key(clip.key or "", request.segment.number), outcome)
            if writer.bytes_waiting > FLUSH_AFTER_BYTES:
                writer.flush()
            writer.flush_if_due()


def _has_changed(clip: StoredClip) -> bool:
    return stamp_of(clip.listing.source.root, clip.clip.file) != clip.listing.stamps[clip.clip.file]


def _fail(clip: StoredClip, reason: str, writer: StoreWriter) -> None:
    """The recording, and its copies in the same source."""
    tokens = (stamp.token for stamp in clip.listing.stamps.values())
    copies = (token for token in tokens if writer.store.fingerprints.get(token) == clip.fingerprint)
    writer.failures |= {token + clip.clip.segment.key: reason for token in copies}
