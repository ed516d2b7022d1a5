"""Ridge regression on rows that come in chunks. The large matrices are built and factorised in place."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
from torch import Tensor

ROWS_AT_A_TIME = 1024  # with fewer, a product waits for memory


class Gram:
    """The sum of x x^T over rows."""

    def __init__(self, dim: int) -> None:
        self.sums, self.rows = torch.zeros(dim, dim), 0
        self.waiting: list[Tensor] = []

    def add(self, rows: Tensor) -> None:
        self.waiting.append(rows)
        self.rows += len(rows)
        if sum(map(len, self.waiting)) >= ROWS_AT_A_TIME:
            self._multiply()

    def lower(self) -> Tensor:
        """Its lower triangle, with zeros above."""
        self._multiply()
        return self.sums

    def _multiply(self) -> None:
        from scipy.linalg.blas import ssyrk  # slow to import, and `predict` does without

        if any(map(len, self.waiting)):
            ssyrk(1, torch.cat(self.waiting).numpy().T, beta=1, c=self.sums.numpy().T, overwrite_c=True)
        self.waiting = []


def ridge(chunks: Iterable[tuple[Tensor, Tensor]], penalty: float) -> Tensor:
    """(inputs, classes), from chunks of inputs and targets. Memory stops growing at the square of the inputs."""
    held, later = list[tuple[Tensor, Tensor]](), iter(chunks)
    for x, y in later:
        held.append((x, y.cpu()))
        if sum(len(x) for x, _ in held) >= x.shape[1]:
            break
    else:  # fewer rows than inputs: the dual problem is the smaller one
        x, y = map(torch.cat, zip(*held, strict=True))
        return x.T @ solve_ridge(gram_of(x), y, penalty)
    gram, moment = Gram(x.shape[1]), torch.zeros(x.shape[1], y.shape[1])
    for x, y in chain(held, later):
        gram.add(x)
        moment.addmm_(x.T, y.cpu())
    return solve_ridge(gram.lower(), moment, penalty)


def gram_of(x: Tensor) -> Tensor:
    """x x^T. NumPy sees that it is symmetric, and does half the work."""
    rows = x.numpy()
    return torch.from_numpy(rows @ rows.T)


def solve_ridge(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
    """It reads the lower triangle of `gram`, and overwrites it."""
    from scipy.linalg import cho_factor, cho_solve

    gram.diagonal().add_(penalty)
    factor = cho_factor(gram.numpy().T, overwrite_a=True, check_finite=False)
    return torch.from_numpy(cho_solve(factor, right.numpy(), check_finite=False))


def solve_each(matrices: Tensor, right: Tensor) -> Tensor:
    """A batch of linear systems. torch's batched LU fails or hangs in MKL from about 150 rows, once threads are set."""
    return torch.from_numpy(np.linalg.solve(matrices.numpy(), right.numpy()))
