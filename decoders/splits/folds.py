"""Splits into training, validation and test clips, which never part a group unless the user's own split does."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msf.decoders.data.examples import Examples, Labels
from msf.decoders.scores.metrics import Positions
from msf.pipeline.datasets.lists import read_test_lists
from msf.pipeline.system.errors import MsfError, check_range, preview
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import natural_order
from msf.pipeline.system.log import count, log

FOLDS = 5
VALIDATION_PARTS = 7  # one of them validates
INNER_FOLDS = 3
FEW_TEST_CLIPS = 10  # fewer may all be of unknown classes by chance
ENOUGH_VALIDATION_GROUPS, ENOUGH_VALIDATION_CLIPS = 60, 100


class NoSplitError(MsfError):
    """No group can be held out."""


@dataclass(frozen=True)
class Split:
    """`val` validates a model that is kept as it is. One that is retrained on both `train` and `val` is validated on
    the `inner_folds`, each of which is held out of those clips in turn."""

    name: str
    train: Positions
    val: Positions
    test: Positions
    inner_folds: tuple[Positions, ...] = ()

    @property
    def train_and_val(self) -> Positions:
        return np.union1d(self.train, self.val)


@dataclass(frozen=True)
class SplitPlan:
    splits: list[Split]
    origin: str  # "list", "split", "fold", or "groups" where msf made it

    def describe(self) -> str:
        return {
            "list": count(len(self.splits), "given test list"),
            "split": "the given split",
            "fold": count(len(self.splits), "given fold"),
            "groups": f"{count(len(self.splits), 'stratified fold')} of whole groups",
        }[self.origin]


def plan_splits(
    examples: Examples,
    groups: Positions,
    *,
    test_lists: Sequence[PathLike] = (),
    folds: int | None = None,
    limit: int | None = None,
) -> SplitPlan:
    """Test lists come first, then a `split` column, then a `fold` column. No split depends on a model's seed."""
    check_range("folds", folds, 2, 1000)
    labels, clips = examples.labels, [clip.clip for clip in examples.clips]
    if len(labels.classes) < 2:
        raise MsfError(f'every clip is labelled "{labels.classes[0]}"; a classifier needs two classes or more.')
    everything = np.arange(len(clips))
    sides = np.array([clip.split or "train" for clip in clips])
    val = everything[:0]
    if test_lists:
        files, paths = [clip.file for clip in clips], [clip.path for clip in examples.clips]
        lists = [found for location in test_lists for found in read_test_lists(location, files, paths)]
        names = [found.name for found in lists]
        names = names if len(set(names)) == len(names) else [f"{number}-{name}" for number, name in enumerate(names, 1)]
        tests = [
            (name, np.array(sorted(found.test)), sorted(found.unused)) for name, found in zip(names, lists, strict=True)
        ]
        origin = "list"
    elif "unused" in sides and not {"test", "val"} & {*sides}:
        raise NoSplitError("none of the randomly asked test clips has a label yet.")
    elif (sides != "train").any():
        held = "test" if "test" in sides else "val"  # without test clips, the given validation clips take their place
        origin, tests = "split", [(held, everything[sides == held], everything[sides == "unused"].tolist())]
        val = everything[sides == "val"] if held == "test" else val
    elif given := sorted({clip.fold for clip in clips if clip.fold is not None}, key=natural_order):
        of_clip = np.array([clip.fold or "" for clip in clips])
        origin, tests = "fold", [(fold, everything[of_clip == fold], []) for fold in given]
    else:
        origin, tests = (
            "groups",
            [(str(n), test, []) for n, test in enumerate(_stratified_folds(labels, groups, folds or FOLDS), 1)],
        )
    if folds and origin != "groups":
        log.warning("the number of folds is not used, since the split is given.")

    if origin != "groups" and len(tests[:limit]) < len(tests):
        log.info(f'Testing on "{tests[0][0]}", the first of {len(tests)} given splits; `msf ablate` runs them all.')
    splits: list[Split] = []
    for name, test, unused in tests[:limit]:
        rest = np.setdiff1d(everything, np.concatenate([test, val, np.array(unused, int)]))
        if not len(rest) and not labels.described:
            raise MsfError(f'the split "{name}" holds out every clip, which leaves none to train on.')
        if untrained := _classes(labels, test) - _classes(labels, rest) - labels.described:
            names = [f'"{labels.classes[number]}"' for number in sorted(untrained)]
            fault = f'the split "{name}" has {preview(names)} only among its test clips, so no model can learn that.'
            if labels.targets(test)[:, sorted(untrained)].any(1).all() and len(test) >= FEW_TEST_CLIPS:
                raise MsfError(fault)
            log.warning(f"{fault} Those clips count as mistakes.")
        # Each fold validates on other groups, so that their mean says more than one of them.
        seventh = deal(labels, groups, rest, VALIDATION_PARTS, seed=len(splits)) == 0
        fold_val = val if len(val) else _hold_out(labels, groups, rest, seventh)
        is_enough = len(val) > 0 or _is_enough_validation(groups[fold_val])
        inner_folds = (fold_val,) if is_enough else _inner_folds(labels, groups, rest, seed=len(splits))
        splits.append(Split(name, np.setdiff1d(rest, fold_val), fold_val, test, inner_folds))
    return SplitPlan(splits, origin)


