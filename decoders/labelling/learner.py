"""What the labels so far say about a pool of clips. Make a new learner whenever they change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from msf.decoders.labelling.choosing import choose, mixed
from msf.decoders.labelling.clip_model import ClipModel, Knowledge
from msf.decoders.labelling.doubts import left_out_probabilities
from msf.decoders.labelling.holdout import TEST, TRAIN, Labelled, Score
from msf.decoders.labelling.neighbours import ANCHORS
from msf.decoders.labelling.pool import ClipPool
from msf.decoders.labelling.words import Descriptions
from msf.decoders.scaling import unit
from msf.decoders.scores.intervals import GroupBootstrap
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.task import Task

CURVE_POINTS = 8
DOUBT_FALL = 10  # a clip's doubt is exp(-DOUBT_FALL * the lead of its best class)
RARE_SHARE, RARE_WORTH = 0.5, 2  # a class with under this share of the mean's labels is rare, and worth so much more
WRONG_LABEL_ODDS = 0.1  # the prior odds
UNFAMILIAR_COSINE = 0.2  # with the nearest labelled clip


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
    is_likely: bool  # whether a wrong label is a likelier cause than a hard clip


class ClipLearner:
    def __init__(self, pool: ClipPool, labels: Labelled, descriptions: Descriptions | None = None) -> None:
        self.pool, self.labels, self.descriptions = pool, dict(labels), dict(descriptions or {})
        self.classes = sorted({*self.descriptions, *(name for label in labels.values() for name in label.classes)})
        self.task = Task.of([range(len(label.classes)) for label in labels.values()])
        self.labelled = np.array(list(labels), np.int64)
        self.train, self.test = pool.holdout.sides(labels)
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.targets = np.zeros((len(pool), len(self.classes)), bool)
        for position, label in labels.items():
            self.targets[position, [numbers[name] for name in label.classes]] = True

    @cached_property
    def model(self) -> ClipModel:
        """The model that gives guesses, fitted on all labels."""
        return ClipModel(self._knowledge, self.labelled, np.setdiff1d(self._sample, self.labelled))

    @cached_property
    def tested_model(self) -> ClipModel:
        """The model that is scored, fitted on the training labels alone."""
        return self._fit_apart(self.train)

    @cached_property
    def probabilities(self) -> Floats:
        """(clips, classes). There are no columns until two classes are known."""
        if len(self.classes) < 2:
            return np.empty((len(self.pool), 0), np.float32)
        return self.task.probabilities(self.model.logits() / self.model.temperature).numpy()

    def guess(self, position: int) -> tuple[str, ...]:
        return self._names(self.probabilities[position]) if self.probabilities.size else ()

    def suggest(self, number: int, skipped: Sequence[int] = ()) -> list[Suggestion]:
        """Unlabelled clips, the most useful first, with random test clips spread among them.

        Test labels do not steer the choice: it would avoid clips like them, and the score would be too low.
        """
        pool, model = self.pool, self.tested_model
        free, tests = pool.holdout.next(self.labels, skipped, number)
        is_start = model.is_known.sum() < 2 or not len(self.train)
        doubts, is_rare = np.ones(len(pool)), np.zeros(len(pool), bool)
        if not is_start:
            counts = self.targets[self.train].sum(0)
            is_rare = (counts < RARE_SHARE * counts[model.is_known].mean())[model.logits().argmax(1).numpy()]
            doubts = np.exp(-DOUBT_FALL * model.margins()) * np.where(is_rare, RARE_WORTH, 1)
        picks = choose(
            pool.neighbours.smoothed_vectors, self.train, free, doubts[free], pool.groups, number - len(tests)
        )
        nearest = (unit(pool.vectors[picks]) @ unit(pool.vectors[self.train]).T).max(1, initial=0)
        reasons = np.where(nearest < UNFAMILIAR_COSINE, "unfamiliar", np.where(is_rare[picks], "rare", "uncertain"))
        chosen = [
            Suggestion(at, "varied" if is_start else str(why), TRAIN) for at, why in zip(picks, reasons, strict=True)
        ]
        return mixed(chosen, [Suggestion(at, "random", TEST) for at in tests])

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Every label, the most doubted first."""
        labelled, targets = self.labelled, self.targets[self.labelled]
        if targets.any(0).sum() < 2:
            return []
        probabilities = left_out_probabilities(
            self.pool.vectors[labelled], targets, self.pool.groups[labelled], self.task
        )
        # A class's only clip cannot be checked against others.
        is_lone = targets[:, targets.sum(0) == 1].any(1)
        probabilities[is_lone] = targets[is_lone]
        own = np.where(targets, probabilities, 1 - probabilities).min(1)
        is_likely = own < WRONG_LABEL_ODDS / (len(self.classes) - 1) * (1 - own)
        return [
            Doubt(int(labelled[at]), float(own[at]), self._names(probabilities[at]), bool(is_likely[at]))
            for at in np.argsort(own)
        ]

    @cached_property
    def score(self) -> Score | None:
        """The score of `tested_model` on the random test clips; None until some are labelled."""
        return self._score(self.tested_model)

    @cached_property
    def curve(self) -> list[Score]:
        """The score of the first so many training labels, on all of today's test clips. It ends with `score`."""
        if not self.score:
            return []
        sizes = np.unique(np.linspace(0, len(self.train), CURVE_POINTS + 1).round().astype(int))[:-1]
        return [*filter(None, (self._score(self._fit_apart(self.train[:size])) for size in sizes)), self.score]

    @cached_property
    def mistakes(self) -> dict[int, tuple[str, ...]]:
        """The test clips that count against the score, with what the model took them for."""
        if not self.score:
            return {}
        probabilities = self._test_probabilities(self.tested_model)
        wrong = np.flatnonzero(~self.task.is_right(probabilities, self.targets[self.test]))
        return {int(self.test[at]): self._names(probabilities[at]) for at in wrong}

    @cached_property
    def _knowledge(self) -> Knowledge:
        words = self.pool.word_prior(self.classes, self.descriptions)
        return Knowledge(self.pool.neighbours, self.pool.groups, self.targets, self.task, words)

    def _fit_apart(self, train: Positions) -> ClipModel:
        """A model that sees no clip of the test groups, not even an unlabelled one."""
        is_apart = ~self.pool.holdout.is_reserved(self.labels)[self._sample]
        return ClipModel(self._knowledge, train, np.setdiff1d(self._sample[is_apart], train))

    @cached_property
    def _sample(self) -> Positions:
        """The clips whose guesses are learned from."""
        return np.random.default_rng(0).permutation(len(self.pool))[:ANCHORS]

    def _names(self, probabilities: Floats) -> tuple[str, ...]:
        return tuple(self.classes[number] for number in np.flatnonzero(self.task.decide(probabilities[None])[0]))

    def _test_probabilities(self, model: ClipModel) -> Floats:
        return self.task.probabilities(model.logits(self.test)).numpy()

    def _score(self, model: ClipModel) -> Score | None:
        if not len(self.test) or model.is_known.sum() < 2:
            return None
        probabilities, targets = self._test_probabilities(model), self.targets[self.test]
        groups = np.unique(self.pool.groups[self.test], return_inverse=True)[1]
        bootstrap = GroupBootstrap(np.bincount(groups))
        resampled = [self.task.weighted_scores(probabilities, targets, each) for each in bootstrap.weights(groups)]
        interval = bootstrap.interval(self.task.score(probabilities, targets), np.concatenate(resampled))
        return Score(self.task.score_name, interval, len(model.train), len(self.test), int(bootstrap.groups))
