"""Running a backbone on pictures, stacks or sound, in the fastest form that the network and the device allow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.pipeline.backbones.loading import load_network
from msf.pipeline.backbones.network import Network
from msf.pipeline.backbones.resnet.folding import Folded, NotFoldableError, load_folded
from msf.pipeline.backbones.resnet.integer import TOLERANCES, fits_the_levels
from msf.pipeline.backbones.resnet.network import FastBackbone
from msf.pipeline.backbones.timm_network import normalise
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.stretching import stretch
from msf.pipeline.recipes import Encoding, SoundEncoding
from msf.pipeline.system.devices import has_bfloat16, has_onednn, inference_dtype
from msf.pipeline.system.errors import MsfError, UsageError, first_line
from msf.pipeline.system.kernels import works
from msf.pipeline.weights import Backbone

# On a CPU, batches pay only while their activations stay in cache.
BATCH_PIXELS = {"cpu": 4 * 224**2, "mps": 32 * 224**2, "cuda": 256 * 224**2}
BATCH_WINDOWS = {"cpu": 1, "mps": 8, "cuda": 32}  # of sound


class Runner:
    def __init__(
        self, encoding: Encoding | SoundEncoding, device: torch.device, dtype: torch.dtype, *, integer: bool
    ) -> None:
        self.encoding, self.device, self.dtype = encoding, device, dtype
        self.batch_size = BATCH_WINDOWS[device.type]
        if isinstance(encoding, Encoding):
            pixels = encoding.height_px * encoding.width_px * (encoding.frames or 1)
            self.batch_size = max(1, BATCH_PIXELS[device.type] // pixels)
        self.network: FastBackbone | Network
        if isinstance(encoding, Encoding) and (folded := _folded(encoding.backbone)):
            self.network = FastBackbone(
                folded,
                encoding.stage,
                device,
                dtype,
                onednn=has_onednn(device) and (dtype != torch.bfloat16 or has_bfloat16(device)),
                byte_stages=TOLERANCES[encoding.backbone].byte_stages if integer else None,
            )
        else:
            self.network = load_network(encoding).to(device)

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[NDArray[Any]]) -> NDArray[np.float16]:
        """Pictures of any sizes, each (height, width, 1 or 3), stacks of them, or windows of sound: see `Network`."""
        batch = self.batch(inputs)
        is_mixed = isinstance(self.network, Network) and self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype, enabled=is_mixed):
            features = self.network(batch)
        values: NDArray[np.float16] = features[: len(inputs)].half().cpu().numpy()
        if self.dtype == torch.float16 and not np.isfinite(values).all():  # an activation overflowed
            return runner_for(self.encoding, self.device, torch.float32)(inputs)
        return values

    @torch.no_grad()
    def maps(self, pictures: Sequence[Pixels]) -> Tensor:
        """(pictures, channels, rows, columns), which `network.pool` takes to the features."""
        batches = (pictures[start : start + self.batch_size] for start in range(0, len(pictures), self.batch_size))
        maps = torch.cat([self.network.maps(self.batch(batch))[: len(batch)] for batch in batches])
        if maps.ndim != 4:
            raise MsfError(f"{self.encoding.backbone.name} has no spatial maps to draw heat on.")
        return maps

    def batch(self, inputs: Sequence[NDArray[Any]]) -> Tensor:
        """What the network takes. On a CPU a short batch is filled up, since a new shape would repack the weights."""
        inputs = [*inputs, *[inputs[-1]] * (-len(inputs) % self.batch_size if self.device.type == "cpu" else 0)]
        if isinstance(self.encoding, SoundEncoding):
            return torch.from_numpy(np.stack(inputs)).to(self.device)
        frames = self.encoding.frames
        pixels = resize(
            [frame for stack in inputs for frame in stack] if frames else inputs,
            self.encoding,
            pinned=self.device.type == "cuda",
        )
        pixels = (pixels.pin_memory() if self.device.type == "cuda" else pixels).to(self.device, non_blocking=True)
        images = normalise(pixels, self.network.mean, self.network.std)
        return images.unflatten(0, (-1, frames)) if frames else images


@lru_cache(maxsize=16)  # a task uses all of a store's networks in turn
def runner_for(
    encoding: Encoding | SoundEncoding,
    device: torch.device,
    dtype: torch.dtype | None = None,
    *,
    integer: bool = False,
    small_batches: bool = False,
) -> Runner:
    """`small_batches` suit a live source, whose few new pictures a CPU would fill up to a whole batch."""
    runner = Runner(encoding, device, dtype or inference_dtype(device), integer=integer)
    runner.batch_size = max(1, runner.batch_size // 4) if small_batches else runner.batch_size
    return runner


def fetch_backbone(backbone: Backbone) -> None:
    """Download the weights and fold their batch norms once, so that the workers need not each do it."""
    if not _folded(backbone):
        backbone.locate()


def _folded(backbone: Backbone) -> Folded | None:
    with suppress(NotFoldableError):
        return None if backbone.has_config else load_folded(backbone)
    return None


def check_encoding(encoding: Encoding | SoundEncoding) -> None:
    """Only a trial tells which sizes and stages a network takes."""
    if isinstance(encoding, SoundEncoding):
        blank: NDArray[Any] = np.zeros(encoding.window, np.float32)
    else:
        blank = np.zeros((encoding.frames, 2, 2, 3) if encoding.frames else (2, 2, 3), np.uint8)
    try:
        runner = Runner(encoding, torch.device("cpu"), torch.float32, integer=False)
        runner.batch_size = 1
        runner([blank])
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"{encoding.describe()} cannot run ({first_line(error)}). Choose another network or size: without --size "
            "each has its own, and many take only multiples of 32."
        ) from error


def allows_integers(encoding: Encoding, device: torch.device, picture: Pixels) -> bool:
    """The integer network needs VNNI, and bfloat16 for its other layers."""
    suits = encoding.backbone in TOLERANCES and encoding.stage is None and encoding.height_px >= 224
    is_supported = suits and device.type == "cpu" and works("bfloat16") and works("integers")
    return is_supported and fits_the_levels(picture, TOLERANCES[encoding.backbone])


def resize(pictures: Sequence[Pixels], encoding: Encoding, *, pinned: bool = False) -> Tensor:
    """To (pictures, height, width, 1 or 3). A reader's pictures have that size already, and are copied only here."""
    shape = (len(pictures), encoding.height_px, encoding.width_px, max(picture.shape[-1] for picture in pictures))
    batch = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
    for place, picture in zip(batch.numpy(), pictures, strict=True):
        place[:] = stretch(picture, encoding.width_px, encoding.height_px)
    return batch
