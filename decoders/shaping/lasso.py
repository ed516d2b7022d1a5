"""The recursive LASSO: layer by layer, the taps with which the receptive field best covers the correlation image."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from msf.decoders.shaping.correlation import RADIUS, Correlation, Image, correlate
from msf.pipeline.system.arguments import checked
from msf.pipeline.system.errors import UsageError, check_range

Taps = NDArray[np.int64]  # (taps, 2): offsets along the first and the second axis
SQUARE: Taps = np.array(list(product((-1, 0, 1), repeat=2)))
REACH = 12
NEARER_WINS = 1e-6  # a tie, which the LASSO's path cannot order


@dataclass(frozen=True)
class ShapedLayer:
    taps: Taps
    stride: int  # pixels of the input to one step of this layer, after the poolings before it
    field: Image  # the receptive field up to here, as weights over the correlation image's offsets

    def bound(self, correlation: Correlation, taps: Taps | None = None) -> float:
        """The data's factor in the Gaussian-complexity bound: the RMS difference, in deviations, of the two taps
        that differ most. With `taps`, for those in place of the layer's."""
        offsets = self.taps if taps is None else taps
        return float(np.sqrt(2 * (1 - correlation.at(self.stride * (offsets[:, None] - offsets)).min())))


@checked
def learn_shapes(images: Iterable[ArrayLike], *, layers: int = 4, taps: int = 9, pool: int = 2) -> list[Taps]:
    """Each layer's taps, for a network that pools by `pool` after every layer."""
    return [layer.taps for layer in shape_layers(correlate(images), layers=layers, taps=taps, pool=pool)]


def check_sizes(layers: int, taps: int, pool: int) -> None:
    for name, value, low, high in (("--layers", layers, 1, 16), ("--taps", taps, 3, 49), ("--pool", pool, 1, 4)):
        check_range(name, value, low, high)
    if not taps % 2:
        raise UsageError(f"--taps is {taps}, but must be odd: the centre, and pairs of opposite offsets.")


def shape_layers(correlation: Correlation, *, layers: int, taps: int, pool: int) -> list[ShapedLayer]:
    check_sizes(layers, taps, pool)
    field = np.zeros_like(correlation.image)
    field[RADIUS, RADIUS] = 1
    shaped = []
    for stride in (pool**depth for depth in range(layers)):
        offsets = candidates(correlation.size, stride, taps // 2)
        # C is symmetric, so an offset and its opposite are one atom. The first is the centre.
        atoms = np.stack([_shifted(field, stride * offset) + _shifted(field, -stride * offset) for offset in offsets])
        atoms = atoms.reshape(len(offsets), -1).T
        atoms /= np.linalg.norm(atoms, axis=0) * (1 + NEARER_WINS * np.arange(len(offsets))) + 1e-12
        pairs = offsets[_first_on_path(atoms, correlation.image.ravel(), taps // 2)]
        chosen = np.unique(np.vstack([offsets[:1], pairs, -pairs]), axis=0)
        field = np.mean([_shifted(field, stride * tap) for tap in chosen], axis=0)
        shaped.append(ShapedLayer(chosen, stride, field))
        for axis in (0, 1):  # pooling, kept symmetric about the centre
            steps = np.arange(pool) - (pool - 1) / 2
            shifts = np.eye(2, dtype=int)[axis] * np.append(np.floor(stride * steps), np.ceil(stride * steps))[:, None]
            field = np.mean([_shifted(field, shift) for shift in shifts], axis=0)
    return shaped


def candidates(size: tuple[int, int], stride: int, pairs: int) -> Taps:
    """The centre and one of each pair of opposite offsets, the nearest first, within a third of the image."""
    least = int(np.ceil((np.sqrt(2 * pairs + 1) - 1) / 2))
    rows, columns = (max(least, min(REACH, min(RADIUS // 2, side // 3) // stride)) for side in size)
    half = [offset for offset in product(range(rows + 1), range(-columns, columns + 1)) if offset >= (0, 0)]
    return np.array(sorted(half, key=lambda offset: offset[0] ** 2 + offset[1] ** 2))


def _first_on_path(atoms: Image, target: Image, count: int) -> list[int]:
    """The atoms other than the first that are in use once `count` are. If the path ends early, the nearest fill up."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lars_path

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # of a degenerate atom, which it then leaves out
        path = lars_path(atoms, target, method="lasso", positive=True, max_iter=8 * count + 8)[2][1:]
    in_use = (path > 0).sum(0)
    weights = path[:, np.argmax(in_use >= count) if (in_use >= count).any() else -1]
    return [at + 1 for at in np.argsort(-weights, kind="stable")[:count].tolist()]


def _shifted(field: Image, offset: NDArray[np.int64]) -> Image:
    move = np.array([[1, 0, offset[1]], [0, 1, offset[0]]], np.float64)
    return np.asarray(cv2.warpAffine(field, move, field.shape[::-1], flags=cv2.INTER_NEAREST), np.float64)
