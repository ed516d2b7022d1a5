"""Training a recurrent decoder's projections within a few directions of each stream.

The directions are one for each class, from ridge regression, and the leading principal components. A fold's models
share them. With the classes already drawn apart, a few passes over short vectors do what took many over long ones.
Afterwards the directions are multiplied into the projections, which leaves an ordinary decoder.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from msf.decoders.decoder import Decoder, Sample, mean_over_steps
from msf.decoders.members import Linear
from msf.decoders.models.least_squares import Gram, solve_ridge
from msf.decoders.models.recurrent import Recurrent
from msf.decoders.scaling import principal_axes

CLIPS, STEPS = 12_000, 5  # at most, that the covariance is taken from
WIDEST = 4096  # of a stream whose covariance is affordable
PENALTY = 0.7  # of the ridge regression, for features of unit variance
CLASS_GAIN = 3.0  # the deviation along a class's direction; along a component it is about 1
WHITENING = 0.3  # the power of its deviation that a component is divided by

Transform = Callable[[Tensor], Tensor]


class Directions(nn.Module):
    """Reduces one stream from (members, ..., dim) to (members, ..., classes + components)."""

    basis: Tensor

    def __init__(self, members: int, dim: int, width: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(members, dim, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.unflatten(x.flatten(1, -2) @ self.basis.to(x.dtype), 1, x.shape[1:-1])


class Reduction:
    """It leaves alone a decoder without `reduce`, and streams that are short already."""

    def __init__(self, model: Decoder, device: torch.device) -> None:
        config, self.model = model.config, model
        trains_skip = config.skip and config.skip_path != "ridge"
        is_wanted = config.reduce and isinstance(model, Recurrent) and not trains_skip
        width = model.classes + config.reduce
        self.directions = {
            stream: Directions(len(model.members), dim, width).to(device)
            for stream, dim in enumerate(model.dims)
            if is_wanted and config.reduce < dim <= WIDEST
        }
        self.dims = [width if stream in self.directions else dim for stream, dim in enumerate(model.dims)]

    def prepare(self, member: int, sample: Sample) -> None:
        if self.directions:
            by_stream = nn.ModuleDict({f"directions{stream}": each for stream, each in self.directions.items()})
            sample.fit_once(by_stream, partial(self._fit, member, sample))

    def transforms(self) -> list[Transform]:
        """For each stream, from stored features to what training reads."""
        return [
            nn.Sequential(standardise, self.directions[stream]) if stream in self.directions else standardise
            for stream, standardise in enumerate(self.model.standardise)
        ]

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within the block the model reads reduced streams, and lacks its frozen linear path."""
        model = self.model
        if not (self.directions and isinstance(model, Recurrent)):
            yield
            return
        skip, model.skip = model.skip, None
        for stream, directions in self.directions.items():
            reduced = Linear(model.members, self.dims[stream], model.config.embed)
            model.project[stream] = reduced.to(directions.basis.device)
        yield
        model.skip = skip
        for stream, directions in self.directions.items():
            project = model.project[stream]
            assert isinstance(project, Linear)
            project.weight = nn.Parameter(directions.basis @ project.weight.detach())

    def _fit(self, member: int, sample: Sample) -> None:
        means, targets = {stream: list[Tensor]() for stream in self.directions}, []
        grams = {stream: Gram(self.model.dims[stream]) for stream in self.directions}
        for batch, of_batch in sample(CLIPS):
            batch = self.model.standardised(batch, slice(member, member + 1))
            steps = slice(None, None, -(-batch.valid.shape[1] // STEPS))
            targets.append(of_batch.cpu())
            for stream, x in ((stream, batch.features[stream]) for stream in self.directions):
                means[stream].append(mean_over_steps(x, batch)[0].float().cpu())
                is_real = (batch.valid & batch.present[:, None, :, stream])[:, steps]
                grams[stream].add(x[:, steps][is_real].float().cpu())
        labels = torch.cat(targets)
        for stream, directions in self.directions.items():
            class_means = torch.cat(means[stream]).T @ (labels / labels.sum(0).clamp(min=1))  # (dim, classes)
            lower = grams[stream].lower() / max(1, grams[stream].rows)
            directions.basis[member] = _basis(lower + lower.tril(-1).T, class_means, self.model.config.reduce)


def _basis(covariance: Tensor, class_means: Tensor, components: int) -> Tensor:
    """(dim, classes + components), turned at random, so that dropout takes a little of every direction."""

    def deviations(directions: Tensor) -> Tensor:
        return (directions * (covariance @ directions)).sum(0).clamp(min=1e-6).sqrt()

    of_classes = solve_ridge(covariance.clone(), class_means, PENALTY)
    leading = torch.from_numpy(principal_axes(covariance.numpy(), components))
    leading = leading / deviations(leading).clamp(min=0.1) ** WHITENING
    basis = torch.cat(
        [CLASS_GAIN * of_classes / deviations(of_classes), leading / deviations(leading).square().mean().sqrt()], 1
    )
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((basis.shape[1],) * 2, np.float32)).Q
    return basis @ torch.from_numpy(turn)
