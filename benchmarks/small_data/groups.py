"""Scores on found groups beside those on the true groups, with a ridge probe as the model.

The finder sees no groups, and file names only with `--names 1`.
Run from benchmarks/ as `python -m small_data.groups`.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import arguments, show

from msf.decoders.data.examples import Examples
from msf.decoders.splits.folds import FOLDS, deal
from msf.decoders.splits.groups import find_groups
from msf.decoders.splits.similarity import numbered
from msf.pipeline import Store
from msf.pipeline.store.store import StoredClip
from small_data.pieces import MAKERS, pieces_store
from small_data.problems import GROUPS_A_CLASS, Problem, _draw, draw_problems, family_store

ROUNDS, DEALS = 4, 5
# These groups of the dark set show one person in one place, sitting down and standing up (model-labelled).
DARK_SESSIONS = {"Stand_3": "Sit_10", "Stand_2": "Sit_2"}
open_store = cache(Store)


def measure(options: argparse.Namespace, *, development: bool = False, with_names: bool = False) -> None:
    results = defaultdict(list)
    for problem in all_problems(options, development=development):
        results[problem.family].append(compare(open_store(problem.store), problem.clips, with_names=with_names))
    show("Family", "Problems", "No score", "True groups", "Found groups", "Difference", "Mean distance", "No groups")
    show("---", *["--:"] * 7)
    for family, rows in results.items():
        true, found, loose = np.array([row for row in rows if not np.isnan(row[1])]).reshape(-1, 3).T
        means = (true, found, found - true, abs(found - true), loose)
        show(family, len(rows), len(rows) - len(true), *(f"{values.mean():.1f}" for values in means))

    print()
    show("One recording a class", "Problems", "No score")
    show("---", "--:", "--:")
    for family in ("ucf12", "dark", "photographs", "birdsong-pieces"):
        store = pieces_store(options, family) if family in MAKERS else open_store(family_store(options, family))
        names = [f"{family}-{'dev-' * development}single-{number}" for number in range(5 * ROUNDS)]
        drawn = (_draw(store, family, 1, random.Random(name)) for name in names)
        show(family, len(names), sum(np.isnan(compare(store, clips)[1]) for clips in drawn))

    print()
    show("Whole set", "True groups", "Found groups", "No groups")
    show("---", "--:", "--:", "--:")
    for family in ("ucf12", "ut-interaction"):
        store = open_store(family_store(options, family))
        clips = [replace(clip, clip=replace(clip.clip, group=clip.clip.named_group)) for clip in store.clips]
        show(family, *(f"{score:.1f}" for score in compare(store, clips, with_names=with_names)))


def all_problems(options: argparse.Namespace, *, development: bool) -> Iterator[Problem]:
    """Golf's segments would be grouped by their file, so its phases come as files of their own."""
    problems = draw_problems(options, development=development, rounds=ROUNDS)
    yield from (problem for problem in problems if problem.family != "golf")
    for problem in (problem for problem in problems if problem.family == "dark"):
        groups = [DARK_SESSIONS.get(stored.clip.group, stored.clip.group) for stored in problem.clips]
        clips = [replace(c, clip=replace(c.clip, group=g)) for c, g in zip(problem.clips, groups, strict=True)]
        yield replace(problem, family="dark, sessions joined", clips=clips)
    for family in MAKERS:
        store = pieces_store(options, family)
        for number, groups in enumerate(GROUPS_A_CLASS * ROUNDS):
            name = f"{family}-{'dev-' * development}{number}"
            yield Problem(name, family, store.path, _draw(store, family, groups, random.Random(name)))


def compare(store: Store, clips: Sequence[StoredClip], *, with_names: bool = False) -> tuple[float, float, float]:
    """The accuracy in percent with the true groups, with found groups (NaN for no score), and with no groups."""
    clips = random.Random(0).sample(list(clips), len(clips))
    true = numbered(clip.clip.group for clip in clips)
    examples = Examples.of(store, [hidden(clip, number, with_names) for number, clip in enumerate(clips)])
    grouping, kernel = find_groups(examples), _kernel(examples)
    found = np.nan if grouping.no_score_reason else _accuracy(examples, kernel, grouping.groups)
    return _accuracy(examples, kernel, true), found, _accuracy(examples, kernel, np.arange(len(clips)))


def hidden(stored: StoredClip, number: int, with_names: bool) -> StoredClip:
    """Without its group. A name that is kept loses the form that `named_group` knows."""
    name = f"x{Path(stored.clip.file).name}" if with_names else f"{number}{Path(stored.clip.file).suffix}"
    return replace(stored, clip=replace(stored.clip, file=name, group=None))


def _kernel(examples: Examples) -> np.ndarray:
    """Inner products of each stream's standardised mean and, for sound, deviation over time."""
    kernel = np.zeros((len(examples.clips),) * 2)
    for index in map(examples.store.index, examples.store.filled()):
        steps = [index.read(key).values.astype(np.float32) for key in examples.labels.keys]
        features = np.array([np.r_[x.mean(0), x.std(0)] if index.recipe.is_audio else x.mean(0) for x in steps])
        features = (features - features.mean(0)) / (features.std(0) + 0.1 * features.std(0).mean())
        kernel += features @ features.T / features.shape[1]
    return kernel / kernel.diagonal().mean()


def _accuracy(examples: Examples, kernel: np.ndarray, groups: np.ndarray) -> float:
    """Ridge regression over several deals into folds. A clip is tested only if its class is left to train on."""
    everything = np.arange(len(groups))
    targets, right = examples.labels.targets(everything).astype(float), []
    for seed in range(DEALS):
        folds = deal(examples.labels, groups, everything, FOLDS, seed=seed)
        for fold in np.unique(folds):
            train = folds != fold
            if (test := ~train & (targets @ targets[train].any(0) > 0)).any():
                weights = np.linalg.solve(kernel[train][:, train] + 0.1 * np.eye(train.sum()), targets[train])
                right += list((kernel[test][:, train] @ weights).argmax(1) == targets[test].argmax(1))
    return 100 * float(np.mean(right)) if right else np.nan


if __name__ == "__main__":
    parsed = arguments(__doc__, names=0)
    measure(parsed, with_names=bool(parsed.names))
