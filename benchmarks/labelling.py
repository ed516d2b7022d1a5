"""The labelling loop in simulation: a data set's own labels stand in for a person's.

A quarter of the groups is held out in turn as the truth; the loop never sees it. `--parts` chooses among `words`,
`suggestions` and `doubts`.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from common import arguments, scratch, show, store_of

from msf.decoders import predict, train_decoder
from msf.decoders.data.cache import Cache
from msf.decoders.labelling.holdout import Holdout, Label
from msf.decoders.labelling.learner import ClipLearner
from msf.decoders.labelling.linear import Ridge, balancing_weights
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.words import plain_words
from msf.decoders.scaling import unit
from msf.pipeline import Store
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.log import log
from msf.pipeline.system.spreadsheets import write_table

FOLDS = 4
# The labels asked for at a time, how many in all, and the numbers that are shown.
LOOPS = {
    "ucf12": (20, 200, (20, 40, 60, 100, 140, 160, 200, 300, 400, 500, 600)),
    "ut-interaction": (10, 80, (10, 20, 30, 40, 60, 80)),
    "esc10": (20, 200, (20, 40, 60, 100, 140, 200)),
}


class Fold:
    def __init__(self, whole, number):
        folds = np.random.default_rng(number // FOLDS).permutation(whole.groups.max() + 1)[whole.groups] % FOLDS
        self.held = [clip for clip, fold in zip(whole.clips, folds, strict=True) if fold == number % FOLDS]
        rest = [clip for clip, fold in zip(whole.clips, folds, strict=True) if fold != number % FOLDS]
        self.pool, self.random = ClipPool(whole.store, clips=rest), np.random.default_rng(number)
        # Which groups are set aside follows from the keys. Each fold gets another draw.
        self.pool.holdout = Holdout([f"{number}{key}" for key in self.pool.keys], self.pool.groups, [None] * len(rest))
        self.answers = self.pool.read_labels()
        self.truth = np.array([clip.clip.labels[0] for clip in self.held])
        config = self.pool.projection.config
        cache = Cache(whole.store, [clip.key for clip in self.held], config.streams, max_steps=config.steps)
        self.vectors = self.pool.projection(map(cache.clip, range(len(self.held))))

    def accuracy(self, classes, ridge):
        return float(np.mean(np.array(classes)[ridge(self.vectors).argmax(1)] == self.truth))

    def accuracies(self, learner):
        """Of the loop's model, and of ridge regression on the labels alone."""
        targets = learner.targets[learner.labelled].astype(np.float32)
        weights = balancing_weights(targets, np.ones(len(targets)))
        plain = Ridge(self.pool.vectors[learner.labelled], targets - 1 / targets.shape[1], weights)
        return [self.accuracy(learner.classes, ridge) for ridge in (learner.model.ridge, plain)]


def suggestions(options, name):
    batch, most, shown = LOOPS[name]
    whole, found, covered = ClipPool(Store(store_of(options, name))), defaultdict(lambda: defaultdict(list)), []
    for fold in (Fold(whole, number) for number in range(FOLDS * options.repeats)):
        labels, learner = {}, ClipLearner(fold.pool, {})
        for size in range(batch, most + 1, batch):
            asked = {each.position: fold.answers[each.position].classes for each in learner.suggest(batch)}
            labels |= fold.pool.holdout.edit(labels, asked)
            learner = ClipLearner(fold.pool, labels)
            found["suggested"][size].append(fold.accuracies(learner))
            if learner.score and (bounds := learner.score.interval.bounds):
                truth = fold.accuracy(learner.classes, learner.tested_model.ridge)
                covered.append((bounds[0] <= truth <= bounds[1], learner.score.interval.value - truth))
        for order in (fold.random.permutation(len(fold.pool)).tolist() for _ in range(2)):
            for size in shown:
                labels = {at: Label(fold.answers[at].classes) for at in order[:size]}
                found["random"][size].append(fold.accuracies(ClipLearner(fold.pool, labels)))
    show(f"{name}, labels (test labels included)", *shown)
    for column, model in enumerate(("with the unlabelled clips", "labels alone")):
        for way, by_size in found.items():
            means = (f"{100 * np.mean(by_size[n], axis=0)[column]:.1f}" if n in by_size else "" for n in shown)
            show(f"{way}, {model}", *means)
    share, error = np.mean(covered, axis=0)
    print(f"The interval held the truth in {share:.0%} of {len(covered)} cases; mean error {100 * error:+.1f} points.")


