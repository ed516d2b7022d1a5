"""What all frozen networks share."""

from itertools import count

from torch import Tensor, nn
from torch.nn import functional as F


class Network(nn.Module):
    """A float32 module from a batch to its features, with no control flow that depends on values. Its kinds:

    pictures    (batch, 3, height, width)            to (batch, dim)
    stacks      (batch, frames, 3, height, width)    to (batch, frames, dim)
    sound       (batch, samples)                     to (batch, steps, dim)

    Pixels come normalised by `mean` and `std`, and samples run from -1 to 1.
    """

    mean: list[float]
    std: list[float]

    def traced(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The last activations that tell places apart, and the features as a differentiable function of them.

        A class token reads the patches for the last time in the last block, so a transformer is cut before that.
        """
        found: list[Tensor] = []

        def before(block: nn.Module, given: tuple[Tensor, ...]) -> None:
            found.extend(tokens.requires_grad_() for tokens in given[:1] if tokens.ndim == 3)

        def after(block: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
            found.extend(() if found else [output.requires_grad_()])

        with self.last_block().register_forward_pre_hook(before), self.last_block().register_forward_hook(after):
            features = self(inputs)
        return found[0], features

    def last_block(self) -> nn.Module:
        return last_layer_of(self)

    def places(self, hidden: Tensor, size: tuple[int, int]) -> Tensor:
        """The activations of `traced` as (pictures, channels, rows, columns)."""
        return as_maps(hidden, size)


def last_layer_of(module: nn.Module) -> nn.Module:
    """transformers keeps a network's layers in lists."""
    return [part for part in module.modules() if isinstance(part, nn.ModuleList)][-1][-1]


class OnClassToken(nn.Module):
    """For the MLP of a transformer's last block, where nothing reads the patches any more. It adds nothing to them."""

    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.mlp = mlp

    def forward(self, tokens: Tensor) -> Tensor:
        return F.pad(self.mlp(tokens[:, :1]), [0, 0, 0, tokens.shape[1] - 1])


def as_maps(hidden: Tensor, size: tuple[int, int]) -> Tensor:
    """(batch, channels, rows, columns), from that or from the tokens (batch, tokens, channels) of pictures of `size`.

    The patches are the finest grid that fits; class and register tokens come before them.
    """
    if hidden.ndim == 4:
        return hidden
    grids = ((size[0] // stride, size[1] // stride) for stride in count(1))
    rows, columns = next(grid for grid in grids if grid[0] * grid[1] <= hidden.shape[1])
    return hidden[:, -rows * columns :].mT.reshape(len(hidden), -1, rows, columns)
