"""Changes to training crops that leave their labels true. The tape itself stretches them in time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.tape import Crops

NOISE_POOL = 1 << 18  # noise is cut from a pool at a random place, since drawing it would take longer than a layer
OFFSET_SHARE = 0.6  # of the noise: this much more is constant over a crop, as another scene or microphone would be


@dataclass(frozen=True)
class TrainingBatch:
    rows: Tensor  # (steps, crops, width + 1)
    targets: Tensor  # (members, labels, crops, tracks, states)
    weights: Tensor  # (members, labels, crops); 0 where a member must not learn


class Augmenter:
    def __init__(self, config: StepConfig, widths: Sequence[int], learns_from: Tensor, seed: int) -> None:
        """`learns_from` is (members, excerpts), and 1 or 0."""
        self.config, self.widths = config, torch.tensor([*widths, 1])
        self.learns_from = F.pad(learns_from, (0, 1))  # excerpt -1 is the padding
        size = NOISE_POOL + config.crop_steps * config.batch_size * (sum(widths) + 1)
        self.pool = torch.from_numpy(np.random.default_rng(seed).standard_normal(size, np.float32))

    def __call__(self, crops: Crops, random: np.random.Generator) -> TrainingBatch:
        config, rows, weights = self.config, crops.rows, self.learns_from[:, crops.excerpts]
        targets = crops.targets * weights[..., None, None]
        if config.mixup:  # each crop gets a part of its neighbour, and of that one's labels
            parts = torch.from_numpy(random.uniform(0, config.mixup, config.batch_size)).float()
            rows = rows.lerp(rows.roll(1, 1), parts[:, None])
            weights = weights.lerp(weights.roll(1, 2), parts)
            targets = targets.lerp(targets.roll(1, 2), parts[:, None, None])
        if config.noise:
            noise, offsets = (self._noise(shape, random) for shape in (rows.shape, rows.shape[1:]))
            rows[..., :-1].addcmul_(
                noise.add(offsets, alpha=OFFSET_SHARE)[..., :-1], rows[..., -1:], value=config.noise
            )
        if config.stream_dropout and len(self.widths) > 2:
            kept = random.random((config.batch_size, len(self.widths))) >= config.stream_dropout
            kept[~kept[:, :-1].any(1)] = True
            gains = torch.from_numpy(kept / (1 - config.stream_dropout)).float()
            gains[:, -1] = 1
            rows *= gains.repeat_interleave(self.widths, 1)
        return TrainingBatch(rows, targets / weights.clamp(min=1e-9)[..., None, None], weights)

    def _noise(self, shape: torch.Size, random: np.random.Generator) -> Tensor:
        return self.pool[int(random.integers(NOISE_POOL)) :][: shape.numel()].view(shape)
