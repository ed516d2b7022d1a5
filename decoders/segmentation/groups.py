"""Which excerpts must stay on one side of every split, and which a run has seen."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.seen_recordings import in_trained_scenes, originals_among, remember_recordings, trained_originals
from msf.decoders.scores.metrics import Positions
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.shared_footage import shared_among, shared_with_run, write_sketches
from msf.decoders.splits.groups import joined_by
from msf.pipeline.recordings.bouts import without
from msf.pipeline.system.errors import MsfError, preview
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.log import count, log

SHORTEST_UNSEEN_S = 0.05


def group_excerpts(excerpts: Sequence[Excerpt]) -> Positions:
    """Excerpts of one file, of files that share footage, and of files with one named group share a group."""
    recordings = [excerpt.recording for excerpt in excerpts]
    files = [recording.fingerprint for recording in recordings]
    links = [(file, other) for file, others in shared_among(recordings).items() for other, _ in others]
    links += zip(files, originals_among(recordings), strict=True)
    # A link is two further rows, one in each file.
    ends, numbers = [file for link in links for file in link], [at // 2 for at in range(2 * len(links))]
    names = [recording.group for recording in recordings]
    return joined_by([*files, *ends], [*names, *[None] * len(ends)], [*[None] * len(files), *numbers])[: len(files)]


def without_repeats(excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    """Each moment once, in the longest file that scores it, so that no tested block has a copy in training."""
    originals = originals_among([excerpt.recording for excerpt in excerpts])
    kept = {original: excerpt.recording.path for original, excerpt in zip(originals, excerpts, strict=True)}
    excerpts = [e for original, e in zip(originals, excerpts, strict=True) if e.recording.path == kept[original]]
    shared = shared_among([excerpt.recording for excerpt in excerpts])
    spans: dict[str, list[tuple[float, float]]] = {}
    parts: dict[int, list[Excerpt]] = {}
    for at, excerpt in sorted(enumerate(excerpts), key=lambda pair: -pair[1].recording.duration_s):
        parts[at] = _outside(excerpt, shared[excerpt.recording.fingerprint], spans)
        spans.setdefault(excerpt.recording.fingerprint, []).append((excerpt.truth.start_s, excerpt.truth.end_s))
    distinct = [part for at in sorted(parts) for part in parts[at]]
    _name_left_out(excerpts, distinct, "another file also has")
    return distinct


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
    if excerpts:  # a run from words alone has seen no labels
        remember_recordings(folder, [excerpt.recording for excerpt in excerpts], streams)
        write_sketches(folder, [excerpt.recording for excerpt in excerpts], streams)


def unseen_excerpts(folder: Path, excerpts: Sequence[Excerpt], *, is_own_store: bool) -> list[Excerpt]:
    """What is left of them without the footage that the run in `folder` was trained on. Fails if nothing is."""
    seen, unseen = read_json(folder / SEEN_FILE), []
    if not seen["keys"]:
        return list(excerpts)
    originals = trained_originals(folder, [excerpt.recording for excerpt in excerpts])
    shared = shared_with_run(folder, [excerpt.recording for excerpt in excerpts])
    files, names = set(seen["keys"]), set(seen["groups"])
    # In another store, a group that is only a number may be another one. Blocks make no claim about new groups.
    barred = {name for name in names if (is_own_store or not name.isdigit()) and not seen["spans"]}
    for excerpt, original in zip(excerpts, originals, strict=True):
        sources = [(original, 0.0), *shared[excerpt.recording.fingerprint]]
        if seen["spans"]:
            unseen += _outside(excerpt, sources, seen["spans"])
        elif files.isdisjoint(source for source, _ in sources) and excerpt.recording.group not in barred:
            unseen.append(excerpt)
    known = files | {file for file, sources in shared.items() if sources}
    if related := {e.recording.id for e in unseen if e.recording.group in names or e.recording.fingerprint in known}:
        log.warning(
            f"the score may flatter: the file or the group name of {count(len(related), 'recording')} also occurs "
            "in training."
        )
    unnamed = {e.recording.id: e.recording for e in unseen if not e.recording.group and e.recording.id not in related}
    if alike := [recording.id for recording in in_trained_scenes(folder, list(unnamed.values()))]:
        log.warning(
            f"the score may flatter: the scene of {preview(alike)} is like that of training footage. "
            "Give a `group` column, so that what shows a trained animal, person or session is left out."
        )
    if not unseen:
        raise MsfError("the run was trained on all this footage or its groups, so nothing is left to score.")
    _name_left_out(excerpts, unseen, "the run has seen, or whose group it has")
    return unseen


def _outside(
    excerpt: Excerpt, sources: Sequence[tuple[str, float]], spans: Mapping[str, Sequence[Sequence[float]]]
) -> list[Excerpt]:
    """Its parts that are in none of the `spans` of the files that it shares footage with, each at some offset."""
    taken = [(start - offset, end - offset) for file, offset in sources for start, end in spans.get(file, ())]
    if not taken:
        return [excerpt]
    left = without([(excerpt.truth.start_s, excerpt.truth.end_s)], sorted(taken))
    return [excerpt.within(start_s, end_s) for start_s, end_s in left if end_s - start_s > SHORTEST_UNSEEN_S]


def _name_left_out(excerpts: Sequence[Excerpt], kept: Sequence[Excerpt], reason: str) -> None:
    lost_s: defaultdict[str, float] = defaultdict(float)
    for sign, side in ((1, excerpts), (-1, kept)):
        for excerpt in side:
            lost_s[excerpt.recording.id] += sign * excerpt.truth.duration_s
    remaining = {excerpt.recording.id for excerpt in kept}
    if names := [f"part of {name}" if name in remaining else name for name, lost in lost_s.items() if lost > 1e-6]:
        total_s = sum(lost_s.values())
        length = f"{total_s:.1f} s" if total_s < 120 else f"{total_s / 60:,.1f} minutes"
        log.info(f"Left out {length} that {reason}: {preview(names)}.")