def doubts(options, name):
    pool, shares = ClipPool(Store(store_of(options, name))), []
    answers = pool.read_labels()
    classes = sorted({label.classes for label in answers.values()})
    for random in map(np.random.default_rng, range(20)):
        flipped = random.permutation(len(pool))[: round(0.05 * len(pool))].tolist()
        others = {at: [each for each in classes if each != answers[at].classes] for at in flipped}
        labels = answers | {at: Label(others[at][random.integers(len(classes) - 1)]) for at in flipped}
        tenth = ClipLearner(pool, labels).doubts[: round(0.1 * len(pool))]
        shares.append(np.isin(flipped, [doubt.position for doubt in tenth]).mean())
    print(f"{name}: of 5 % flipped labels, {np.mean(shares):.0%} are in the most doubted tenth.")


def words(options, name):
    """Through `train_decoder` and `predict`. The held-out clips are marked as test clips, so none is learned from."""
    whole, found = ClipPool(Store(store_of(options, name, options.preset))), defaultdict(list)
    answers = whole.read_labels()
    truth = np.array([answers[at].classes[0] for at in range(len(whole))])
    classes = sorted(set(truth))
    stream, tower = list(whole.embeddings.towers.items())[-1]
    embeddings, texts = whole.embeddings.rows[stream], tower.embed(list(map(plain_words, classes)))
    for number in range(FOLDS * options.repeats):
        random = np.random.default_rng(number)
        folds = np.random.default_rng(number // FOLDS).permutation(whole.groups.max() + 1)[whole.groups] % FOLDS
        is_held = folds == number % FOLDS
        two = np.concatenate([random.permutation(np.flatnonzero(~is_held & (truth == c)))[:2] for c in classes])
        standard = (embeddings - embeddings[~is_held].mean(0)) / embeddings[~is_held].std(0) / tower.dim**0.5
        probe = Ridge(standard[two], (truth[two, None] == classes) - 1 / len(classes), penalty=0.5)
        guesses = {
            f"no labels, the nearest class name in {stream}": np.array(classes)[(unit(embeddings) @ texts.T).argmax(1)],
            "no labels, --describe": _guesses(options, whole, truth, [], is_held, describe={c: c for c in classes}),
            f"two a class, a probe on {stream}": np.array(classes)[probe(standard).argmax(1)],
            "two a class, --decoder ridge": _guesses(options, whole, truth, two, None, decoder="ridge"),
            "two a class, --unlabelled": _guesses(options, whole, truth, two, is_held, unlabelled=True),
            "two a class, --describe": _guesses(options, whole, truth, two, is_held, describe={c: c for c in classes}),
        }
        for way, guessed in guesses.items():
            found[way].append(np.mean((guessed == truth)[is_held]))
    show(f"{name}, {options.preset}", "accuracy")
    for way, accuracies in found.items():
        show(way, f"{100 * np.mean(accuracies):.1f}")


def _guesses(options, pool, truth, labelled, is_held, **how):
    held = np.flatnonzero(is_held) if is_held is not None else []
    rows = [{"path": pool.clips[at].id, "label": truth[at], "split": "train"} for at in labelled]
    rows += [{"path": pool.clips[at].id, "split": "test"} for at in held]
    with scratch(options) as folder:
        write_table(Path(folder, "labels.csv"), ["path", "label", "split"], rows)
        run = train_decoder(pool.store, Path(folder, "run"), manifest=Path(folder, "labels.csv"), refit=True, **how)
        return np.array([row["label"] for row in predict(run, pool.store.path).rows])


if __name__ == "__main__":
    given = arguments(__doc__, parts="words,suggestions,doubts", sets=",".join(LOOPS), preset="accurate", repeats=2)
    log.setLevel("ERROR")
    for part in split_names(given.parts):
        for data in ["ucf12"] if part == "words" else split_names(given.sets):
            {"words": words, "suggestions": suggestions, "doubts": doubts}[part](given, data)
