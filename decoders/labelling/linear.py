"""Ridge regression on short vectors, with the held-out predictions and the variances that come with it."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from msf.decoders.scores.metrics import Floats, Positions

PENALTY = 0.15  # for vectors of unit length
INTERCEPT = 0.3  # the value of the constant input: so small that the first labels do not set the classes' shares


class Ridge:
    """Fits `targets` (rows, classes) around 0, which is what it predicts far from every row."""

    def __init__(self, vectors: Floats, targets: Floats, weights: Floats, penalty: float = PENALTY) -> None:
        self.inputs, self.targets, self.weights = with_intercept(vectors), targets, weights
        self.penalty, rooted = penalty, self.inputs * np.sqrt(weights, dtype=np.float32)[:, None]
        self.gram = (rooted.T @ rooted).astype(np.float64) + penalty * np.eye(rooted.shape[1])
        self.moment = self.inputs.T @ (targets * weights[:, None]).astype(np.float32)
        self.factor = cho_factor(self.gram)
        self.solution = cho_solve(self.factor, self.moment).astype(np.float32)

    def __call__(self, vectors: Floats) -> Floats:
        return np.asarray(vectors @ self.solution[:-1] + INTERCEPT * self.solution[-1])

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(cho_solve(self.factor, np.eye(len(self.gram))), np.float32)

    def covariance(self, vectors: Floats) -> Floats:
        """(rows, rows): what is still unknown about these vectors' scores, if the regression is read as Bayesian."""
        inputs = with_intercept(vectors)
        return np.asarray(self.penalty * inputs @ self.inverse @ inputs.T)

    def left_out(self) -> Floats:
        """(rows, classes): each row's prediction by the regression on all other rows."""
        leverage = self.weights * np.einsum("ij,ij->i", self.inputs @ self.inverse, self.inputs)
        residuals = self.targets - self.inputs @ self.solution
        return np.asarray(self.targets - residuals / (1 - leverage).clip(min=1e-3)[:, None])

    def cross_validated(self, folds: Positions) -> Floats:
        """(rows, classes): each row's prediction by the regression on the other folds."""
        predicted = np.empty(self.targets.shape, np.float32)
        for held in (folds == fold for fold in np.unique(folds)):
            inputs, weighted = self.inputs[held], self.inputs[held].T * self.weights[held].astype(np.float32)
            factor = cho_factor(self.gram - weighted @ inputs)
            predicted[held] = inputs @ cho_solve(factor, self.moment - weighted @ self.targets[held]).astype(np.float32)
        return predicted


def with_intercept(vectors: Floats) -> Floats:
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=INTERCEPT)
