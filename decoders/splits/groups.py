"""Which clips must stay on one side of every split. docs/groups.md describes the steps."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.data.examples import Examples, Labels
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.clustering import BLOCK, merge_groups
from msf.decoders.splits.hints import best_hint
from msf.decoders.splits.similarity import Similarity, numbered, rows_by_value
from msf.decoders.splits.summaries import Summaries, compared_stream, summarise_stored
from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import count

SAME_RECORDING = -1.0  # the mean log-odds at which groups merge: parting a recording does more harm than joining two
# The least share of all clips, and of files for each class that it shows, from which a scene...
SHARED_PLACE = (0.2, 2)  # is split if it holds several sessions
FIXED_CAMERA = ((2 / 3, 2), (0.4, 10))  # is split in any case, since it is too large to hold out
SHOWN_SHARE = 0.2  # a scene shows a class if it has this share of the class's clips
DOUBT = 1.5  # log-odds
UNTESTABLE_SHARE = 1 / 3  # of the clips; from there on, a score would be about another problem


@dataclass(frozen=True)
class Grouping:
    groups: Positions
    known: Positions  # the groups that follow from names and files alone
    is_inferred: bool
    no_score_reason: str = ""  # why no held-out score on these groups can be trusted; empty if one can
    hint: str = ""  # what helped to find them, such as "file names"
    has_fixed_camera: bool = False

    def describe(self) -> str:
        found = " found from the footage" + (f" and its {self.hint}" if self.hint else "")
        camera = " (a fixed camera, whose events count as independent)" * self.has_fixed_camera
        return count(int(self.groups.max()) + 1, "group") + (found + camera if self.is_inferred else "")


def find_groups(examples: Examples) -> Grouping:
    """Clips share a group by name. Without one, those of one file do, and those that show one recording."""
    names = [clip.clip.named_group for clip in examples.clips]
    files = [None if name else clip.fingerprint for clip, name in zip(examples.clips, names, strict=True)]
    known = joined_by(names, files, [clip.key for clip in examples.clips])
    if None not in names:
        return Grouping(known, known, is_inferred=False)
    summaries = summarise_stored(examples.store, compared_stream(examples.store), examples.clips)
    groups, hint, has_fixed_camera = find_recordings(summaries, known, names)
    reason = _why_no_score(examples.labels, groups, known)
    if not reason and len(groups) <= BLOCK and not summaries.has_background.any() and summaries.kinds[0] == "video":
        # Features alone often part a recording. A score stands only if it survives a more eager search.
        merged = find_recordings(summaries, groups, names, margin=-DOUBT)[0]
        reason = _why_no_score(examples.labels, merged, known)
        reason += " If the store is from an earlier msf, extracting again gives more to judge by." * bool(reason)
    return Grouping(groups, known, True, reason, hint, has_fixed_camera)


def find_recordings(
    summaries: Summaries, known: Positions, names: Sequence[str | None], *, margin: float = 0
) -> tuple[Positions, str, bool]:
    """Merge `known` groups, but never two that have different `names`. A `margin` asks for that much higher log-odds.

    Returns the groups, the source of the hint that was followed, and whether a fixed camera's view was split.
    """
    similarity, everything = Similarity(summaries), np.arange(len(summaries))
    name_numbers = np.where([name is None for name in names], -1, numbered(names))
    hinted, source = _follow_hint(similarity, known, name_numbers)
    groups = merge_groups(similarity, everything, hinted, name_numbers, similarity.log_odds, SAME_RECORDING + margin)
    waiting, has_fixed_camera = rows_by_value(groups), False
    while waiting:
        scene = waiting.pop()
        if not _repeats_classes(scene, hinted, similarity.classes, *SHARED_PLACE):
            continue
        # Take out what all its clips share, and look again.
        within = Similarity(summaries, scene)
        parts = merge_groups(within, scene, hinted[scene], name_numbers[scene], within.residual_log_odds, margin)
        is_camera = any(_repeats_classes(scene, hinted, similarity.classes, *least) for least in FIXED_CAMERA)
        if parts.max() and (is_camera or _are_sessions(parts, similarity.classes[scene])):
            groups[scene] = groups.max() + 1 + parts
            has_fixed_camera |= is_camera
            waiting += [scene[part] for part in rows_by_value(parts)]
    return numbered(groups.tolist()), source, has_fixed_camera


def joined_by(*columns: Iterable[Hashable | None]) -> Positions:
    """Groups of the rows that share a value in any column, directly or through other rows. None is no value."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts: dict[tuple[int, Hashable], int] = {}
    rows = list(zip(*columns, strict=True))
    links = [
        (row, firsts.setdefault((column, value), row))
        for row, values in enumerate(rows)
        for column, value in enumerate(values)
        if value is not None
    ]
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(len(rows), len(rows)))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _follow_hint(similarity: Similarity, known: Positions, names: Positions) -> tuple[Positions, str]:
    firsts = np.unique(known, return_index=True)[1]
    unnamed = firsts[~np.isin(known[firsts], known[names >= 0])]
    if not len(unnamed) or (hint := best_hint(similarity, unnamed)) is None:
        return known, ""
    merged = np.arange(known.max() + 1)
    for group in hint.groups:
        merged[known[group]] = known[group[0]]
    return merged[known], hint.source


def _repeats_classes(scene: Positions, files: Positions, classes: Positions, share: float, repeats: int) -> bool:
    """Whether a scene has this share of all clips, and shows most classes that often, so that it tells no label."""
    if len(scene) < share * len(classes):
        return False
    totals = np.bincount(classes)
    shown = np.bincount(classes[scene], minlength=len(totals)) >= SHOWN_SHARE * totals
    events = len(set(zip(files[scene].tolist(), classes[scene].tolist(), strict=True)))
    return bool(2 * shown.sum() > len(totals) and events >= repeats * shown.sum())


def _are_sessions(parts: Positions, classes: Positions) -> bool:
    """Whether most clips lie in parts that have most of the classes, as when people take turns in one place."""
    total = len(set(classes.tolist()))
    return 2 * sum(len(rows) for rows in rows_by_value(parts) if 2 * len(set(classes[rows].tolist())) > total) > len(
        parts
    )


def _why_no_score(labels: Labels, groups: Positions, known: Positions) -> str:
    """A class that is one recording cannot be both trained on and tested. With many such, the rest is no test."""
    positions: list[list[int]] = [[] for _ in labels.classes]
    for position, indices in enumerate(labels.indices):
        for number in indices:
            positions[number].append(position)
    single = [number for number, rows in enumerate(positions) if len(set(groups[rows].tolist())) == 1]
    merged = [number for number in single if len(set(known[positions[number]].tolist())) > 1]
    share = sum(len(positions[number]) for number in single) / max(1, sum(map(len, positions)))
    if not merged or (share < UNTESTABLE_SHARE and len(positions) - len(single) > 1):
        return ""
    classes = preview([f'"{labels.classes[number]}"' for number in single])
    return (
        f"the clips of {classes} look like one recording{' each' * (len(single) > 1)}, so a test would only measure "
        "memory. Add recordings, or give a `group` column if these clips are independent."
    )
