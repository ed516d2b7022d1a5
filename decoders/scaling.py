"""Scaling features to a deviation of about 1 and rows to a length of 1, and principal axes. It imports no torch."""

import numpy as np

from msf.decoders.scores.metrics import Floats

DEVIATION_FLOOR = 0.1  # as a share of the mean deviation
SPARE_AXES = 10  # without some, the last principal axes converge slowly
LEAST_DEVIATION = 1e-5  # features with a lower mean deviation are constant


def floored_scale(deviation: Floats) -> Floats:
    """1 / deviation, with a floor: a feature that hardly varies in a sample must not explode on other data."""
    usual = deviation.mean()
    return np.asarray(1 / (deviation + DEVIATION_FLOOR * usual)) if usual > LEAST_DEVIATION else np.ones_like(deviation)


def unit(features: Floats) -> Floats:
    return np.asarray(features / np.linalg.norm(features, axis=-1, keepdims=True).clip(min=1e-6))


def principal_axes(rows: Floats, count: int, *, passes: int = 2) -> Floats:
    """(dim, count), or fewer for few rows, which are centred already. It is approximate, and quick for a few axes."""
    basis: Floats = np.random.default_rng(0).standard_normal((rows.shape[1], count + SPARE_AXES), np.float32)
    for _ in range(passes + 1):  # subspace iteration; scikit-learn's takes longer to import than this to run
        basis = np.linalg.qr(rows.T @ np.linalg.qr(rows @ basis).Q).Q
    return np.asarray(basis @ np.linalg.svd(rows @ basis, full_matrices=False).Vh[:count].T)


def exact_principal_axes(rows: Floats, limit: int) -> Floats:
    """(dim, at most `limit`), without axes along which nothing varies. It is quicker for many axes of few rows."""
    is_wide = rows.shape[1] > len(rows)
    variances, directions = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    count = max(1, min(limit, int((variances > 1e-6 * variances[-1]).sum())))
    directions = directions[:, ::-1][:, :count].copy()
    return unit(directions.T @ rows).T if is_wide else directions
