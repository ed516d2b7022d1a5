"""A linear classifier from a few labels, from words, and from the clips that have neither.

A teacher spreads the labels and the words' guesses over similar clips. Its guesses for the unlabelled clips then train
the classifier, beside the labels, so that a new clip needs no neighbours.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import softmax

from msf.decoders.labelling.linear import Ridge, balancing_weights
from msf.decoders.labelling.neighbours import Neighbours
from msf.decoders.labelling.vectors import Projection
from msf.decoders.labelling.words import WordPrior
from msf.decoders.models.probe import LOGIT_SCALE
from msf.decoders.models.ridge import RidgeDecoder
from msf.decoders.scores.metrics import Floats, Positions, Targets
from msf.decoders.selection.calibration import calibrate
from msf.decoders.task import SingleLabel, Task

GUESS_WEIGHT = 0.3  # of an unlabelled clip, beside a labelled one
LABEL_SHARPNESS, WORD_SHARPNESS = 3.0, 2.0  # from scores with a deviation of 1 to logits
EVENNESS = 0.25  # how far guesses are moved towards classes of equal size, from 0 to 1
WORDS_IN_TEACHER, WORDS_IN_CLASSIFIER = 0.5, 0.15  # the weights of their guesses, and of their scores
SELF_TRAINING_PENALTY = 1.5
GOOD_AGREEMENT = 0.3  # between descriptions and labels (0 is chance), at which descriptions get full weight
TRUST_WORTH_LABELS, LEAST_TRUST = 3, 0.1  # trust starts as if so many labels had agreed
MOST_TAUGHT = 4000  # labels that the teacher and the calibration read
FOLDS = 3
USUAL_TEMPERATURE, TEMPERATURE_WORTH_GROUPS = 2.0, 5


@dataclass(frozen=True)
class Knowledge:
    """The inputs that all models of one pool share. The arrays have a row for each clip."""

    neighbours: Neighbours
    groups: Positions
    targets: Targets  # (clips, classes)
    task: Task
    words: WordPrior

    @cached_property
    def word_guesses(self) -> Floats:
        """(clips, classes): probabilities from the words alone, after one round of training on its own guesses."""
        neighbours, is_described = self.neighbours, self.words.is_described
        if not is_described.any():
            return np.zeros_like(self.words.scores)
        scores = _standard(neighbours.smoothed(self.words.scores))
        vectors = neighbours.smoothed_vectors(neighbours.anchors)
        first = _sharpened(scores[neighbours.anchors], is_described, WORD_SHARPNESS) - is_described / is_described.sum()
        learned = neighbours.smoothed(Ridge(vectors, first, penalty=SELF_TRAINING_PENALTY)(neighbours.vectors))
        return _sharpened(scores + _standard(learned), is_described, WORD_SHARPNESS)


class ClipModel:
    def __init__(self, knowledge: Knowledge, train: Positions, unlabelled: Positions) -> None:
        """Only the labels of `train` are read."""
        self.knowledge, self.train, self.unlabelled = knowledge, train, unlabelled
        targets, is_single = knowledge.targets[train].astype(np.float32), knowledge.task == SingleLabel()
        self.is_known = knowledge.targets[train].any(0) | knowledge.words.is_described
        self.centre = 1 / max(2, targets.shape[1]) if is_single else 0.5
        self.trust = self._trust()
        self.word_weight = WORDS_IN_CLASSIFIER * self.trust
        rows, weights = train, np.ones(len(train), np.float32)
        if is_single and self.is_known.sum() > 1:
            rows, targets = np.concatenate([train, unlabelled]), np.concatenate([targets, self._teach()])
            weights = balancing_weights(targets, np.append(weights, np.full(len(unlabelled), GUESS_WEIGHT)))
        residuals = targets - self.centre - self.word_weight * knowledge.words.scores[rows]
        self.ridge = Ridge(knowledge.neighbours.vectors[rows], residuals, weights)

    def logits(self, positions: Positions | slice = slice(None)) -> torch.Tensor:
        vectors, word_scores = self.knowledge.neighbours.vectors[positions], self.knowledge.words.scores[positions]
        return torch.from_numpy(LOGIT_SCALE * (self.ridge(vectors) + self.word_weight * word_scores)).float()

    def as_decoder(self, projection: Projection) -> RidgeDecoder:
        """An ordinary decoder that gives the same logits from stored features. `projection` made the vectors."""
        words = self.knowledge.words
        on_means = {name: self.word_weight * matrix for name, matrix in words.matrices.items()}
        return projection.decoder(self.ridge.weights, self.ridge.bias + self.word_weight * words.bias, on_means)

    def margins(self) -> Floats:
        """For each clip, the lead of its best class over the second, by a model of the real labels alone."""
        knowledge, train = self.knowledge, self.train
        prior, vectors = self._prior(slice(None)), knowledge.neighbours.vectors
        targets = knowledge.targets[train].astype(np.float32)
        weights = balancing_weights(targets, np.ones(len(train)))
        ridge = Ridge(vectors[train], targets - self.centre - prior[train], weights)
        scores = (ridge(vectors) + prior)[:, self.is_known]
        if knowledge.task != SingleLabel():
            return np.asarray(2 * np.abs(scores).min(1))
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        return np.asarray(first - second)

    @cached_property
    def temperature(self) -> float:
        """The softmax temperature, cross-validated by group. With few groups it stays near the usual one."""
        knowledge, train = self.knowledge, self._taught
        folds = np.unique(knowledge.groups[train], return_inverse=True)[1] % FOLDS
        logits, tested = [], []
        for fold in np.unique(folds):
            held = train[folds == fold]
            is_apart = ~np.isin(knowledge.groups[self.unlabelled], knowledge.groups[held])
            model = ClipModel(knowledge, train[folds != fold], self.unlabelled[is_apart])
            tested.append(held[~knowledge.targets[held][:, ~model.is_known].any(1) & (model.is_known.sum() > 1)])
            logits.append(model.logits(tested[-1]))
        if not sum(map(len, tested)):
            return USUAL_TEMPERATURE
        rows = np.concatenate(tested)
        targets = torch.from_numpy(knowledge.targets[rows]).float()
        found = calibrate(torch.cat(logits), targets, knowledge.task, knowledge.groups[rows])
        share = len(found.group_losses) / (len(found.group_losses) + TEMPERATURE_WORTH_GROUPS)
        return float(found.temperature**share * USUAL_TEMPERATURE ** (1 - share))

    @property
    def _taught(self) -> Positions:
        return self.train[:: 1 + len(self.train) // MOST_TAUGHT]

    def _trust(self) -> float:
        """The weight of the descriptions, from 0 to 1. It falls if their guesses match the labels only by chance."""
        knowledge = self.knowledge
        if not knowledge.words.is_described.any():
            return 0.0
        targets = knowledge.targets[self.train] & knowledge.words.is_described
        chance, guesses = 1 / knowledge.words.is_described.sum(), knowledge.word_guesses[self.train]
        agreement = ((guesses[targets] - chance) / (1 - chance)).sum() / GOOD_AGREEMENT
        return float(np.clip((agreement + TRUST_WORTH_LABELS) / (targets.sum() + TRUST_WORTH_LABELS), LEAST_TRUST, 1))

    def _prior(self, positions: Positions | slice) -> Floats:
        is_described = self.knowledge.words.is_described
        centred = self.knowledge.word_guesses[positions] - is_described / (is_described.sum() or 1)
        return np.asarray(WORDS_IN_TEACHER * self.trust * centred, np.float32)

    def _teach(self) -> Floats:
        """(unlabelled, classes): probabilities."""
        knowledge, train = self.knowledge, self._taught
        if not len(train) or not len(self.unlabelled):
            return knowledge.word_guesses[self.unlabelled]
        targets, smoothed = knowledge.targets[train].astype(np.float32), knowledge.neighbours.smoothed_vectors
        weights = balancing_weights(targets, np.ones(len(train)))
        teacher = Ridge(smoothed(train), targets - self.centre - self._prior(train), weights)
        scores = teacher(smoothed(self.unlabelled)) + self._prior(self.unlabelled)
        return _sharpened(scores, self.is_known, LABEL_SHARPNESS)


def _standard(scores: Floats) -> Floats:
    return scores / max(float(scores.std()), 1e-9)


def _sharpened(scores: Floats, is_known: Targets, sharpness: float) -> Floats:
    known = softmax(sharpness * _standard(scores[:, is_known]), axis=1)
    known /= known.mean(0) ** EVENNESS + 1e-9
    probabilities = np.zeros(scores.shape, np.float32)
    probabilities[:, is_known] = known / known.sum(1, keepdims=True)
    return probabilities
