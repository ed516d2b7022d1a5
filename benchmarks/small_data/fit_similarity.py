"""Fit the weights of decoders/splits/similarity.py on the development problems, and print their table.

Run from benchmarks/ as `python -m small_data.fit_similarity`.
"""

import argparse
import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
from common import arguments
from sklearn.linear_model import LogisticRegression

from msf.decoders.splits.similarity import Similarity, numbered
from msf.decoders.splits.summaries import compared_stream, summarise_stored
from small_data.groups import all_problems, open_store
from small_data.problems import _draw

ALWAYS = ("residual", "features", "same_class")
CUES = {
    "motion and background": (*ALWAYS, "closeness", "colours", "layout"),
    "motion": (*ALWAYS, "closeness"),
    "background": (*ALWAYS, "colours", "layout"),
    "features": ALWAYS,
    "sound": (*ALWAYS, "closeness"),
}
PAIRS_A_PROBLEM = 3000


def fit(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    problems = [p for p in all_problems(options, development=True) if p.family != "dark, sessions joined"]
    problems += [  # and some of one recording a class
        replace(p, clips=_draw(open_store(p.store), p.family, 1, random.Random(p.name)))
        for p in problems[::4]
        if p.family in ("ucf12", "dark", "photographs", "birdsong-pieces")
    ]
    samples = defaultdict(list)
    for problem in problems:
        store, rows = open_store(problem.store), np.arange(len(problem.clips))
        similarity = Similarity(summarise_stored(store, compared_stream(store), problem.clips))
        # A golfer's swings are different recordings.
        groups = numbered(
            clip.clip.file.split("-")[-1] if problem.family == "golf-files" else clip.clip.group
            for clip in problem.clips
        )
        pairs = np.array(np.triu_indices(len(rows), 1))
        first, second = np.random.default_rng(0).permutation(pairs, axis=1)[:, :PAIRS_A_PROBLEM]
        same, mates = groups[first] == groups[second], np.bincount(groups)[groups].mean() - 1
        # Every problem weighs about the same, whatever the number and the size of its groups.
        weights = pairs.shape[1] / len(same) / len(rows) / np.where(same, max(1, mates), max(3, mates))
        cues = similarity.cues(rows)
        for case, applies in similarity.cases(rows).items():
            if case in CUES and (used := applies[first, second]).any():
                values = np.column_stack([cues[name][first, second] for name in CUES[case]])
                samples[case].append((values[used], same[used], weights[used]))
    table = {}
    for case, names in CUES.items():
        model = LogisticRegression(C=3, max_iter=500).fit(*map(np.concatenate, zip(*samples[case], strict=True)))
        values = [*model.intercept_, *model.coef_[0]]
        table[case] = {name: round(float(value), 1) for name, value in zip(("bias", *names), values, strict=True)}
    return table


if __name__ == "__main__":
    for case, weights in fit(arguments(__doc__)).items():
        print(f'"{case}": {weights},')
