"""What the autoencoders are trained on: the decoder's Z in few directions, its logits, and batches of both."""

import torch
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.data.standardise import Moments
from msf.decoders.scaling import exact_principal_axes
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.settings import ExplainSettings

BATCH_SIZE, BATCHES, POOL = 64, 50, 2048
NOISE = 0.5  # in deviations of each input
USUAL_LOGIT = 25.0
CLIPS_FOR_AXES = 2048


class ExplainerInputs:
    """The decoder's Z and logits, prepared once for all methods."""

    def __init__(self, hidden: Hidden, head: Tensor, belongs: Tensor, settings: ExplainSettings) -> None:
        (moments := Moments()).add(hidden.z)
        self.mean, scale = moments.mean_and_scale()
        standard, head = (hidden.z - self.mean) * scale, head / scale[:, None]
        # The encoder reads Z in few directions: all that the logits depend on, and the principal ones.
        sample = standard[:: -(-len(standard) // CLIPS_FOR_AXES)]
        principal = torch.from_numpy(exact_principal_axes(sample.numpy(), settings.components))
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
        # Each class draws from a pool of which half are clips of that class.
        chances = belongs / belongs.sum(1, keepdim=True).clamp(min=1) + 1 / belongs.shape[1]
        self.pool = torch.multinomial(chances, POOL, True, generator=torch.Generator().manual_seed(0))
        self.values = torch.cat(
            [standard[:, columns][rows].half() for columns, rows in zip(self.reconstructed, self.pool, strict=True)]
        )

    def draw(self, generator: torch.Generator, size: int = BATCH_SIZE) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, logits and values to reconstruct, each (classes, size, ...).

        Inputs get mixup and Gaussian noise; the logit is linear in them, so it stays known. A decoder is sure of its
        training clips, so without this the explanation would never train on a doubtful one.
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
