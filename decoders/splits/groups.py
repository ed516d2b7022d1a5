"""Which clips must stay on one side of every split, and which test clips of a given split do not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.data.examples import Examples
from msf.decoders.scores.metrics import Positions
from msf.decoders.splits.clustering import find_recordings
from msf.decoders.splits.summaries import summaries_by_class
from msf.pipeline.system.log import count


@dataclass(frozen=True)
class Grouping:
    groups: Positions
    known: Positions  # the groups that follow from names and files alone
    is_inferred: bool
    no_score_reason: str = ""  # why no held-out score on these groups can be trusted; empty if one can

    def describe(self) -> str:
        return count(int(self.groups.max()) + 1, "group") + (" found from the features" if self.is_inferred else "")


def find_groups(examples: Examples) -> Grouping:
    """Clips share a group by name. Without one, those of one file do, and those whose features show one recording."""
    # A file that is cut into segments is a recording already. Links between such files would chain all their classes.
    files = [clip.fingerprint if clip.clip.segment.suffix else None for clip in examples.clips]
    segments = Counter(files)
    names = [
        clip.clip.named_group or (file if segments[file] > 1 else None)
        for clip, file in zip(examples.clips, files, strict=True)
    ]
    firsts: dict[tuple[str, str | None], int] = {}
    links = []
    for position, (clip, name) in enumerate(zip(examples.clips, names, strict=True)):
        ties = (("copy", clip.key), ("file", clip.fingerprint) if name is None else ("name", name))
        links += [(position, first) for tie in ties if (first := firsts.setdefault(tie, position)) != position]
    known = _components(len(names), links)
    if None not in names:
        return Grouping(known, known, is_inferred=False)
    for positions, features, others in summaries_by_class(examples):
        for rows in find_recordings(features, others):
            members = positions[rows].tolist()
            anchor = next((position for position in members if names[position] is not None), members[0])
            links += [(position, anchor) for position in members if names[position] is None and position != anchor]
    return Grouping(_components(len(names), links), known, is_inferred=True)


def _components(size: int, links: Sequence[tuple[int, int]]) -> Positions:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
