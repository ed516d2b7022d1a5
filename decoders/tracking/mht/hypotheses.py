"""Multiple hypothesis tracking. Only the leaves of the track trees are kept, as rows of arrays.

A leaf holds its last N detections and what each added to its score. All that is older is decided, and is common to its
tree. A miss adds nothing: a gap is paid for when it ends. So a tree that the global hypothesis leaves out just misses.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.decoders.tracking.frames import Cue, Frame, States
from msf.decoders.tracking.mht.independent_set import heaviest_set
from msf.decoders.tracking.motion.kalman import Kalman
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Floats, Integers

MISS = -1
SCAN_FRAMES = (5, 30)  # the least and the most
DECISIONS_A_SCAN = 4  # the frames are decided in groups, since each global hypothesis serves several as well as one
MAX_BRANCHES = 4000  # a frame, over all trees
USUAL_GAP_S = 0.2


@dataclass(frozen=True)
class Leaves:
    tree: Integers  # the row of the detection at its root
    seen: Integers  # the frame of its last detection
    path: Integers  # (leaves, open frames): rows of detections
    gains: Floats  # (leaves, open frames)
    regrets: Floats  # by how much each of its detections was worth more to another leaf
    states: list[States]  # for each cue

    def __getitem__(self, chosen: Integers) -> "Leaves":
        return Leaves(
            self.tree[chosen],
            self.seen[chosen],
            self.path[chosen],
            self.gains[chosen],
            self.regrets[chosen],
            [own[chosen] for own in self.states],
        )


class Tracker:
    """The Kalman filter always gates. It also scores, if it is among the `cues`."""

    def __init__(self, kalman: Kalman, cues: Sequence[Cue], fps: float, settings: TrackerSettings) -> None:
        self.kalman, self.cues, self.fps, self.settings = kalman, cues, fps, settings
        self.models: list[Cue] = [kalman, *(cue for cue in cues if cue is not kalman)]
        self.scan = int(np.clip(round(settings.scan_s * fps), *SCAN_FRAMES))

    def run(self, frames: Iterable[Frame], detections: int) -> Integers:
        """For each detection, its track's first detection, or -1."""
        tracks = np.full(detections, MISS)
        leaves = None
        for frame in frames:
            if not len(frame.xywh) and not (leaves and len(leaves.tree)):
                continue
            leaves = self._grow(leaves or self._no_leaves(frame), frame)
            if leaves.path.shape[1] >= self.scan + (group := -(-self.scan // DECISIONS_A_SCAN)):
                leaves = self._decide(leaves, group, tracks)
                is_open = (leaves.path != MISS).any(1)
                is_lost = frame.number - leaves.seen > self.settings.memory_s * self.fps
                leaves = leaves[np.flatnonzero(is_open | ~is_lost)]
        if leaves:
            self._decide(leaves, leaves.path.shape[1], tracks)
        return tracks

    def _no_leaves(self, frame: Frame) -> Leaves:
        none = np.empty(0, np.int64)
        return Leaves(
            none,
            none,
            none.reshape(0, 0),
            np.empty((0, 0)),
            np.empty((0, 0)),
            [cue.start(frame, none) for cue in self.models],
        )

    def _grow(self, leaves: Leaves, frame: Frame) -> Leaves:
        """Every leaf gets a child for a miss, the best get children for detections, and detections root new trees."""
        settings = self.settings
        states = [cue.advance(own, frame) for cue, own in zip(self.models, leaves.states, strict=True)]
        missed = frame.number - leaves.seen - 1
        is_near = self.kalman.distances(states[0]) < settings.gate
        parents, found = np.nonzero(is_near & (missed[:, None] <= settings.memory_s * self.fps))
        gap_costs = settings.miss_cost * (missed > 0) + settings.gap_cost * np.log1p(missed / self.fps / USUAL_GAP_S)
        trust = settings.detection_gain + settings.confidence_weight * np.log(frame.confidence.clip(1e-3, 1))
        gains, births = trust[found] - gap_costs[parents], trust - settings.birth_cost
        for cue, own in zip(self.models, states, strict=True):
            if cue in self.cues and len(found):
                gains += cue.scores(own, parents, found)
        prices = births.copy()  # the most that anyone bids for each detection
        np.maximum.at(prices, found, gains)
        kept = np.flatnonzero((gains > births[found]) & (gains > prices[found] - settings.margin))
        kept = kept[self._best_branches(leaves, parents[kept], found[kept], gains[kept], prices)]
        parents, found, gains = parents[kept], found[kept], gains[kept]
        roots = np.flatnonzero((frame.confidence >= settings.start_score) & (births > prices - settings.margin))

        def grown(old: NDArray[Any], nothing: float, *added: NDArray[Any]) -> NDArray[Any]:
            before = np.concatenate([old, old[parents], np.full((len(roots), old.shape[1]), nothing)])
            return np.column_stack([before, np.concatenate([np.full(len(old), nothing), *added])])

        return Leaves(
            np.concatenate([leaves.tree, leaves.tree[parents], frame.first + roots]),
            np.append(leaves.seen, np.full(len(parents) + len(roots), frame.number)),
            grown(leaves.path, MISS, frame.first + found, frame.first + roots),
            grown(leaves.gains, 0, gains, births[roots]),
            grown(leaves.regrets, 0, prices[found] - gains, prices[roots] - births[roots]),
            [
                np.concatenate([own, cue.extend(own, parents, found), cue.start(frame, roots)])
                for cue, own in zip(self.models, states, strict=True)
            ],
        )

    def _best_branches(
        self, leaves: Leaves, parents: Integers, found: Integers, gains: Floats, prices: Floats
    ) -> Integers:
        """What bounds the work. Of a tree's ways to a detection two stay: the richest, and the least outbid.

        Score alone would not do: a hidden person's tree would fill up with branches that steal a neighbour's boxes.
        """
        trees = leaves.tree[parents]
        ways, regrets = trees * len(prices) + found, leaves.regrets.sum(1)[parents] + prices[found] - gains
        richest = _ranks(ways, -leaves.gains.sum(1)[parents] - gains) == 0
        kept = np.flatnonzero(richest | (_ranks(ways, regrets) == 0))
        ranks = _ranks(trees[kept], regrets[kept])
        return kept[np.argsort(ranks, kind="stable")[: min((ranks < self.settings.branches).sum(), MAX_BRANCHES)]]

    def _decide(self, leaves: Leaves, frames: int, tracks: Integers) -> Leaves:
        """N-scan pruning: fix the oldest frames as the best global hypothesis has them, and drop what disagrees."""
        trees, own = np.unique(leaves.tree, return_inverse=True)
        claims = np.column_stack([len(tracks) + own, leaves.path])
        chosen = heaviest_set(leaves.gains.sum(1), claims)
        decided = np.full((len(trees), frames), MISS)
        decided[own[chosen]] = leaves.path[chosen, :frames]
        tracks[decided[decided != MISS]] = trees[np.nonzero(decided != MISS)[0]]
        left = leaves[np.flatnonzero((leaves.path[:, :frames] == decided[own]).all(1))]
        return Leaves(
            left.tree, left.seen, left.path[:, frames:], left.gains[:, frames:], left.regrets[:, frames:], left.states
        )


def _ranks(groups: Integers, costs: Floats) -> Integers:
    """Each item's place within its group, from 0 for the cheapest."""
    order = np.lexsort((costs, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
