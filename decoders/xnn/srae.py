"""The sparse reconstruction autoencoder (SRAE) and its baselines. The classes are the members of one model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.decoders.data.standardise import Moments
from msf.decoders.learning.loop import Schedule, train
from msf.decoders.members import Linear, Members
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.settings import ExplainSettings
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.log import progress

METHODS = ("SRAE", "NN", "SAE", "Lasso", "CAE")
BATCH_SIZE, BATCHES, POOL = 64, 50, 2048
NOISE = 0.5  # in deviations of each input
USUAL_LOGIT = 25.0
FIRST_WEIGHT, WARM_SHARE = 0.01, 0.7
CLIPS_FOR_AXES = 2048
LASSO_WEIGHT, CONTRACTIVE_WEIGHT, PROBE_STEP = 1.0, 1.0, 0.05


@dataclass(frozen=True)
class Explainer:
    """E for every class. `encode` takes Z to (classes, clips, n), and logit - level is about v.E."""

    mean: Tensor
    axes: Tensor  # (values, inputs)
    encoder: nn.Module
    gain: Tensor  # (classes, 1, n): gives E a deviation of 1, and the sign that speaks for its class
    v: Tensor  # (classes, n)
    level: float  # the usual logit of a class that is not there

    def encode(self, z: Tensor) -> Tensor:
        inputs = (z - self.mean) @ self.axes
        features: Tensor = self.encoder(inputs.expand(len(self.v), -1, -1))
        return features * self.gain

    def additions(self, z: Tensor) -> Tensor:
        """(clips, classes, n): the terms of v.E."""
        return torch.cat([(self.encode(part) * self.v[:, None]).transpose(0, 1) for part in z.split(512)])


class Problem:
    """What all methods train on."""

    def __init__(self, hidden: Hidden, head: Tensor, belongs: Tensor, settings: ExplainSettings) -> None:
        (moments := Moments()).add(hidden.z)
        self.mean, scale = moments.mean_and_scale()
        standard, head = (hidden.z - self.mean) * scale, head / scale[:, None]
        # The encoder reads Z in few directions: all that the logits depend on, and the principal ones.
        sample = standard[:: -(-len(standard) // CLIPS_FOR_AXES)]
        principal = sample.T @ torch.linalg.eigh(sample @ sample.T)[1].flip(1)[:, : settings.components]
        basis = torch.linalg.qr(torch.cat([head, principal], dim=1))[0]
        spread = (standard @ basis).std(0, correction=0)
        spread = spread.clamp(min=0.05 * spread.mean().item() + 1e-6)
        self.axes, self.slopes = scale[:, None] * basis / spread, (head.T @ basis * spread)[..., None]
        self.inputs = standard @ basis / spread
        self.standard, self.scale = standard, scale
        # Of a wide Z, a class reconstructs the values that move its logit most.
        influence = (head * standard.std(0, correction=0)[:, None]).T.abs()
        self.reconstructed = influence.topk(min(settings.reconstructed, influence.shape[1])).indices
        self.level = float(hidden.logits.T[~belongs].median()) if not belongs.all() else 0.0
        # The loss weighs squared logits against fixed terms, so every decoder's are brought to one scale.
        self.unit = float((hidden.logits.T[belongs] - self.level).abs().mean().clamp(min=1e-6)) / USUAL_LOGIT
        self.logits, self.slopes = (hidden.logits.T - self.level) / self.unit, self.slopes / self.unit
        # Each class draws from a pool of which half is its own clips.
        chances = belongs / belongs.sum(1, keepdim=True).clamp(min=1) + 1 / belongs.shape[1]
        self.pool = torch.multinomial(chances, POOL, True, generator=torch.Generator().manual_seed(0))
        self.values = torch.cat(
            [standard[:, own][rows].half() for own, rows in zip(self.reconstructed, self.pool, strict=True)]
        )

    def draw(self, generator: torch.Generator, size: int = BATCH_SIZE) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, logits and values to reconstruct, each (classes, size, ...).

        Clips are blended and shaken, for which the decoder's logit is known too. A decoder is sure of its training
        clips, so without this the explanation would never meet a doubtful one.
        """
        picks = torch.randint(POOL, (2, len(self.pool), size), generator=generator)
        places = picks + POOL * torch.arange(len(self.pool))[:, None]
        rows, share = self.pool.take(places), torch.rand(len(self.pool), size, 1, generator=generator) ** 2 / 2
        pairs = (
            F.embedding(rows, self.inputs),
            self.logits.expand(2, -1, -1).gather(2, rows)[..., None],
            F.embedding(places, self.values),
        )
        inputs, logits, values = (torch.lerp(pair[0].float(), pair[1].float(), share) for pair in pairs)
        noise = NOISE * torch.rand(share.shape, generator=generator) * torch.randn(inputs.shape, generator=generator)
        return inputs + noise, (logits + noise @ self.slopes)[..., 0], values


