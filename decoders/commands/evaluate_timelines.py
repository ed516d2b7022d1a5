"""`msf evaluate --timeline`: a run slides over recordings that it has not seen, and is scored against their labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.reports.timeline import write_timeline_page
from msf.decoders.runs.inference import Predictions
from msf.decoders.runs.run import Run
from msf.decoders.runs.seen import RunMemory
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.groups import find_recordings, joined_by
from msf.decoders.splits.summaries import NO_STEPS, Steps, Summaries, summarise
from msf.decoders.timeline.scores import Span, score_timelines
from msf.decoders.timeline.windows import Timeline, Windows, compute_timelines, segment_columns, segment_rows
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.encoder.schedule import ClipRequest, compute_features
from msf.pipeline.media.signature import Signature
from msf.pipeline.reader.decode import OVERHANG_S
from msf.pipeline.reader.process import DECODE_TIMEOUT_S
from msf.pipeline.reader.signatures import signature_reader
from msf.pipeline.store.fingerprints import fingerprint_all
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.store import Store, StoredClip, is_store
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import count, log, warnings_so_far
from msf.pipeline.system.spreadsheets import write_table

COMPARED_SEGMENTS = 12  # of each recording, with the training footage


def evaluate_timelines(
    run: Run,
    source: PathLike,
    folder: Path,
    windows: Windows,
    compute: Compute,
    *,
    test_list: PathLike | None,
    min_confidence: float,
    background: str | None,
) -> dict[str, Any]:
    if imported := [recipe.name for recipe in run.recipes if recipe.is_imported]:
        raise MsfError(f"--timeline needs to compute features, and the run's stream {imported[0]} was imported.")
    clips = _listed_clips(source) if test_list is None else clips_of_test_list(_listed_clips(source), test_list)
    numbers = run.class_numbers({label for clip in clips for label in clip.clip.labels} | ({background or ""} - {""}))
    if not (clips := [clip for clip in clips if numbers.keys() & set(clip.clip.labels)]):
        raise MsfError(f"{source} has no segment labelled with one of the run's classes.")
    recordings = _by_recording(_with_fingerprints(clips))
    compared = [
        clip for segments in recordings.values() for clip in segments[:: -(-len(segments) // COMPARED_SEGMENTS)]
    ]
    memory = RunMemory(run)
    summarise_media = _MediaSummaries(run, memory.stream, compute)
    unseen = memory.unseen(
        compared,
        summarise_media,
        is_own_store=Path(source).resolve() == run.store_path.resolve(),
        is_test_list=test_list is not None,
        whole_files=True,
    )
    truth = {name: _spans(recordings[name], numbers) for name in _by_recording(unseen)}
    timelines = _slide(run, unseen, truth, windows, compute, min_confidence)
    group_of = dict(zip(map(_name_of, unseen), _groups(unseen, summarise_media), strict=True))
    groups = np.array([group_of[timeline.name] for timeline in timelines])
    truths = [truth[timeline.name] for timeline in timelines]
    metrics = score_timelines(timelines, truths, groups, run.classes, numbers.get(background or ""))
    metrics |= {"recordings_left_out_as_seen": len(recordings) - len(truth), "warnings": warnings_so_far()}
    rows = segment_rows(timelines, run.classes, every_class=False)
    write_table(folder / "predictions.csv", segment_columns(timelines, run.classes, every_class=False), rows)
    write_json(folder / "metrics.json", metrics)
    write_timeline_page(folder / "report.html", run, timelines, windows, truth=truth, metrics=metrics)
    return metrics


def clips_of_test_list(clips: Sequence[StoredClip], test_list: PathLike) -> list[StoredClip]:
    lists = read_test_lists(test_list, [clip.clip.file for clip in clips], [clip.path for clip in clips])
    return [clips[at] for at in sorted({at for found in lists for at in found.test})]


class _MediaSummaries:
    """Summarises clips that are in no store. Each is read once, however often it is asked for."""

    def __init__(self, run: Run, stream: str, compute: Compute) -> None:
        at = run.config.streams.index(stream)
        self.recipe, self.dim, self.compute = run.recipes[at], run.classifier.decoder.dims[at], compute
        self.steps: dict[ClipRequest, Steps] = {}
        self.signatures: dict[Path, Signature | None] = {}

    def __call__(self, clips: Sequence[StoredClip]) -> Summaries:
        requests = [ClipRequest(clip.path, clip.clip.segment, (self.recipe,)) for clip in clips]
        if new := [request for request in dict.fromkeys(requests) if request not in self.steps]:
            with compute_features(new, self.compute) as results:
                for request, result in (pair for finished in results for pair in finished):
                    self.steps[request] = NO_STEPS if isinstance(result, str) else result[self.recipe.name].values
        with signature_reader(timeout_s=DECODE_TIMEOUT_S) as read:
            self.signatures |= {path: read(path) for path in {clip.path for clip in clips} - self.signatures.keys()}
        signatures, steps = [self.signatures[clip.path] for clip in clips], map(self.steps.__getitem__, requests)
        return summarise([clip.clip for clip in clips], signatures, steps, self.recipe, self.dim)


def _listed_clips(source: PathLike) -> list[StoredClip]:
    if is_store(source):
        store = Store(source)
        return store.clips + [
            clip for listing in store.listings if listing.recordings for clip in store.clips_of(listing)
        ]
    listing = Listing(list_source(source, recordings=True), {}, [])
    return [StoredClip(clip.id, clip, listing, None) for clip in listing.source.clips]


def _with_fingerprints(clips: Sequence[StoredClip]) -> list[StoredClip]:
    """The clips with their files' present fingerprints, since the run will read the files as they are now."""
    paths = list(dict.fromkeys(clip.path for clip in clips))
    found = dict(zip(paths, fingerprint_all(paths), strict=True))
    for path, error in found.items():
        if not isinstance(error, str):
            log.warning(f"left out {path}: {error}.")
    if not (readable := [replace(c, fingerprint=text) for c in clips if isinstance(text := found[c.path], str)]):
        raise MsfError("none of the recordings could be read.")
    return readable


