"""Small classification problems, of 2 to 10 groups a class, drawn from six public data sets."""

import argparse
import csv
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import msf

from msf.decoders.data.examples import Examples
from msf.decoders.splits.folds import plan_splits
from msf.pipeline import Store
from msf.pipeline.store.store import StoredClip

SOURCES = {
    "ucf12": "ucf12",
    "ut-interaction": "ut-interaction",
    "dark": "dark",
    "esc10": "esc10",
    "cub10": "cub10",
    "golf": "recordings/golf",
}
GROUPS_A_CLASS = (2, 3, 4, 6, 10)
CLIPS_A_GROUP = 12  # at most, of one class


@dataclass(frozen=True)
class Problem:
    name: str
    family: str
    store: Path
    clips: list[StoredClip]  # each with its true group, and with no split or fold

    def write_manifest(self, path: Path) -> Path:
        """It names the folds that msf would make, since the store's own splits and folds would otherwise count."""
        groups = np.unique([stored.clip.group for stored in self.clips], return_inverse=True)[1]
        splits = plan_splits(Examples.of(Store(self.store), self.clips), groups).splits
        folds = {position: split.name for split in splits for position in split.test.tolist()}
        with path.open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["path", "start_s", "end_s", "label", "group", "split", "fold"])
            for position, stored in enumerate(self.clips):
                clip, times = stored.clip, (stored.clip.segment.start_s, stored.clip.segment.end_s)
                table.writerow([stored.path, *times, clip.labels[0], clip.group, "train", folds.get(position)])
        return path


def family_store(options: argparse.Namespace, family: str) -> Path:
    """The default store of a family. It is extracted unless it is there."""
    if not (path := options.work / family).exists():
        msf("extract", options.data / SOURCES[family], "-o", path)
    return path


def draw_problems(options: argparse.Namespace, *, development: bool = False, rounds: int = 1) -> list[Problem]:
    """30 problems a round. Methods are chosen on the `development` problems, and reported on the others."""
    problems = []
    for family in SOURCES:
        store = Store(family_store(options, family))
        for number, groups in enumerate(GROUPS_A_CLASS * rounds):
            name = f"{family}-{'dev-' * development}{number}"
            problems.append(Problem(name, family, store.path, _draw(store, family, groups, random.Random(name))))
    return problems


def _draw(store: Store, family: str, groups: int, generator: random.Random) -> list[StoredClip]:
    by_class = defaultdict(lambda: defaultdict(list))
    for stored in store.clips:
        # A photograph is its own group. The dark set's test clips have no known scene, so they are left out.
        if group := stored.id if family == "cub10" else stored.clip.named_group:
            clip = replace(stored.clip, group=group, split=None, fold=None)
            by_class[clip.labels[0]][group].append(replace(stored, clip=clip))
    # One order for all classes, so that a person or a scene that has several classes comes with all of them.
    order = sorted({group for of_class in by_class.values() for group in of_class})
    generator.shuffle(order)
    clips = []
    for label in generator.sample(sorted(by_class), generator.randint(3, min(8, len(by_class)))):
        for group in [group for group in order if group in by_class[label]][:groups]:
            members = by_class[label][group]
            clips += generator.sample(members, min(len(members), CLIPS_A_GROUP))
    return sorted(clips, key=lambda stored: stored.id)
