"""Ridge regression on short vectors, with the variances that come with it.

All of it is NumPy's: SciPy's solvers have threads of their own, and the two sets slow each other down.
"""

import numpy as np

from msf.decoders.scores.metrics import Floats

PENALTY = 0.15  # for vectors of unit length
INTERCEPT = 0.3  # the value of the constant input: so small that the first labels do not set the classes' shares


class Ridge:
    """Fits `targets` (rows, classes) around 0, which is what it predicts far from every row."""

    def __init__(
        self, vectors: Floats, targets: Floats, weights: Floats | None = None, penalty: float = PENALTY
    ) -> None:
        roots = np.sqrt(np.ones(len(vectors)) if weights is None else weights).astype(np.float32)[:, None]
        inputs = _with_intercept(vectors) * roots
        solution = np.linalg.solve(_gram(inputs, penalty), inputs.T @ (targets * roots).astype(np.float32))
        self.weights, self.bias = solution[:-1].astype(np.float32), (INTERCEPT * solution[-1]).astype(np.float32)

    def __call__(self, vectors: Floats) -> Floats:
        return np.asarray(vectors @ self.weights + self.bias)


def posterior_covariance(known: Floats, vectors: Floats) -> Floats:
    """(rows, rows): the covariance of these vectors' scores, once the `known` vectors have labels."""
    inverse, inputs = np.linalg.inv(_gram(_with_intercept(known), PENALTY)), _with_intercept(vectors)
    return np.asarray(inputs @ (PENALTY * inverse).astype(np.float32) @ inputs.T)


def balancing_weights(targets: Floats, weights: Floats) -> Floats:
    """The rows' `weights`, changed so that all classes count alike."""
    totals = weights @ targets
    usual = totals.sum() / (np.count_nonzero(totals) or 1)
    return np.asarray(weights * (targets @ (usual / totals.clip(min=1))))


def _gram(inputs: Floats, penalty: float) -> Floats:
    return np.asarray(inputs.T @ inputs + penalty * np.eye(inputs.shape[1]))


def _with_intercept(vectors: Floats) -> Floats:
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=INTERCEPT)
