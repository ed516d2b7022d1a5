"""`msf search`: the clips, or the stretches of recordings, that best match some words or an example."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msf.decoders.labelling.examples import Example
from msf.decoders.labelling.moments import MomentPool
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.tables import guard_table, row_of
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.media.segment import Segment, individual_columns
from msf.pipeline.recordings.stored import has_recordings
from msf.pipeline.store.store import Store, StoredClip
from msf.pipeline.system.arguments import command, split_names
from msf.pipeline.system.errors import UsageError, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.spreadsheets import write_table

MOST_HITS = 1_000_000

Found = tuple[StoredClip, Segment, float]


@command
def search(
    store: PathLike,
    text: str | None = None,
    output: PathLike | None = None,
    *,
    like: PathLike | None = None,
    number: int = 20,
    streams: str | Sequence[str] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """A row for each hit, the best first. `like` is a file, or FILE@START-END in seconds. `output` names a CSV."""
    check_range("-n", number, 1, MOST_HITS)
    if (text is None) == (like is None):
        raise UsageError('give either words, as in `msf search STORE "a person diving"`, or an example with --like.')
    opened, example = Store(store), None if like is None else Example.parse(like, Compute(device=device))
    if output is not None:
        guard_table([Path(output)], opened, [example.path] if example else [], overwrite=overwrite)
    if has_recordings(opened):
        found = _in_recordings(MomentPool(opened, split_names(streams)), example or text or "", number)
    else:
        found = _in_clips(ClipPool(opened, split_names(streams)), example or text or "", number)
    rows = [
        {"path": "", "start_s": None, "end_s": None} | row_of(clip, segment) | {"score": round(score, 4)}
        for clip, segment, score in found
    ]
    if output is not None:
        whose = individual_columns(segment for _, segment, _ in found)
        write_table(Path(output), ["path", "start_s", "end_s", "score", *whose], rows)
    return rows


def _in_clips(pool: ClipPool, wanted: str | Example, number: int) -> list[Found]:
    scores = pool.search(wanted) if isinstance(wanted, str) else pool.search_vector(wanted.vector_in(pool))
    best = np.argsort(-scores, kind="stable")[:number]
    return [(pool.clips[at], pool.clips[at].clip.segment, float(scores[at])) for at in best]


def _in_recordings(pool: MomentPool, wanted: str | Example, number: int) -> list[Found]:
    hits = pool.search(wanted, number) if isinstance(wanted, str) else pool.search_rows(wanted.rows_in(pool), number)
    return [
        (recording.clip, recording.segment.between(round(hit.start_s, 3), round(hit.end_s, 3)), hit.score)
        for hit in hits
        for recording in [pool.recordings[hit.recording]]
    ]
