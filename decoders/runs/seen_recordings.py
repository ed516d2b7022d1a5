"""Telling re-encoded and rescaled copies of whole recordings. Originals are a fingerprint for every recording:
its original's if it is a copy, and else its own."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from msf.decoders.runs.seen import SUMMARIES_FILE, TrainingFootage
from msf.decoders.splits.copies import find_originals
from msf.decoders.splits.groups import joined_by
from msf.decoders.splits.similarity import Similarity, numbered
from msf.decoders.splits.summaries import NO_STEPS, Steps, Summaries, compared_stream, summarise_stored
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.store.store import StoredClip

MOMENTS, MOMENT_S = 20, 1.0  # read of each recording, spread over its length


def originals_among(recordings: Sequence[StoredRecording]) -> list[str]:
    """Copies of each other all get one of their fingerprints."""
    fingerprints = [recording.fingerprint for recording in recordings]
    distinct = list({recording.fingerprint: recording for recording in recordings}.values())
    rows, summaries = np.arange(len(distinct)), _summarise(distinct, compared_stream(distinct[0].store).recipe.name)
    originals = find_originals(Similarity(summaries), rows, rows, rows, by_means=False)
    # Each recording is listed twice: as itself, and as its original.
    groups = joined_by([*rows, *rows], [*rows, *np.where(originals >= 0, originals, rows)])[: len(rows)]
    firsts = np.unique(groups, return_index=True)[1][groups]
    return [distinct[firsts[row]].fingerprint for row in numbered(fingerprints)]


def remember_recordings(folder: Path, recordings: Sequence[StoredRecording], streams: Sequence[str]) -> None:
    """Keep in a run's folder what `trained_originals` needs."""
    distinct = list({recording.fingerprint: recording for recording in recordings}.values())
    stream = compared_stream(distinct[0].store, streams).recipe.name
    fingerprints, names = [recording.fingerprint for recording in distinct], [recording.group for recording in distinct]
    groups = joined_by(names, fingerprints).tolist()
    TrainingFootage(stream, _summarise(distinct, stream), fingerprints, names, groups).write(folder)


def trained_originals(folder: Path, recordings: Sequence[StoredRecording]) -> list[str]:
    """Originals are those that the run in `folder` was trained on."""
    fingerprints = [recording.fingerprint for recording in recordings]
    if not (folder / SUMMARIES_FILE).exists():
        return fingerprints
    footage = TrainingFootage.read(folder)
    originals = footage.originals_of(_summarise(recordings, footage.stream), fingerprints, by_means=False)
    return [
        original if original and fingerprint not in footage.fingerprints else fingerprint
        for original, fingerprint in zip(originals, fingerprints, strict=True)
    ]


def in_trained_scenes(folder: Path, recordings: Sequence[StoredRecording]) -> list[StoredRecording]:
    """The recordings that seem to show a scene that the run in `folder` was trained on."""
    if not recordings or not (folder / SUMMARIES_FILE).exists():
        return []
    footage = TrainingFootage.read(folder)
    is_alike = footage.shares_a_recording(_summarise(recordings, footage.stream), [each.clip for each in recordings])
    return list(compress(recordings, is_alike))


def _summarise(recordings: Sequence[StoredRecording], stream: str) -> Summaries:
    by_id, store = {recording.id: recording for recording in recordings}, recordings[0].store

    def steps_of(clip: StoredClip) -> Steps:
        recording = by_id[clip.id]
        starts_s = np.linspace(0, recording.duration_s, MOMENTS, endpoint=False).tolist()
        length_s = min(MOMENT_S, recording.duration_s / MOMENTS)
        moments = [recording.read(stream, start_s, start_s + length_s).values for start_s in starts_s]
        return np.concatenate([moment for moment in moments if len(moment)] or [NO_STEPS])

    return summarise_stored(store, store.index(stream), [recording.clip for recording in recordings], steps_of)
