"""Running a backbone on uint8 pictures, in the fastest form that the network and the device allow."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.pipeline.backbones.resnet.folding import NotFoldableError, load_folded
from msf.pipeline.backbones.resnet.integer import TOLERANCES, fits_the_levels
from msf.pipeline.backbones.resnet.network import FastBackbone
from msf.pipeline.backbones.timm_network import PlainBackbone, normalise
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Encoding
from msf.pipeline.system.devices import has_bfloat16, has_onednn, inference_dtype
from msf.pipeline.system.errors import MsfError, UsageError, first_line
from msf.pipeline.system.kernels import works

# On a CPU, batches pay only while their activations stay in cache.
BATCH_PIXELS = {"cpu": 4 * 224**2, "mps": 32 * 224**2, "cuda": 256 * 224**2}


class Runner:
    def __init__(self, encoding: Encoding, device: torch.device, dtype: torch.dtype, *, integer: bool) -> None:
        self.encoding, self.device, self.dtype = encoding, device, dtype
        self.batch_size = max(1, BATCH_PIXELS[device.type] // (encoding.height_px * encoding.width_px))
        self.network: FastBackbone | PlainBackbone
        try:
            folded = load_folded(encoding.backbone)
            self.network = FastBackbone(
                folded,
                encoding.stage,
                device,
                dtype,
                onednn=has_onednn(device) and (dtype != torch.bfloat16 or has_bfloat16(device)),
                byte_stages=TOLERANCES[encoding.backbone].byte_stages if integer else None,
            )
        except NotFoldableError:
            self.network = PlainBackbone(encoding.backbone, encoding.stage).to(device)

    @torch.inference_mode()
    def __call__(self, pictures: Sequence[Pixels]) -> NDArray[np.float16]:
        """Pictures of any sizes, each (height, width, 1 or 3), to (pictures, dim)."""
        images = self._images(pictures)
        is_mixed = isinstance(self.network, PlainBackbone) and self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype, enabled=is_mixed):
            features = self.network(images)
        values: NDArray[np.float16] = features[: len(pictures)].half().cpu().numpy()
        if self.dtype == torch.float16 and not np.isfinite(values).all():  # an activation overflowed
            return runner_for(self.encoding, self.device, torch.float32)(pictures)
        return values

    @torch.no_grad()
    def maps(self, pictures: Sequence[Pixels]) -> Tensor:
        """(pictures, channels, rows, columns), which `network.pool` takes to the features."""
        batches = (pictures[start : start + self.batch_size] for start in range(0, len(pictures), self.batch_size))
        maps = torch.cat([self.network.maps(self._images(batch))[: len(batch)] for batch in batches])
        if maps.ndim != 4:
            raise MsfError(f"{self.encoding.backbone.name} has no spatial maps to draw heat on.")
        return maps

    def _images(self, pictures: Sequence[Pixels]) -> Tensor:
        """On a CPU a short batch is filled up, since a new shape would repack the weights."""
        spare = -len(pictures) % self.batch_size if self.device.type == "cpu" else 0
        pixels = resize([*pictures, *[pictures[-1]] * spare], self.encoding)
        pixels = (pixels.pin_memory() if self.device.type == "cuda" else pixels).to(self.device, non_blocking=True)
        return normalise(pixels, self.network.mean, self.network.std)


@lru_cache(maxsize=4)
def runner_for(
    encoding: Encoding, device: torch.device, dtype: torch.dtype | None = None, *, integer: bool = False
) -> Runner:
    return Runner(encoding, device, dtype or inference_dtype(device), integer=integer)


def check_encoding(encoding: Encoding) -> None:
    """Only a trial tells which sizes and stages a network takes."""
    runner = Runner(encoding, torch.device("cpu"), torch.float32, integer=False)
    runner.batch_size = 1
    try:
        runner([np.zeros((2, 2, 3), np.uint8)])
    except (AssertionError, AttributeError, RuntimeError) as error:
        raise UsageError(
            f"{encoding.describe()} cannot run ({first_line(error)}). Transformers take only the size in their name; "
            "CLIP's ResNets take multiples of 32."
        ) from error


def allows_integers(encoding: Encoding, device: torch.device, picture: Pixels) -> bool:
    """The integer network needs VNNI, and bfloat16 for its other layers."""
    suits = encoding.backbone in TOLERANCES and encoding.stage is None and encoding.height_px >= 224
    is_supported = suits and device.type == "cpu" and works("bfloat16") and works("integers")
    return is_supported and fits_the_levels(picture, TOLERANCES[encoding.backbone])


def resize(pictures: Sequence[Pixels], encoding: Encoding) -> Tensor:
    """To (pictures, height, width, 1 or 3): the whole picture, bilinear, without antialiasing.

    It is OpenCV's for every device. Torch rounds otherwise, and that alone takes features to a cosine of 0.97.
    """
    resized = (np.atleast_3d(cv2.resize(picture, (encoding.width_px, encoding.height_px))) for picture in pictures)
    return torch.from_numpy(np.stack(np.broadcast_arrays(*resized)))