def deal(labels: Labels, groups: Positions, positions: Positions, parts: int, *, seed: int = 0) -> Positions:
    """The part of each clip at `positions`. Large groups go first, each to the part that has least of its classes."""
    contents: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for position, group in zip(positions.tolist(), groups[positions].tolist(), strict=True):
        contents[group] += labels.task.strata(labels.indices[position])
    totals: Counter[int] = Counter()
    for content in contents.values():
        totals.update(content)
    order = list(contents)
    random.Random(seed).shuffle(order)
    order.sort(key=lambda group: -contents[group].total().bit_length())  # roughly, or part 0 would get all the largest
    held = [[0] * len(labels.classes) for _ in range(parts)]
    sizes, part_of = [0] * parts, {}
    for group in order:
        content = contents[group]
        costs = [sum(have[c] * clips / totals[c] ** 2 for c, clips in content.items()) for have in held]
        part = part_of[group] = min(range(parts), key=lambda part: (costs[part], sizes[part]))
        sizes[part] += content.total()
        for number, clips in content.items():
            held[part][number] += clips
    return np.array([part_of[group] for group in groups[positions].tolist()])


def _inner_folds(labels: Labels, groups: Positions, positions: Positions, *, seed: int) -> tuple[Positions, ...]:
    """All of them, or as many as hold enough for a choice."""
    parts, folds = deal(labels, groups, positions, INNER_FOLDS, seed=seed), []
    for part in range(INNER_FOLDS):
        if len(fold := _hold_out(labels, groups, positions, parts == part)):
            folds.append(fold)
            if _is_enough_validation(groups[np.concatenate(folds)]):
                break
    return tuple(folds)


def _is_enough_validation(groups: Positions) -> bool:
    return len(groups) >= ENOUGH_VALIDATION_CLIPS and len(np.unique(groups)) >= ENOUGH_VALIDATION_GROUPS


def _stratified_folds(labels: Labels, groups: Positions, folds: int) -> list[Positions]:
    everything = np.arange(len(groups))
    parts = deal(labels, groups, everything, folds)
    tests = [test for part in range(folds) if len(test := _hold_out(labels, groups, everything, parts == part))]
    if not tests:
        cause = (
            "all clips are in one group"
            if len(set(groups.tolist())) == 1
            else "every group holds all clips of some class"
        )
        raise NoSplitError(
            f"cannot make a split: {cause}, so none can be held out. "
            "Segments and copies of one file count as one group. Add recordings, or give a `split` column."
        )
    return tests


def _hold_out(labels: Labels, groups: Positions, positions: Positions, wanted: NDArray[np.bool_]) -> Positions:
    """The wanted clips, less any group without which a class would have no clip left to train on."""
    kept, held = _classes(labels, positions[~wanted]), positions[wanted]
    needed = []
    for position in held.tolist():
        if not kept.issuperset(labels.indices[position]):
            needed.append(groups[position])
            kept |= _classes(labels, held[groups[held] == groups[position]])
    return held[~np.isin(groups[held], needed)]


def _classes(labels: Labels, positions: Positions) -> set[int]:
    return {number for position in positions.tolist() for number in labels.indices[position]}
