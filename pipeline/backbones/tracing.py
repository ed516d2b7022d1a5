"""A backbone with gradients, which carry a change in its features back to places in its pictures."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.pipeline.backbones.loading import load_network
from msf.pipeline.backbones.runner import resize
from msf.pipeline.backbones.timm_network import normalise
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Encoding
from msf.pipeline.system.devices import training_dtype

GREY = 128  # no motion, or nothing to see


class Tracer:
    """On the CPU. It takes some pictures at a time, which for a video network must be one stack."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.network = encoding, load_network(encoding)
        self.dtype = training_dtype(torch.device("cpu"))

    @torch.no_grad()
    def features(self, pictures: Sequence[Pixels]) -> NDArray[np.float16]:
        return np.asarray(self._trace(pictures)[1].half())

    def maps_and_slopes(self, pictures: Sequence[Pixels], gradients: Tensor) -> tuple[Tensor, Tensor]:
        """The last maps (pictures, channels, rows, columns) and, with targets first, the derivatives by them.

        `gradients` (pictures, targets, dim) are those of the targets by the features.
        """
        hidden, features = self._trace(pictures)
        slopes = [torch.autograd.grad(features, hidden, given, retain_graph=True)[0] for given in gradients.unbind(1)]
        return self._maps(hidden.detach()), torch.stack([self._maps(slope) for slope in slopes])

    @cached_property
    def grey_maps(self) -> Tensor:
        hidden, _ = self._trace([np.full((2, 2, 3), GREY, np.uint8)] * (self.encoding.frames or 1))
        return self._maps(hidden.detach())

    def _trace(self, pictures: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        images = normalise(resize(pictures, self.encoding), self.network.mean, self.network.std)
        with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            hidden, features = self.network.traced(images[None] if self.encoding.frames else images)
        return hidden, features.flatten(0, -2).float()

    def _maps(self, hidden: Tensor) -> Tensor:
        return self.network.places(hidden.float(), (self.encoding.height_px, self.encoding.width_px))