def _by_recording(clips: Sequence[StoredClip]) -> dict[str, list[StoredClip]]:
    recordings = defaultdict(list)
    for clip in clips:
        recordings[_name_of(clip)].append(clip)
    return recordings


def _name_of(clip: StoredClip) -> str:
    """The name of the timeline that the clip belongs to."""
    return str(clip.path) + clip.clip.segment.untimed.suffix


def _spans(clips: Sequence[StoredClip], numbers: Mapping[str, int]) -> list[Span]:
    return [
        (numbers[label], stored.clip.segment.start_s or 0, stored.clip.segment.end_s or np.inf)
        for stored in clips
        for label in stored.clip.labels
        if label in numbers
    ]


def _groups(clips: Sequence[StoredClip], summarise_media: _MediaSummaries) -> Positions:
    names = [clip.clip.named_group for clip in clips]
    known = joined_by(names, [clip.fingerprint for clip in clips])
    return find_recordings(summarise_media(clips), known, names)[0] if None in names and known.any() else known


def _slide(
    run: Run,
    clips: Sequence[StoredClip],
    truth: Mapping[str, Sequence[Span]],
    windows: Windows,
    compute: Compute,
    min_confidence: float,
) -> list[Timeline]:
    faults = Predictions()
    recordings = [(str(clip.path), ClipRequest(clip.path, clip.clip.segment, tuple(run.recipes))) for clip in clips]
    timelines = list(compute_timelines(run, recordings, windows, compute, min_confidence, faults))
    for fault in faults.failed:
        log.warning(f"left out {fault.path}: {fault.reason}.")
    for timeline in timelines:
        last_s = timeline.edges_s[-1]
        spans = truth[timeline.name]
        if late := sum(last_s + OVERHANG_S < (start_s if end_s == np.inf else end_s) for _, start_s, end_s in spans):
            log.warning(f"{timeline.name} ends at {last_s:.1f} s, before {count(late, 'labelled segment')}.")
    if not timelines:
        raise MsfError("none of the recordings could be read.")
    return timelines
