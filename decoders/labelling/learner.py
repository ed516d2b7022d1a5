"""What the labels so far say about a pool of clips. Make a new learner whenever they change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from msf.decoders.labelling.choosing import choose, mixed
from msf.decoders.labelling.holdout import TEST, TRAIN, Labelled, Score
from msf.decoders.labelling.linear import Ridge
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.words import Descriptions
from msf.decoders.models.probe import LOGIT_SCALE
from msf.decoders.scores.intervals import GroupBootstrap
from msf.decoders.scores.metrics import Floats, Positions, Targets
from msf.decoders.selection.calibration import calibrate
from msf.decoders.task import Task

CURVE_POINTS, FOLDS = 8, 5


@dataclass(frozen=True)
class Suggestion:
    position: int
    reason: str  # "random" for a test clip; else "varied", "uncertain", "rare" or "unfamiliar"
    split: str


@dataclass(frozen=True)
class Doubt:
    position: int
    probability: float  # of its label, going by the other labels
    instead: tuple[str, ...]  # what they suggest


class ClipLearner:
    def __init__(self, pool: ClipPool, labels: Labelled, descriptions: Descriptions | None = None) -> None:
        self.pool, self.labels, self.descriptions = pool, dict(labels), dict(descriptions or {})
        self.classes = sorted({*self.descriptions, *(name for label in labels.values() for name in label.classes)})
        self.task = Task.of([range(len(label.classes)) for label in labels.values()])
        self.labelled = np.array(list(labels), np.int64)
        self.train, self.test = pool.holdout.sides(labels)
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.targets: Targets = np.zeros((len(pool), len(self.classes)), bool)
        for position, label in labels.items():
            self.targets[position, [numbers[name] for name in label.classes]] = True

    @cached_property
    def probabilities(self) -> Floats:
        """(clips, classes), from all labels. There are no columns until two classes are known."""
        if len(self.classes) < 2:
            return np.empty((len(self.pool), 0), np.float32)
        return self._probabilities(self._model(self.pool.vectors) + self._prior)

    def guess(self, position: int) -> tuple[str, ...]:
        return self._names(self.probabilities[position]) if self.probabilities.size else ()

    def suggest(self, number: int, skipped: Sequence[int] = ()) -> list[Suggestion]:
        """Unlabelled clips, the most useful first, with random test clips spread among them."""
        free, tests = self.pool.holdout.next(self.labels, skipped, number)
        model, vectors = self._fit(self.train), self.pool.vectors[free]
        doubts = np.ones(len(free), np.float32)
        if len(self.classes) > 1:
            second, first = np.partition(model(vectors) + self._prior[free], -2, axis=1)[:, -2:].T
            doubts = np.exp(-5 * (first - second))
        reason = "uncertain" if len(self.classes) > 1 else "varied"
        picks = free[choose(model, vectors, doubts, number - len(tests))].tolist()
        return mixed([Suggestion(at, reason, TRAIN) for at in picks], [Suggestion(at, "random", TEST) for at in tests])

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Every label, the most doubted first. Where `instead` differs from it, the other labels speak against it."""
        if len(self.classes) < 2 or not len(self.labelled):
            return []
        probabilities = self._probabilities(self._model.left_out() + self._prior[self.labelled])
        own = np.where(self.targets[self.labelled], probabilities, 1 - probabilities).min(1)
        return [Doubt(int(self.labelled[at]), float(own[at]), self._names(probabilities[at])) for at in np.argsort(own)]

    @cached_property
    def score(self) -> Score | None:
        """Of the model from the training labels, on the randomly asked clips. None until there are some."""
        return self._score(self.train)

    @cached_property
    def curve(self) -> list[Score]:
        """The score of the first so many training labels, on all of today's test clips. It ends with `score`."""
        sizes = np.unique(np.linspace(0, len(self.train), CURVE_POINTS + 1).round().astype(int))
        return [score for size in sizes if (score := self._score(self.train[:size]))]

    @cached_property
    def mistakes(self) -> dict[int, tuple[str, ...]]:
        """The test clips that count against the score, with what the model took them for."""
        probabilities = self._test_probabilities(self.train)
        wrong = np.flatnonzero(~self.task.is_right(probabilities, self.targets[self.test])) if self.score else []
        return {int(self.test[at]): self._names(probabilities[at]) for at in wrong}

    @cached_property
    def _prior(self) -> Floats:
        prior = np.zeros(self.targets.shape, np.float32)
        if len(self.descriptions) > 1:
            columns = [self.classes.index(name) for name in self.descriptions]
            prior[:, columns] = 0.2 * self.pool.embeddings.class_scores(self.descriptions)
        return prior

    def _fit(self, positions: Positions) -> Ridge:
        targets = self.targets[positions] - 1 / max(2, len(self.classes)) - self._prior[positions]
        return Ridge(self.pool.vectors[positions], targets, np.ones(len(positions), np.float32))

    @cached_property
    def _model(self) -> Ridge:
        return self._fit(self.labelled)

    @cached_property
    def _temperature(self) -> float:
        groups = self.pool.groups[self.labelled]
        scores = self._model.cross_validated(np.unique(groups, return_inverse=True)[1] % FOLDS)
        logits = torch.from_numpy(LOGIT_SCALE * (scores + self._prior[self.labelled]))
        return calibrate(logits, torch.from_numpy(self.targets[self.labelled]).float(), self.task, groups).temperature

    def _probabilities(self, scores: Floats) -> Floats:
        return self.task.probabilities(torch.from_numpy(scores * (LOGIT_SCALE / self._temperature)).float()).numpy()

    def _names(self, probabilities: Floats) -> tuple[str, ...]:
        return tuple(self.classes[number] for number in np.flatnonzero(self.task.decide(probabilities[None])[0]))

    def _test_probabilities(self, train: Positions) -> Floats:
        return self._probabilities(self._fit(train)(self.pool.vectors[self.test]) + self._prior[self.test])

    def _score(self, train: Positions) -> Score | None:
        if not len(self.test) or len(self.classes) < 2 or not (len(train) or self.descriptions):
            return None
        probabilities, targets = self._test_probabilities(train), self.targets[self.test]
        groups = np.unique(self.pool.groups[self.test], return_inverse=True)[1]
        bootstrap = GroupBootstrap(np.bincount(groups))
        resampled = [
            self.task.weighted_scores(probabilities, targets, weights) for weights in bootstrap.weights(groups)
        ]
        interval = bootstrap.interval(self.task.score(probabilities, targets), np.concatenate(resampled))
        return Score(self.task.score_name, interval, len(train), len(self.test), int(bootstrap.groups))
