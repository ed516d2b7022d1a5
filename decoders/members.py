"""Many models of one shape as one module: every tensor has a leading axis of members, which never mix.

Small models leave most of a processor idle, and a batched matrix product fills it. Each member draws from its own
random stream, so it trains as it would alone.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn


class Members:
    def __init__(self, seeds: Sequence[int]) -> None:
        self.seeds = list(seeds)
        self.generators = [torch.Generator() for _ in seeds]
        self.restart(epoch=-1)

    def __len__(self) -> int:
        return len(self.seeds)

    def restart(self, *, epoch: int) -> None:
        """An epoch's draws depend only on the seed and its number, so a checkpoint needs no random state."""
        for seed, generator in zip(self.seeds, self.generators, strict=True):
            generator.manual_seed(int(np.random.SeedSequence([seed, epoch + 1]).generate_state(1)[0]))

    def uniform(self, *shape: int) -> Tensor:
        """(members, *shape) in [0, 1), on the CPU, so that every device gets the same numbers."""
        return torch.stack([torch.rand(shape, generator=generator) for generator in self.generators])

    def parameter(self, *shape: int, fan_in: int) -> nn.Parameter:
        """Initialised as `nn.Linear` and `nn.LSTM` do it."""
        return nn.Parameter((2 * self.uniform(*shape) - 1) / fan_in**0.5)


class Linear(nn.Module):
    """(members, ..., inputs) to (members, ..., outputs), computed in the input's precision."""

    def __init__(self, members: Members, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = members.parameter(inputs, outputs, fan_in=inputs)
        self.bias = members.parameter(1, outputs, fan_in=inputs)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(len(x), -1, x.shape[-1])
        return torch.baddbmm(self.bias.to(x.dtype), rows, self.weight.to(x.dtype)).view(*x.shape[:-1], -1)


def member_state(model: nn.Module, member: int) -> dict[str, Tensor]:
    """The state of a model that has only this member."""
    return {name: tensor[member : member + 1].detach().cpu().clone() for name, tensor in model.state_dict().items()}


def load_member(model: nn.Module, member: int, state: Mapping[str, Tensor]) -> None:
    """The reverse of `member_state`. What `state` lacks stays as it is."""
    tensors = model.state_dict()
    for name, tensor in state.items():
        tensors[name][member : member + 1] = tensor
