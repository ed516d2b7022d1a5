"""`best/` against every row of its table and against plain ridge regression, and its confidence on unrelated clips."""

import argparse
import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import msf, scratch, show, store_of
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

from msf.decoders import ablate
from msf.decoders.data.cache import Cache
from msf.decoders.runs.run import Run
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline import Store
from small_data.problems import Problem, draw_problems, family_store
from small_data.unrelated import write_blank_and_noisy_media

VIDEO_FAMILIES = ("ucf12", "ut-interaction", "dark", "golf")
NEW_CLIPS = 100  # of the problem's classes from other groups, and of other data sets


def measure(options: argparse.Namespace) -> None:
    logging.getLogger("msf").setLevel("ERROR")
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    problems = draw_problems(options, development=bool(options.development))
    problems = [problem for problem in problems if problem.family in (options.families or problem.family)]
    for problem in problems:
        with scratch(options) as folder:
            manifest = problem.write_manifest(Path(folder, "problem.csv"))
            result = ablate(problem.store, Path(folder, "out"), manifest=manifest, decoder=options.decoders)
            comparison = result.comparison
            found = {"best/": result.best.metrics["accuracy"], "plain ridge": _plain_ridge(comparison.plan)}
            found |= {row.label.replace("shaped-cnn", "anchored"): row.score.value for row in comparison.rows}
            found |= _on_new_clips(options, problem, result.best)
        for name, score in found.items():
            scores[name][problem.name] = 100 * score
        print(problem.name, {name: round(100 * float(score), 1) for name, score in found.items()}, flush=True)
    families = list(dict.fromkeys(problem.family for problem in problems))
    show("", *families, "Mean", "best/ on the same problems")
    for name, of_row in scores.items():
        means = [[of_row[p.name] for p in problems if p.family == family and p.name in of_row] for family in families]
        overall = (np.mean(list(of_row.values())), np.mean([scores["best/"][problem] for problem in of_row]))
        show(name, *(f"{np.mean(mean):.1f}" if mean else "" for mean in means), *(f"{mean:.1f}" for mean in overall))
    behind = sum(score < scores["linear"][name] - 3 for name, score in scores["best/"].items())
    print(f"best/ is over 3 points behind linear in {behind} of {len(problems)}. For sound, anchored is shaped-cnn.")


def _plain_ridge(plan: EvaluationPlan) -> float:
    """On standardised means over time, with each stream scaled to the same length, on the same folds."""
    store, labels = plan.examples.store, plan.examples.labels
    means = [
        np.array([store.index(s).read(k).values.astype(float).mean(0) for k in labels.keys]) for s in store.streams
    ]
    y, right = np.array(labels.indices)[:, 0], []
    for split in plan.splits:
        train = split.train_and_val
        x = np.hstack([(m - m[train].mean(0)) / (m[train].std(0) + 1e-6) / m.shape[1] ** 0.5 for m in means])
        x /= len(means) ** 0.5
        right += list(RidgeClassifier(0.5).fit(x[train], y[train]).predict(x[split.test]) == y[split.test])
    return float(np.mean(right))


def _on_new_clips(options: argparse.Namespace, problem: Problem, run: Run) -> dict[str, float]:
    """How best/ does on groups outside the problem, and how well its confidence tells those from unrelated clips."""
    store, groups = Store(problem.store), {stored.clip.group for stored in problem.clips}
    new = [c for c in store.clips if c.clip.labels[0] in run.classes and (c.clip.named_group or c.id) not in groups]
    new = new[:: -(-len(new) // NEW_CLIPS)]
    confidence, labels, marked = _predict(run, store, [stored.key for stored in new])
    if problem.family == "esc10":
        others = [Store(store_of(options, "birdsong"))]
    else:
        others = [Store(family_store(options, family)) for family in VIDEO_FAMILIES if family != problem.family]
    scores = {
        "best/ on new groups": np.mean([run.classes[n] == c.clip.labels[0] for n, c in zip(labels, new, strict=True)]),
        "new groups marked": marked.mean(),
    }
    for name, stores in (("other data", others), ("blank and noise", [_blank_store(options, problem.family)])):
        keys = [[c.key for c in s.clips[:: -(-len(s.clips) * len(stores) // NEW_CLIPS)]] for s in stores]
        predicted = (_predict(run, *pair) for pair in zip(stores, keys, strict=True))
        unrelated, _, flagged = map(np.concatenate, zip(*predicted, strict=True))
        scores[f"{name}: AUROC"] = roc_auc_score([1] * len(new) + [0] * len(unrelated), [*confidence, *unrelated])
        scores[f"{name}: marked"] = flagged.mean()
    return scores


def _predict(run: Run, store: Store, keys: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cache = Cache(store, keys, run.config.streams, max_steps=run.config.steps)
    output = run.classifier.predict_logits(map(cache.clip, range(len(keys))))
    probabilities = run.classifier.probabilities(output.logits)
    return probabilities.max(1) * output.familiarity, probabilities.argmax(1), output.familiarity < 1


def _blank_store(options: argparse.Namespace, family: str) -> Store:
    kind = "sounds" if family == "esc10" else "videos"
    if not (path := options.work / f"blank-{kind}").exists():
        write_blank_and_noisy_media(options.work / "blank")
        msf("extract", options.work / "blank" / kind, "-o", path)
    return Store(path)
