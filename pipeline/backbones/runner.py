"""Running a backbone on pictures, stacks or sound, in the fastest form that the network and the device allow."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from msf.pipeline.backbones.engines.blueprint import Blueprint
from msf.pipeline.backbones.engines.choice import engine_for
from msf.pipeline.backbones.loading import load_network
from msf.pipeline.backbones.network import Network
from msf.pipeline.backbones.timm_network import normalise
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.stretching import stretch
from msf.pipeline.recipes import Encoding, Recipe, SoundEncoding
from msf.pipeline.system.errors import UsageError, first_line

BATCH_PIXELS = {"cpu": 224**2, "mps": 32 * 224**2, "cuda": 256 * 224**2}
BATCH_WINDOWS = {"cpu": 1, "mps": 8, "cuda": 32}  # of sound


class Runner:
    def __init__(
        self,
        encoding: Encoding | SoundEncoding,
        device: torch.device,
        precision: str = "auto",
        *,
        of_flow: bool = False,
    ) -> None:
        self.encoding, self.device = encoding, device
        blueprint = blueprint_of(encoding, of_flow=of_flow)
        self.engine = engine_for(blueprint, device, precision)
        self.precision = self.engine.precision
        self.batch_size = BATCH_WINDOWS[device.type]
        if blueprint.takes_pixels:
            self.batch_size = max(1, BATCH_PIXELS[device.type] // math.prod(blueprint.shape[:-1]))

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> NDArray[np.float16]:
        """Pictures of any sizes, each (height, width, 1 or 3), stacks of them, or windows of sound: see `Network`."""
        return np.asarray(self.engine(self._batch(inputs)).half())

    def _batch(self, inputs: Sequence[NDArray[Any]]) -> Tensor:
        if isinstance(self.encoding, SoundEncoding):
            return torch.from_numpy(np.stack(inputs))
        frames = self.encoding.frames
        pictures = [frame for stack in inputs for frame in stack] if frames else inputs
        pixels = resize(pictures, self.encoding, pinned=self.device.type == "cuda")
        return pixels.unflatten(0, (-1, frames)) if frames else pixels


_shared_runner = lru_cache(maxsize=16)(Runner)  # a task uses all of a store's networks in turn


def runner_of(recipe: Recipe, device: torch.device, precision: str = "auto") -> Runner:
    assert recipe.network
    return _shared_runner(recipe.network, device, precision, of_flow=recipe.flow is not None)


class _OnPixels(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        images = normalise(pixels.flatten(0, -4), self.network.mean, self.network.std)
        features: Tensor = self.network(images.unflatten(0, pixels.shape[:2]) if pixels.ndim == 5 else images)
        return features


def blueprint_of(encoding: Encoding | SoundEncoding, *, of_flow: bool = False) -> Blueprint:
    backbone = encoding.backbone
    weights = backbone.weights_digest or backbone.locate().resolve().name  # the hub names what it keeps by a hash
    named = partial(Blueprint, name=backbone.name, identity=asdict(encoding) | {"backbone": [backbone.name, weights]})
    if isinstance(encoding, SoundEncoding):
        return named(shape=(encoding.window,), build=partial(load_network, encoding), shows="sound")
    return named(
        shape=(*filter(None, [encoding.frames]), encoding.height_px, encoding.width_px, 3),
        build=lambda: _OnPixels(load_network(encoding)).eval(),
        shows="flow" if of_flow else "photographs",
    )


def check_encoding(encoding: Encoding | SoundEncoding) -> None:
    """Only a trial tells which sizes and stages a network takes."""
    blueprint = blueprint_of(encoding)
    try:
        blueprint.build()(torch.zeros(1, *blueprint.shape))
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"{encoding.describe()} cannot run ({first_line(error)}). Choose another network or size: without --size "
            "each has its own, and many take only multiples of 32."
        ) from error


def resize(pictures: Sequence[Pixels], encoding: Encoding, *, pinned: bool = False) -> Tensor:
    """To (pictures, height, width, 1 or 3). A reader's pictures have that size already, and are copied only here."""
    shape = (len(pictures), encoding.height_px, encoding.width_px, max(picture.shape[-1] for picture in pictures))
    batch = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
    for place, picture in zip(batch.numpy(), pictures, strict=True):
        place[:] = stretch(picture, encoding.width_px, encoding.height_px)
    return batch
