"""What every clip classifier has in common."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from torch import Tensor, nn

from msf.decoders.config import Config
from msf.decoders.data.batch import Batch, is_surely_full
from msf.decoders.data.standardise import Moments, Standardise
from msf.decoders.members import Members
from msf.decoders.scores.metrics import Positions
from msf.decoders.task import Task
from msf.pipeline.system.devices import to_device

CLIPS_FOR_STATISTICS = 4096


class Sample(Protocol):
    """One member's training clips. With the same `limit`, all methods are about the same clips in the same order."""

    @property
    def task(self) -> Task: ...

    def __call__(self, limit: int) -> Iterable[tuple[Batch, Tensor]]:
        """Batches of at most `limit` clips in all, with their targets (clips, classes)."""

    def groups(self, limit: int) -> Positions: ...

    def class_counts(self, limit: int) -> Tensor: ...

    def fit_once(self, module: nn.Module, fit: Callable[[], None]) -> None:
        """Call `fit` to fill in this member of `module`, or copy its twin that was fitted to these clips."""


@dataclass(frozen=True)
class Head:
    logits: Tensor
    weight: float = 1.0
    smoothing: float = 0.0


@dataclass
class Output:
    logits: Tensor  # (members, clips, classes)
    gate: Tensor | None = None  # (members, steps, clips, states): the gate's probabilities
    heads: list[Head] = field(default_factory=list)  # trained in place of `logits`
    penalty: Tensor | float = 0.0  # (members, clips), added to the loss
    alternatives: list[Tensor] = field(default_factory=list)  # the logits under each of `Decoder.alternatives`


class Decoder(nn.Module):
    """Subclasses build their layers from `members`, and define `decode`."""

    one_stream = False  # whether it reads only the first stream
    reads_images = False  # whether it takes that stream's steps and values for a picture
    gates_streams = False  # whether the gate's states are the streams
    epoch = 0

    def __init__(self, members: Members, config: Config, dims: Sequence[int], classes: int) -> None:
        super().__init__()
        self.members, self.config, self.dims, self.classes = members, config, list(dims), classes
        self.standardise = nn.ModuleList(Standardise(members, dim) for dim in dims)

    def decode(self, batch: Batch) -> Output:
        """The features are standardised by now, and zero in a stream that the clip lacks."""
        raise NotImplementedError

    def prepare(self, member: int, sample: Sample) -> None:
        """Fit whatever needs no gradients, on this member's training clips."""
        sample.fit_once(self.standardise, lambda: self._fit_standardisation(member, sample))

    def _fit_standardisation(self, member: int, sample: Sample) -> None:
        moments = [Moments() for _ in self.dims]
        for batch, _ in sample(CLIPS_FOR_STATISTICS):
            for stream, features in enumerate(batch.features):
                real = batch.valid & batch.present[:, None, :, stream]
                moments[stream].add(features.flatten(0, 2) if is_surely_full(real) else features[real])
        for standardise, found in zip(self.standardise, moments, strict=True):
            assert isinstance(standardise, Standardise)
            standardise.fit(member, found)

    def alternatives(self) -> list[Config]:
        """Other configurations that the trained weights also serve. Validation may prefer one of them."""
        return []

    def standardised(self, batch: Batch, members: slice = slice(None)) -> Batch:
        features = batch.features
        if not batch.is_standard:
            features = [standardise(x, members) for standardise, x in zip(self.standardise, features, strict=True)]
        if not is_surely_full(batch.present):
            features = [x * batch.present[:, None, :, stream, None] for stream, x in enumerate(features)]
        return Batch(features, batch.lengths, batch.present, is_standard=True)

    def forward(self, batch: Batch) -> Output:
        return self.decode(self.standardised(batch))

    def drop(self, x: Tensor) -> Tensor:
        """Dropout on (members, ..., clips, dim), with one mask for all of a clip's steps."""
        if not (self.training and self.config.dropout):
            return x
        kept = (self.members.uniform(*x.shape[-2:]) >= self.config.dropout) / (1 - self.config.dropout)
        return x * to_device(kept.to(x.dtype), x.device).view(len(x), *[1] * (x.ndim - 3), *x.shape[-2:])

    def count_parameters(self, *, projections: bool = True) -> int:
        named = self.named_parameters()
        return sum(p.numel() for name, p in named if projections or not name.startswith("project.")) // len(
            self.members
        )


def mean_over_steps(x: Tensor, batch: Batch) -> Tensor:
    """(members, steps, clips, dim) to (members, clips, dim), without the padding."""
    valid = batch.valid
    return (x if is_surely_full(valid) else x * valid[..., None]).sum(1) / batch.lengths[..., None]


def last_step(x: Tensor, lengths: Tensor) -> Tensor:
    return x.gather(1, (lengths - 1)[:, None, :, None].expand(-1, 1, -1, x.shape[-1]))[:, 0]
