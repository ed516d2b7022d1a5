"""Which excerpts must stay on one side of every split, and which a run has seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.scores.metrics import Positions
from msf.decoders.segmentation.excerpts import Excerpt
from msf.pipeline.recordings.bouts import without
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.log import log

SHORTEST_UNSEEN_S = 0.05


def group_excerpts(excerpts: Sequence[Excerpt]) -> Positions:
    """Excerpts of one file, of its copies, and of files with one named group share a group."""
    firsts: dict[tuple[str, str], int] = {}
    links = [
        (at, firsts.setdefault((kind, name), at))
        for at, excerpt in enumerate(excerpts)
        for kind, name in (("file", excerpt.recording.fingerprint), ("name", excerpt.recording.group))
        if name is not None
    ]
    graph = coo_array((np.ones(len(links)), np.array(links).T), shape=(len(excerpts),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def write_seen(folder: Path, excerpts: Sequence[Excerpt], margin_s: float | None) -> None:
    """Of recordings that were cut into blocks, only the blocks and their margins count as seen."""
    spans: dict[str, list[tuple[float, float]]] = {}
    for excerpt in excerpts if margin_s is not None else ():
        span = (excerpt.truth.start_s - (margin_s or 0), excerpt.truth.end_s + (margin_s or 0))
        spans.setdefault(excerpt.recording.fingerprint, []).append(span)
    seen = {
        "keys": sorted({excerpt.recording.fingerprint for excerpt in excerpts}),
        "groups": sorted({group for excerpt in excerpts if (group := excerpt.recording.group)}),
        "spans": spans,
    }
    write_json(folder / SEEN_FILE, seen, indent=None)


def unseen_excerpts(folder: Path, excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    """What is left of them without the footage that the run in `folder` was trained on. Fails if nothing is."""
    seen, unseen = read_json(folder / SEEN_FILE), []
    for excerpt in excerpts:
        recording, truth = excerpt.recording, excerpt.truth
        if trained := seen["spans"].get(recording.fingerprint):
            left = without([(truth.start_s, truth.end_s)], map(tuple, trained))
            unseen += [excerpt.within(start_s, end_s) for start_s, end_s in left if end_s - start_s > SHORTEST_UNSEEN_S]
        elif recording.fingerprint not in seen["keys"] and (seen["spans"] or recording.group not in seen["groups"]):
            unseen.append(excerpt)
    if not unseen:
        raise MsfError("the run was trained on all this footage or its groups, so nothing is left to score.")
    if left_out_s := sum(e.truth.duration_s for e in excerpts) - sum(e.truth.duration_s for e in unseen):
        log.info(f"Left out {left_out_s / 60:,.1f} minutes that the run has seen, or whose group it has.")
    return unseen
