"""Groups that file names, creation times or formats suggest. A hint is followed only if the footage bears it out.

`Jump_11_4` may be the fourth clip of scene 11, and `IMG_0412` says nothing. So every way of reading the names is
tried, and the one is kept whose groups look most alike once their classes' means are taken out.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.splits.similarity import Similarity, numbered, rows_by_value
from msf.decoders.splits.summaries import Summaries
from msf.pipeline.system.kinds import without_suffix

WORD = re.compile(r"\d+|[^\W\d_]+")
MOST_WORDS, MOST_LAST_WORDS = 8, 3
PAUSES_S = (0, 60, 1800)  # a longer pause between two files ends a session
LEAST_AGREEMENT = 0.12  # the mean residual cosine of a clip with the others of its group
LEAST_DEVIATIONS = 4  # above chance
SIZE_POWER = 0.2  # a recording's parts agree as well as the whole, so larger groups get a small advantage
CHECKED_CLIPS, CHECKED_A_GROUP = 2000, 50
# A larger group tells of a device, not of a recording.
LARGEST_SHARE = {"file names": 2 / 3, "creation times": 2 / 3, "formats": 1 / 3}


@dataclass(frozen=True)
class Hint:
    source: str
    groups: list[Positions]  # of two clips or more


def best_hint(similarity: Similarity, rows: Positions) -> Hint | None:
    """`rows` are clips of different files."""
    best, best_merit, tried = None, 0.0, set()
    sample = unit(similarity.residuals(rows[:: 1 + len(rows) // 500]))
    deviation = float((sample @ sample.T)[np.triu_indices(len(sample), 1)].std()) if len(sample) > 2 else 1.0
    for source, values in _readings(similarity.summaries, rows):
        numbers = numbered(values)
        if (reading := numbers.tobytes()) in tried:
            continue
        tried.add(reading)
        sizes = np.bincount(numbers)[numbers]
        shared = np.flatnonzero((sizes > 1) & (sizes <= LARGEST_SHARE[source] * len(rows)))
        if len(shared) <= LEAST_AGREEMENT * len(rows):
            continue
        groups = [rows[shared[part]] for part in rows_by_value(numbers[shared])]
        checked = _some_of(groups)
        agreements, counts = _agreements(similarity, checked), np.array([len(group) for group in checked])
        pairs = counts * (counts - 1) / 2
        agreement = float(np.average(agreements, weights=counts)) * len(shared) / len(rows)
        is_significant = agreements @ pairs > LEAST_DEVIATIONS * deviation * np.sqrt(pairs.sum())
        merit = agreement * float(np.mean(sizes[shared] - 1)) ** SIZE_POWER
        if agreement > LEAST_AGREEMENT and is_significant and merit > best_merit:
            best, best_merit = Hint(source, groups), merit
    return best and Hint(best.source, [group for group in best.groups if _is_plausible(similarity, group)])


def _readings(summaries: Summaries, rows: Positions) -> Iterator[tuple[str, Sequence[Hashable]]]:
    """Each gives a value for every clip. A clip's row stands in where it has none, since that is shared with none."""
    places = [file.rpartition("/") for file in summaries.files[rows]]
    folders = [folder for folder, _, _ in places]
    names = [tuple(WORD.findall(without_suffix(name).lower())) for _, _, name in places]
    longest = min(MOST_WORDS, max(map(len, names)))
    cuts = [slice(stop) for stop in (*range(1, longest + 1), *range(-1, -1 - MOST_LAST_WORDS, -1))]
    yield "file names", folders
    for cut in cuts:
        starts = [name[cut] or at for at, name in enumerate(names)]
        yield "file names", starts
        yield "file names", list(zip(folders, starts, strict=True))
    for word in range(1, longest):
        yield "file names", [name[word : word + 1] or at for at, name in enumerate(names)]
    yield "formats", [format_ or at for at, format_ in enumerate(summaries.formats[rows])]
    order = np.argsort(summaries.created_at[rows])
    for pause_s in PAUSES_S:
        sessions = np.empty(len(rows), np.int64)
        sessions[order] = np.cumsum(~(np.diff(summaries.created_at[rows][order], prepend=np.nan) <= pause_s))
        yield "creation times", sessions.tolist()


def _some_of(groups: list[Positions]) -> list[Positions]:
    chosen = [_thinned(groups[at]) for at in np.random.default_rng(0).permutation(len(groups))[:CHECKED_CLIPS]]
    return chosen[: 1 + np.searchsorted(np.cumsum([len(group) for group in chosen]), CHECKED_CLIPS)]


def _thinned(group: Positions) -> Positions:
    return group[:: -(-len(group) // CHECKED_A_GROUP)]


def _agreements(similarity: Similarity, groups: list[Positions]) -> Floats:
    """The mean residual cosine of each group's pairs."""
    counts = np.array([len(group) for group in groups])
    directions, starts = unit(similarity.residuals(np.concatenate(groups))), np.cumsum(counts) - counts
    with_themselves = np.add.reduceat(np.square(directions).sum(1), starts)
    return np.asarray((np.square(np.add.reduceat(directions, starts)).sum(1) - with_themselves) / (counts**2 - counts))


def _is_plausible(similarity: Similarity, group: Positions) -> bool:
    """A class's only recording has no residual to agree on, so only groups of several classes can be refuted."""
    is_one_class = len(set(similarity.classes[group].tolist())) == 1
    return is_one_class or _agreements(similarity, [_thinned(group)])[0] > LEAST_AGREEMENT / 2
