"""A backbone with gradients, which carry a change in its features back to places in its pictures."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from msf.pipeline.backbones.loading import load_network
from msf.pipeline.backbones.runner import resize
from msf.pipeline.backbones.timm_network import PlainBackbone, normalise
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Encoding
from msf.pipeline.system.devices import CPU, training_dtype
from msf.pipeline.system.hashing import digest_bytes

GREY = 128  # no motion, or nothing to see
REMEMBERED_BYTES = 64 << 20


class Tracer:
    """On the CPU. It takes some pictures at a time, which for a video network must be one stack."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.network, self.dtype = encoding, load_network(encoding), training_dtype(CPU)
        self.remembered: dict[tuple[tuple[int, ...], str], Tensor] = {}  # the latest pictures' maps
        for layer in self.network.modules():  # or every pass would convert the weights
            if isinstance(layer, nn.Linear):
                layer.to(self.dtype)
            elif isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.to(self.dtype, memory_format=torch.channels_last)

    def maps_and_slopes(self, pictures: Sequence[Pixels], gradients: Tensor) -> tuple[Tensor, Tensor]:
        """The last maps (pictures, channels, rows, columns) and, with targets first, the derivatives by them.

        `gradients` (pictures, targets, dim) are those of the targets by the features.
        """
        network, by_target = self.network, gradients.transpose(0, 1)
        if isinstance(network, PlainBackbone) and network.is_cut_at_maps:
            hidden, copies = self._remembered_maps(network, pictures), len(by_target)
            # Reading a pool's weights takes longer than using them, so one pass serves a copy for each target.
            with self._autocast():
                features = network.pool(given := torch.cat([hidden] * copies).requires_grad_()).float()
            slopes = torch.autograd.grad(features, given, by_target.flatten(0, 1))[0].split(len(hidden))
        else:
            hidden, features = self._trace(pictures)
            slopes = tuple(torch.autograd.grad(features, hidden, given, retain_graph=True)[0] for given in by_target)
        return self._maps(hidden.detach()), torch.stack([self._maps(slope) for slope in slopes])

    @cached_property
    def grey_maps(self) -> Tensor:
        hidden, _ = self._trace([np.full((2, 2, 3), GREY, np.uint8)] * (self.encoding.frames or 1))
        return self._maps(hidden.detach())

    def _remembered_maps(self, network: PlainBackbone, pictures: Sequence[Pixels]) -> Tensor:
        """A report shows the clips that it has measured, and one picture for several concepts."""
        keys = [(picture.shape, digest_bytes(picture.tobytes())) for picture in pictures]
        if new := {key: picture for key, picture in zip(keys, pictures, strict=True) if key not in self.remembered}:
            with self._autocast():
                self.remembered |= zip(new, network.maps(self._images(list(new.values()))).split(1), strict=True)
        maps = torch.cat([self.remembered[key] for key in keys])
        while len(self.remembered) * maps[0].nbytes > REMEMBERED_BYTES:
            del self.remembered[next(iter(self.remembered))]
        return maps

    def _trace(self, pictures: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        images = self._images(pictures)
        with self._autocast():
            hidden, features = self.network.traced(images[None] if self.encoding.frames else images)
        return hidden, features.flatten(0, -2).float()

    def _images(self, pictures: Sequence[Pixels]) -> Tensor:
        return normalise(resize(pictures, self.encoding), self.network.mean, self.network.std)

    def _autocast(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def _maps(self, hidden: Tensor) -> Tensor:
        return self.network.places(hidden.float(), (self.encoding.height_px, self.encoding.width_px))
