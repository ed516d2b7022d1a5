"""The random share of the groups that is set aside for a fair score, and the order in which it is asked for.

A label's `split` says what it may be used for. Labels that a model or a person chose are harder or easier than the
rest, so they are `train`, or `unused` if their group is set aside: a scene is never on both sides.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from msf.decoders.data.examples import ranks_within
from msf.decoders.scores.intervals import Interval
from msf.decoders.scores.metrics import Positions
from msf.pipeline.system.hashing import digest_bytes
from msf.pipeline.system.log import count

TRAIN, TEST, UNUSED = "train", "test", "unused"
TEST_SHARE = 0.15  # of the clips are set aside, and this share of the requests for a label goes to them
MOST_TESTS = 1000
LARGEST_RESERVED_GROUP = 1 / 3  # of the clips
HEAVIEST_GROUP = 4  # a group counts as at most this many median ones, or it would be the whole test
SKIPPED_SHARE = 0.1  # of the randomly asked clips, this many may stay without a label


@dataclass(frozen=True, slots=True)
class Label:
    """The classes that a person gave a clip, and what the label may be used for."""

    classes: tuple[str, ...]
    split: str = TRAIN


@dataclass(frozen=True)
class Score:
    name: str
    interval: Interval  # the value, and its bounds
    trained: int  # labels, or seconds of recordings
    tested: int
    groups: int  # that were tested
    is_random: bool = True  # whether the test is what was asked for at random, as opposed to all that is scored

    def describe(self) -> str:
        span = f" (95 %: {self.interval.span()})" if self.interval.bounds else ""
        test = "asked for at random" if self.is_random else "held out in turn"
        return f"So far: {self.name} {100 * self.interval.value:.1f} %{span}, on {count(self.groups, 'group')} {test}."


Labelled = Mapping[int, Label]  # by the clip's position, in the order in which they were given


class Holdout:
    """The draw follows from the clips' content, so it is the same in every session and on every machine."""

    def __init__(self, keys: Sequence[str], groups: Positions, splits: Sequence[str | None]) -> None:
        """If the store's own `splits` cover every clip, their test clips are the ones that are set aside."""
        self.groups, sizes = groups, np.bincount(groups)
        draws = np.array([int(digest_bytes(key.encode())[:12], 16) / 16**12 for key in keys])
        shuffled = np.argsort(draws, kind="stable")
        # A group's smallest draw falls with its size. That draw's later digits are uniform, so they rank the groups.
        group_draws = draws[shuffled[np.unique(groups[shuffled], return_index=True)[1]]] * 16**6 % 1
        order = np.argsort(group_draws, kind="stable")
        order = order[sizes[order] <= LARGEST_RESERVED_GROUP * len(groups)]
        weights = np.minimum(sizes, HEAVIEST_GROUP * np.median(sizes))
        drawn = order[np.cumsum(weights[order]) - weights[order] / 2 <= TEST_SHARE * weights.sum()]
        given = groups[[split == TEST for split in splits]]
        self.is_drawn = np.isin(groups, given if len(given) and all(splits) else drawn)
        # Every clip is as likely as any other to come early, and a group's clips come far apart.
        of_clip = groups[shuffled]
        places = (ranks_within(of_clip) + (group_draws * 16**3 % 1)[of_clip]) / weights[of_clip]
        self.order = shuffled[np.argsort(places, kind="stable")]

    def is_reserved(self, labels: Labelled) -> NDArray[np.bool_]:
        """For each clip, whether its group is set aside. One that has a training label no longer is."""
        is_held = np.array([label.split in (TEST, UNUSED) for label in labels.values()], bool)
        groups = self.groups[list(labels)]
        return (self.is_drawn | np.isin(self.groups, groups[is_held])) & ~np.isin(self.groups, groups[~is_held])

    def queue(self, labels: Labelled) -> Positions:
        """The clips that are set aside, in the order in which they are asked for."""
        return np.asarray(self.order[self.is_reserved(labels)[self.order]])

    def next(self, labels: Labelled, skipped: Sequence[int], number: int) -> tuple[Positions, list[int]]:
        """For the next `number` labels: the clips that a model may choose from, and those to ask for at random."""
        is_open, is_reserved = np.ones(len(self.groups), bool), self.is_reserved(labels)
        is_open[[*labels, *skipped]] = False
        free, waiting = np.flatnonzero(is_open & ~is_reserved), self.order[(is_open & is_reserved)[self.order]]
        trained, tested = map(len, self.sides(labels))
        missing = min(MOST_TESTS, round(TEST_SHARE * (trained + tested + number))) - tested
        return free, waiting[: max(0, min(missing, -(-number // 4)), number - len(free))].tolist()

    def sides(self, labels: Labelled) -> tuple[Positions, Positions]:
        """The clips to train on, and those to score on."""
        is_reserved = self.is_reserved(labels)
        train = [at for at, label in labels.items() if label.split not in (TEST, UNUSED)]
        test = [at for at, label in labels.items() if label.split == TEST and is_reserved[at]]
        return np.array(train, np.int64), np.array(test, np.int64)

    def edit(self, labels: Labelled, given: Mapping[int, Sequence[str]]) -> dict[int, Label]:
        """The labels that change when a person gives these classes to these clips.

        The start of the queue is a random sample once it is labelled, however that came about. So besides the given
        labels, earlier ones may turn from `unused` into `test`.
        """
        is_reserved = self.is_reserved(labels)
        changed = {
            at: Label(tuple(classes), labels[at].split if at in labels else UNUSED if is_reserved[at] else TRAIN)
            for at, classes in given.items()
        }
        after, queue = {**labels, **changed}, self.order[is_reserved[self.order]]
        skipped = np.cumsum(~np.isin(queue, list(after)))
        ends = np.flatnonzero(skipped <= SKIPPED_SHARE * np.arange(1, len(queue) + 1))
        for at in queue[: ends.max(initial=-1) + 1].tolist():
            if at in after and after[at].split == UNUSED:
                changed[at] = replace(after[at], split=TEST)
        return changed
