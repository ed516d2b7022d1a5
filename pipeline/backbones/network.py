"""What all frozen networks share."""

from itertools import count

from torch import Tensor, nn


class Network(nn.Module):
    """A float32 module from a batch to its features, with no control flow that depends on values. Its kinds:

    pictures    (batch, 3, height, width)            to (batch, dim)
    stacks      (batch, frames, 3, height, width)    to (batch, frames, dim)
    sound       (batch, samples)                     to (batch, steps, dim)

    Pixels come normalised by `mean` and `std`, and samples run from -1 to 1.
    """

    mean: list[float]
    std: list[float]


def as_maps(hidden: Tensor, size: tuple[int, int]) -> Tensor:
    """(batch, channels, rows, columns), from that or from the tokens (batch, tokens, channels) of pictures of `size`.

    The patches are the finest grid that fits; class and register tokens come before them.
    """
    if hidden.ndim == 4:
        return hidden
    grids = ((size[0] // stride, size[1] // stride) for stride in count(1))
    rows, columns = next(grid for grid in grids if grid[0] * grid[1] <= hidden.shape[1])
    return hidden[:, -rows * columns :].mT.unflatten(2, (rows, columns))
