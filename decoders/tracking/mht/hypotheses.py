"""Multiple hypothesis tracking (Kim, Li, Ciptadi and Rehg, 2015). A tree holds the possible tracks of one object.

A track's score is a log-likelihood ratio: the gain of its first detection, plus that of each later link.

    trust(d)   = detection_gain + confidence_weight * log confidence(d)
    birth(d)   = trust(d) - birth_cost + log stride
    link(l, d) = trust(d) - gap_cost(l) + sum over cues of score(l, d)

A miss adds nothing, since a gap is paid for when it ends. The global hypothesis is the set of leaves with the greatest
total score in which no tree and no detection comes twice. N-scan pruning fixes all but its last N frames, so only the
leaves are kept, as rows of arrays, each with its last N detections and their gains.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from msf.decoders.tracking.frames import Cue, FrameDetections, States
from msf.decoders.tracking.mht.independent_set import heaviest_set
from msf.decoders.tracking.motion.kalman import Kalman
from msf.decoders.tracking.settings import TrackerSettings
from msf.pipeline.media.boxes import Floats, Integers

MISS = -1
SCAN_FRAMES = (5, 30)  # the least and the most
DECISIONS_A_SCAN = 4  # one global hypothesis decides several frames, which saves time
MAX_BRANCHES = 4000  # a frame, over all trees
USUAL_GAP_S = 0.2
MAX_RIVALS = 5  # running tracks with one detection in their gates; with more, it is in a pile


@dataclass(frozen=True)
class Leaves:
    tree: Integers  # the row of the detection at its root
    last_frame: Integers  # the frame of its last detection
    path: Integers  # (leaves, open frames): rows of detections
    gains: Floats  # (leaves, open frames)
    regrets: Floats  # (leaves, open frames): how much more each of its detections gained elsewhere
    states: list[States]  # for each cue

    def __getitem__(self, chosen: Integers) -> Leaves:
        return Leaves(
            self.tree[chosen],
            self.last_frame[chosen],
            self.path[chosen],
            self.gains[chosen],
            self.regrets[chosen],
            [state[chosen] for state in self.states],
        )


class Tracker:
    """The Kalman filter always gates. It also scores, if it is among the `cues`."""

    def __init__(self, kalman: Kalman, cues: Sequence[Cue], fps: float, stride: int, settings: TrackerSettings) -> None:
        """The detector looked at every `stride`th frame, so a track that is absent between two looks is not missed."""
        self.kalman, self.cues, self.fps, self.stride, self.settings = kalman, cues, fps, stride, settings
        self.models: list[Cue] = [kalman, *(cue for cue in cues if cue is not kalman)]
        self.scan = int(np.clip(round(settings.scan_s * fps / stride), *SCAN_FRAMES))

    def run(self, frames: Iterable[FrameDetections], classes: Integers) -> Integers:
        """For each detection, of which `classes` has one, its track's first detection, or -1."""
        tracks, group = np.full(len(classes), MISS), -(-self.scan // DECISIONS_A_SCAN)
        leaves = None
        for frame in frames:
            if leaves and self._is_lost(frame.number - leaves.last_frame - 1).all():
                self._decide(leaves, leaves.path.shape[1], tracks)
                leaves = None
            leaves = self._grow(leaves or self._no_leaves(frame), frame, classes)
            if leaves.path.shape[1] >= self.scan + group:
                leaves = self._decide(leaves, group, tracks)
                is_open = (leaves.path != MISS).any(1)
                leaves = leaves[np.flatnonzero(is_open | ~self._is_lost(frame.number - leaves.last_frame))]
        if leaves:
            self._decide(leaves, leaves.path.shape[1], tracks)
        return tracks

    def _is_lost(self, missed: Integers) -> NDArray[np.bool_]:
        return np.asarray(missed > self.settings.memory_s * self.fps)

    def _no_leaves(self, frame: FrameDetections) -> Leaves:
        none = np.empty(0, np.int64)
        return Leaves(
            none,
            none,
            none.reshape(0, 0),
            np.empty((0, 0)),
            np.empty((0, 0)),
            [cue.start(frame, none) for cue in self.models],
        )

    def _grow(self, leaves: Leaves, frame: FrameDetections, classes: Integers) -> Leaves:
        """Every leaf gets a child for a miss, the best get children for detections, and detections root new trees."""
        settings = self.settings
        states = [cue.advance(state, frame) for cue, state in zip(self.models, leaves.states, strict=True)]
        missed = frame.number - leaves.last_frame - 1
        in_gate = (self.kalman.distances(states[0]) < settings.gate) & ~self._is_lost(missed)[:, None]
        in_gate &= classes[leaves.tree, None] == classes[frame.first : frame.first + len(frame.xywh)]
        is_leader = _ranks(leaves.tree, -leaves.gains.sum(1)) == 0  # its tree's best leaf
        in_pile = in_gate[is_leader & (missed < 1.5 * self.stride - 1)].sum(0) > MAX_RIVALS
        in_gate[np.ix_(~is_leader, in_pile)] = False
        parents, found = np.nonzero(in_gate)  # the possible links: a leaf, and a detection

        trust = settings.detection_gain + settings.confidence_weight * np.log(frame.confidence.clip(1e-3, 1))
        births = trust - settings.birth_cost + np.log(self.stride)  # (detections,)
        gains = trust[found] - self._gap_costs(missed)[parents]  # (links,)
        for cue, state in zip(self.models, states, strict=True):
            if cue in self.cues and len(found):
                gains += cue.scores(state, parents, found)

        if in_pile.any():  # Looking ahead would cost much there and settle nothing, so those links are chosen now.
            kept = np.union1d(
                np.flatnonzero(~in_pile[found]), _assigned(parents, found, (gains - births[found]) * is_leader[parents])
            )
            parents, found, gains = parents[kept], found[kept], gains[kept]

        best = births.copy()  # each detection's greatest gain, from a birth or a link
        np.maximum.at(best, found, gains)
        kept = np.flatnonzero((gains > births[found]) & (gains > best[found] - settings.margin))
        kept = kept[self._best_branches(leaves, parents[kept], found[kept], gains[kept], best)]
        parents, found, gains = parents[kept], found[kept], gains[kept]
        roots = np.flatnonzero((frame.confidence >= settings.start_score) & (births > best - settings.margin))

        def grown(old: NDArray[Any], nothing: float, *added: NDArray[Any]) -> NDArray[Any]:
            before = np.concatenate([old, old[parents], np.full((len(roots), old.shape[1]), nothing)])
            return np.column_stack([before, np.concatenate([np.full(len(old), nothing), *added])])

        return Leaves(
            np.concatenate([leaves.tree, leaves.tree[parents], frame.first + roots]),
            np.append(leaves.last_frame, np.full(len(parents) + len(roots), frame.number)),
            grown(leaves.path, MISS, frame.first + found, frame.first + roots),
            grown(leaves.gains, 0, gains, births[roots]),
            grown(leaves.regrets, 0, best[found] - gains, best[roots] - births[roots]),
            [
                np.concatenate([state, cue.extend(state, parents, found), cue.start(frame, roots)])
                for cue, state in zip(self.models, states, strict=True)
            ],
        )

    def _gap_costs(self, missed: Integers) -> Floats:
        """miss_cost + gap_cost * log(1 + gap / 0.2 s), and 0 without a gap."""
        missed = (np.rint((missed + 1) / self.stride) - 1).clip(min=0) * self.stride  # only frames that were looked at
        length = np.log1p(missed / self.fps / USUAL_GAP_S)
        return np.asarray(self.settings.miss_cost * (missed > 0) + self.settings.gap_cost * length)

    def _best_branches(
        self, leaves: Leaves, parents: Integers, found: Integers, gains: Floats, best: Floats
    ) -> Integers:
        """Bounds the work. Of a tree's leaves that link to one detection, keep the highest score and the least regret.

        By score alone, a hidden person's tree would fill up with branches that take a neighbour's boxes.
        """
        trees = leaves.tree[parents]
        links, regrets = trees * len(best) + found, leaves.regrets.sum(1)[parents] + best[found] - gains
        highest = _ranks(links, -leaves.gains.sum(1)[parents] - gains) == 0
        kept = np.flatnonzero(highest | (_ranks(links, regrets) == 0))
        ranks = _ranks(trees[kept], regrets[kept])
        return kept[np.argsort(ranks, kind="stable")[: min((ranks < self.settings.branches).sum(), MAX_BRANCHES)]]

    def _decide(self, leaves: Leaves, frames: int, tracks: Integers) -> Leaves:
        """N-scan pruning: fix the oldest frames as the best global hypothesis has them, and drop what disagrees."""
        trees, tree_of = np.unique(leaves.tree, return_inverse=True)
        claims = np.column_stack([len(tracks) + tree_of, leaves.path])
        chosen = heaviest_set(leaves.gains.sum(1), claims)
        decided = np.full((len(trees), frames), MISS)
        decided[tree_of[chosen]] = leaves.path[chosen, :frames]
        tracks[decided[decided != MISS]] = trees[np.nonzero(decided != MISS)[0]]
        left = leaves[np.flatnonzero((leaves.path[:, :frames] == decided[tree_of]).all(1))]
        return Leaves(
            left.tree,
            left.last_frame,
            left.path[:, frames:],
            left.gains[:, frames:],
            left.regrets[:, frames:],
            left.states,
        )


def _assigned(parents: Integers, found: Integers, worth: Floats) -> Integers:
    """The links with the greatest total worth in which no leaf and no detection comes twice."""
    links = np.flatnonzero(worth > 0)
    rows, columns = (np.unique(side[links], return_inverse=True)[1] for side in (parents, found))
    table = np.full((rows.max(initial=0) + 1, columns.max(initial=0) + 1), MISS)
    table[rows, columns] = links
    chosen = table[linear_sum_assignment(np.append(worth, 0)[table], maximize=True)]
    return np.asarray(chosen[chosen != MISS])


def _ranks(groups: Integers, costs: Floats) -> Integers:
    """Each item's place within its group, from 0 for the cheapest."""
    order = np.lexsort((costs, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
