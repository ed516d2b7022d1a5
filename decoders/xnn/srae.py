"""The sparse reconstruction autoencoder (SRAE) and its baselines. The classes are the members of one model.

loss = faithfulness + beta * sparse reconstruction + eta * pull-away
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Linear, Members
from msf.decoders.xnn.inputs import BATCHES, ExplainerInputs
from msf.decoders.xnn.settings import ExplainSettings
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import progress

METHODS = ("SRAE", "NN", "SAE", "Lasso", "CAE")
FIRST_WEIGHT, WARM_SHARE = 0.01, 0.7
LASSO_WEIGHT, CONTRACTIVE_WEIGHT, PROBE_STEP = 1.0, 1.0, 0.05


@dataclass(frozen=True)
class Explainer:
    """E for every class. `encode` takes Z to (classes, clips, n), and logit - level is about v.E."""

    mean: Tensor
    axes: Tensor  # (values, inputs)
    encoder: nn.Module
    gain: Tensor  # (classes, 1, n): gives E a deviation of 1, and the sign that raises its class's logit
    v: Tensor  # (classes, n)
    level: float  # the usual logit of a class that is not there

    def encode(self, z: Tensor) -> Tensor:
        inputs = (z - self.mean) @ self.axes
        features: Tensor = self.encoder(inputs.expand(len(self.v), -1, -1))
        return features * self.gain

    def additions(self, z: Tensor) -> Tensor:
        """(clips, classes, n): the terms of v.E."""
        return torch.cat([(self.encode(part) * self.v[:, None]).transpose(0, 1) for part in z.split(512)])


class Autoencoder(nn.Module):
    """E = encoder(Z) are the x-features of a class, and v.E imitates its logit y. Each loss is (classes,)."""

    def __init__(self, members: Members, inputs: int, outputs: int, settings: ExplainSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = _layers(members, inputs, settings.wide, settings.narrow, settings.x_features)
        self.decoder = _layers(members, settings.x_features, settings.narrow, settings.wide, outputs)
        self.v = nn.Parameter(torch.ones(len(members), settings.x_features, 1))

    def faithfulness(self, e: Tensor, y: Tensor) -> Tensor:
        """The mean over clips of (v.E - y)^2."""
        return ((e @ self.v)[..., 0] - y).square().mean(1)

    def reconstruction_errors(self, e: Tensor, z: Tensor) -> Tensor:
        """(classes, values): for each value k, the mean over clips of (decoder(E)_k - Z_k)^2."""
        errors: Tensor = self.decoder(e) - z
        return errors.square().mean(1)

    def sparse_reconstruction(self, e: Tensor, z: Tensor) -> Tensor:
        """The mean over k of log(1 + q error_k). The log favours reconstructing a few values well."""
        return torch.log1p(self.settings.q * self.reconstruction_errors(e, z)).mean(1)

    def lasso(self) -> Tensor:
        """The L1 norm of the weights of the decoder's last layer, as a mean over its outputs."""
        *_, weights, _ = self.decoder.parameters()
        return weights.abs().sum(1).mean(1)

    def contraction(self, x: Tensor, e: Tensor, generator: torch.Generator) -> Tensor:
        """|dE/dx|^2, estimated by a finite difference in one random direction."""
        moved: Tensor = self.encoder(x + PROBE_STEP * torch.randn(x.shape, generator=generator))
        return ((moved - e) / PROBE_STEP).square().sum(2).mean(1)


def fit_explainer(prepared: ExplainerInputs, method: str, settings: ExplainSettings, seed: int) -> Explainer:
    classes = len(prepared.logits)
    members = Members([seed * classes + number for number in range(classes)])
    model = Autoencoder(members, prepared.inputs.shape[1], prepared.reconstructed.shape[1], settings)
    generator = members.generators[0]

    def batches() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        return (prepared.draw(generator) for _ in range(BATCHES))

    def loss(batch: tuple[Tensor, Tensor, Tensor], epoch: int) -> Tensor:
        x, y, z = batch
        e = model.encoder(x)  # (classes, clips, n)
        # Faithfulness is warmed up: at its full weight from the start, every x-feature would copy the logit.
        total = model.faithfulness(e, y) * math.pow(FIRST_WEIGHT, max(0, 1 - epoch / (WARM_SHARE * settings.epochs)))
        if method == "SRAE":
            return total + settings.beta * model.sparse_reconstruction(e, z) + settings.eta * pull_away(e)
        if method != "NN":
            total = total + settings.beta * model.reconstruction_errors(e, z).mean(1)
        if method == "Lasso":
            total = total + LASSO_WEIGHT * model.lasso()
        if method == "CAE":
            total = total + CONTRACTIVE_WEIGHT * model.contraction(x, e, generator)
        return total

    schedule = Schedule(epochs=settings.epochs, batches=BATCHES, learning_rate=settings.learning_rate, cosine=True)
    with progress(f"Fitting {method}", settings.epochs, "epochs") as advance:
        history = train(model, members, batches, loss, None, schedule, on_epoch=advance)
    if any(map(history.diverged, range(classes))):
        raise MsfError(f"the loss of {method} turned NaN; try a lower learning_rate.")
    return _with_exact_v(
        prepared, prepared.axes, model.encoder.requires_grad_(False), prepared.draw(generator, 1024)[:2]
    )


def raw_explainer(prepared: ExplainerInputs, count: int) -> Explainer:
    """The baseline that learns nothing: for each class, the values of Z that move its logit most."""
    chosen, places = prepared.reconstructed[:, :count].unique(return_inverse=True)
    picker = Linear(Members([0] * len(places)), len(chosen), places.shape[1]).requires_grad_(False)
    picker.weight.copy_(F.one_hot(places, len(chosen)).mT)
    picker.bias.zero_()
    axes = F.one_hot(chosen, len(prepared.mean)).T.float()
    axes *= prepared.scale[:, None]
    inputs = prepared.standard[:, chosen].expand(len(places), -1, -1)
    return _with_exact_v(prepared, axes, picker, (inputs, prepared.logits))


def pull_away(features: Tensor) -> Tensor:
    """The mean over pairs i != j of cos(E_i, E_j)^2, where E_i is x-feature i over the batch."""
    unit, count = F.normalize(features, dim=1), features.shape[-1]
    return ((unit.mT @ unit).square().sum((1, 2)) - count) / max(1, count * (count - 1))


def _with_exact_v(
    prepared: ExplainerInputs, axes: Tensor, encoder: nn.Module, sample: tuple[Tensor, Tensor]
) -> Explainer:
    """v is solved for exactly, with the encoder fixed."""
    features = encoder(sample[0])
    deviation = features.std(1, keepdim=True, correction=0).clamp(min=1e-6)
    v = torch.linalg.lstsq(features / deviation, sample[1][..., None], driver="gelsd").solution.mT
    return Explainer(
        prepared.mean,
        axes,
        encoder,
        torch.where(v < 0, -1, 1) / deviation,
        v[:, 0].abs() * prepared.unit,
        prepared.level,
    )


def _layers(members: Members, *widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (Linear(members, *pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
