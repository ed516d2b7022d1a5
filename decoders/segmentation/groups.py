"""Which excerpts must stay on one side of every split, and which a run has seen."""

from collections.abc import Sequence
from pathlib import Path

from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.seen_recordings import originals_among, remember_recordings, trained_originals
from msf.decoders.scores.metrics import Positions
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.splits.groups import joined_by
from msf.pipeline.recordings.bouts import without
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.log import count, log

SHORTEST_UNSEEN_S = 0.05


def group_excerpts(excerpts: Sequence[Excerpt]) -> Positions:
    """Excerpts of one file, of its copies, and of files with one named group share a group."""
    recordings = [excerpt.recording for excerpt in excerpts]
    return joined_by([recording.group for recording in recordings], originals_among(recordings))


def write_seen(folder: Path, excerpts: Sequence[Excerpt], margin_s: float | None, streams: Sequence[str]) -> None:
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
    remember_recordings(folder, [excerpt.recording for excerpt in excerpts], streams)


def unseen_excerpts(folder: Path, excerpts: Sequence[Excerpt], *, is_own_store: bool) -> list[Excerpt]:
    """What is left of them without the footage that the run in `folder` was trained on. Fails if nothing is."""
    seen, unseen = read_json(folder / SEEN_FILE), []
    originals = trained_originals(folder, [excerpt.recording for excerpt in excerpts])
    files, names = set(seen["keys"]), set(seen["groups"])
    # In another store, a group that is only a number may be another one. Blocks make no claim about new groups.
    barred = {name for name in names if (is_own_store or not name.isdigit()) and not seen["spans"]}
    for excerpt, original in zip(excerpts, originals, strict=True):
        if trained := seen["spans"].get(original):
            left = without([(excerpt.truth.start_s, excerpt.truth.end_s)], map(tuple, trained))
            unseen += [excerpt.within(start_s, end_s) for start_s, end_s in left if end_s - start_s > SHORTEST_UNSEEN_S]
        elif original not in files and excerpt.recording.group not in barred:
            unseen.append(excerpt)
    if related := {e.recording.id for e in unseen if e.recording.group in names or e.recording.fingerprint in files}:
        log.warning(
            f"the score may flatter: the file or the group name of {count(len(related), 'recording')} also occurs "
            "in training."
        )
    if not unseen:
        raise MsfError("the run was trained on all this footage or its groups, so nothing is left to score.")
    if left_out_s := sum(e.truth.duration_s for e in excerpts) - sum(e.truth.duration_s for e in unseen):
        log.info(f"Left out {left_out_s / 60:,.1f} minutes that the run has seen, or whose group it has.")
    return unseen