class Autoencoder(nn.Module):
    def __init__(self, members: Members, inputs: int, outputs: int, settings: ExplainSettings) -> None:
        super().__init__()
        self.encoder = _layers(members, inputs, settings.wide, settings.narrow, settings.x_features)
        self.decoder = _layers(members, settings.x_features, settings.narrow, settings.wide, outputs)
        self.v = nn.Parameter(torch.ones(len(members), settings.x_features, 1))


def fit_explainer(problem: Problem, method: str, settings: ExplainSettings, seed: int) -> Explainer:
    classes = len(problem.logits)
    members = Members([seed * classes + number for number in range(classes)])
    model = Autoencoder(members, problem.inputs.shape[1], problem.reconstructed.shape[1], settings)
    generator = members.generators[0]

    def batches() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        return (problem.draw(generator) for _ in range(BATCHES))

    def loss(batch: tuple[Tensor, Tensor, Tensor], epoch: int) -> Tensor:
        inputs, logits, values = batch
        features = model.encoder(inputs)  # E, (classes, clips, n)
        faithfulness: Tensor = ((features @ model.v)[..., 0] - logits).square().mean(1)
        # At its full weight from the start, it would make every x-feature a copy of the logit.
        faithfulness = faithfulness * math.pow(FIRST_WEIGHT, max(0, 1 - epoch / (WARM_SHARE * settings.epochs)))
        if method == "NN":
            return faithfulness
        errors: Tensor = (model.decoder(features) - values).square().mean(1)  # (classes, values)
        if method == "SRAE":
            sparse_reconstruction = torch.log1p(settings.q * errors).mean(1)
            return faithfulness + settings.beta * sparse_reconstruction + settings.eta * pull_away(features)
        total: Tensor = faithfulness + settings.beta * errors.mean(1)
        if method == "Lasso":
            *_, weights, _ = model.decoder.parameters()  # of its last layer
            return torch.add(total, weights.abs().sum(1).mean(1), alpha=LASSO_WEIGHT)
        if method == "CAE":  # the encoder's squared Jacobian, by one random probe
            moved = model.encoder(inputs + PROBE_STEP * torch.randn(inputs.shape, generator=generator))
            return torch.add(total, ((moved - features) / PROBE_STEP).square().sum(2).mean(1), alpha=CONTRACTIVE_WEIGHT)
        return total

    schedule = Schedule(epochs=settings.epochs, batches=BATCHES, learning_rate=settings.learning_rate, cosine=True)
    with progress(f"Fitting {method}", settings.epochs, "epochs") as advance:
        history = train(model, members, batches, loss, None, schedule, on_epoch=advance)
    if any(map(history.diverged, range(classes))):
        raise MsfError(f"the loss of {method} turned NaN; try a lower learning_rate.")
    return _finished(problem, problem.axes, model.encoder.requires_grad_(False), problem.draw(generator, 1024)[:2])


def raw_explainer(problem: Problem, count: int) -> Explainer:
    """The baseline that learns nothing: for each class, the values of Z that move its logit most."""
    chosen, places = problem.reconstructed[:, :count].unique(return_inverse=True)
    picker = Linear(Members([0] * len(places)), len(chosen), places.shape[1]).requires_grad_(False)
    picker.weight.copy_(F.one_hot(places, len(chosen)).mT)
    picker.bias.zero_()
    axes = F.one_hot(chosen, len(problem.mean)).T.float()
    axes *= problem.scale[:, None]
    inputs = problem.standard[:, chosen].expand(len(places), -1, -1)
    return _finished(problem, axes, picker, (inputs, problem.logits))


def pull_away(features: Tensor) -> Tensor:
    """The mean squared cosine of two x-features over the batch."""
    unit, count = F.normalize(features, dim=1), features.shape[-1]
    return ((unit.mT @ unit).square().sum((1, 2)) - count) / max(1, count * (count - 1))


def _finished(problem: Problem, axes: Tensor, encoder: nn.Module, sample: tuple[Tensor, Tensor]) -> Explainer:
    """v is solved for exactly, with the encoder fixed."""
    features = encoder(sample[0])
    deviation = features.std(1, keepdim=True, correction=0).clamp(min=1e-6)
    v = torch.linalg.lstsq(features / deviation, sample[1][..., None], driver="gelsd").solution.mT
    return Explainer(
        problem.mean, axes, encoder, torch.where(v < 0, -1, 1) / deviation, v[:, 0].abs() * problem.unit, problem.level
    )


def _layers(members: Members, *widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (Linear(members, *pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
