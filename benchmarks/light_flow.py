"""Cheaper flow than the default: what each candidate costs, and how a probe on the flow streams scores with it.

It leaves out the test groups of a set that has them, and cross-validates among the rest.
"""

import csv
import re
import time
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from common import arguments, show

from msf.pipeline.backbones.runner import runner_of
from msf.pipeline.flow.opencv import ESTIMATORS, unscaled_dis
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import PRESETS
from msf.pipeline.reader.decode import open_footage
from msf.pipeline.streams.motion import FieldMaker, FlowAxis

RECIPE = PRESETS["default"]["flow_x"]
# The short side in pixels, the estimator, and the method whose fields are computed.
CANDIDATES = {
    "dis": (120, ESTIMATORS["dis"], "dis"),
    "dis-shared": (60, unscaled_dis, "dis-shared"),
    "unshared-sparse": (60, partial(unscaled_dis, stride_px=6, iterations=6, refinements=2), "dis"),
    "one-refinement": (60, partial(unscaled_dis, stride_px=4, iterations=8, refinements=1), "dis-shared"),
    "no-refinement": (60, partial(unscaled_dis, stride_px=4, iterations=8, refinements=0), "dis-shared"),
    "half-size": (30, partial(unscaled_dis, iterations=8), "dis-shared"),
}
DRAWS = 200


def training_clips(data: Path, name: str) -> list[tuple[Path, str, str]]:
    """Each clip's file, label and group."""
    if name == "ucf12":
        found = [(path, int(re.findall(r"_g(\d+)_", path.name)[0])) for path in sorted((data / name).glob("*/*"))]
        return [(path, path.parent.name, str(group)) for path, group in found if group > 7]  # of the first split
    with (data / name / "manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.get("split") != "test"]
    return [(data / name / row["path"], row["label"], row["group"]) for row in rows]


def summaries(path: Path, candidates: list[str], seconds: Counter[str]) -> dict[str, np.ndarray]:
    """By candidate, the means over time of both flow streams. Adds the time that the fields took to `seconds`."""
    footage = open_footage(path)
    span = FrameSpan.of(Segment(), footage.times_s, footage.end_s)
    frames = RECIPE.sampling.frames(span)
    recipes = {name: replace(RECIPE, flow=replace(RECIPE.flow, method=CANDIDATES[name][2])) for name in candidates}
    steps = {name: FlowAxis(0).parts(recipe, span, frames) for name, recipe in recipes.items()}
    needed = np.unique([*steps.values()]).tolist()
    pictures = dict(zip(needed, footage.pictures(needed), strict=True))
    runner, found = runner_of(RECIPE, torch.device("cpu")), {}
    for name in candidates:
        side_px = CANDIDATES[name][0]
        limit_px = RECIPE.flow.limit_px * side_px / RECIPE.flow.short_side_px
        maker = FieldMaker(replace(RECIPE.flow, method=name, short_side_px=side_px, limit_px=limit_px))
        started, pairs = time.process_time(), {pair for step in steps[name] for pair in step}
        grey = {frame: maker.prepare(pictures[frame]) for frame in {frame for pair in pairs for frame in pair}}
        fields = {pair: maker.make([grey[frame] for frame in pair], footage.times_s[list(pair)]) for pair in pairs}
        seconds[name] += time.process_time() - started
        drawn = ([FlowAxis(axis).picture(RECIPE, [fields[p] for p in step]) for step in steps[name]] for axis in (0, 1))
        found[name] = np.concatenate([runner(of_axis).astype(np.float32).mean(0) for of_axis in drawn])
    return found


def accuracy(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """Of ridge regression, in percent, over seeded draws of a third of the groups to validate on."""
    features = (features - features.mean(0)) / (features.std(0) + 1e-6)
    kernel, classes = features @ features.T / features.shape[1], np.unique(labels)
    random, names, scores = np.random.default_rng(0), np.unique(groups), []
    for _ in range(DRAWS):
        held = np.isin(groups, random.choice(names, len(names) // 3, replace=False))
        targets = labels[~held, None] == classes
        weights = np.linalg.solve(kernel[~held][:, ~held] + 0.5 * np.eye(len(targets)), targets - targets.mean(0))
        scores.append(np.mean(classes[(kernel[held][:, ~held] @ weights).argmax(1)] == labels[held]))
    return 100 * float(np.mean(scores))


def main() -> None:
    options = arguments(__doc__, sets="ucf12,ut-interaction", candidates=",".join(CANDIDATES))
    cv2.setNumThreads(1)
    ESTIMATORS.update({name: estimator for name, (_, estimator, _) in CANDIDATES.items()})
    show("set", "candidate", "scaling and flow, ms a clip", "validation accuracy, %")
    for name in options.sets.split(","):
        paths, labels, groups = zip(*training_clips(options.data, name), strict=True)
        seconds, features = Counter(), defaultdict(list)
        for path in paths:
            for candidate, summary in summaries(path, options.candidates.split(","), seconds).items():
                features[candidate].append(summary)
        for candidate, rows in features.items():
            score = accuracy(np.array(rows), np.array(labels), np.array(groups))
            show(name, candidate, 1000 * seconds[candidate] / len(paths), score)


if __name__ == "__main__":
    main()
