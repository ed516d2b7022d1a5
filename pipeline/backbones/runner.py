"""Running a backbone on uint8 pictures, in the fastest form that the network and the device allow."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.backbones.fast import FastBackbone
from msf.pipeline.backbones.folding import NotFoldableError, load_folded
from msf.pipeline.backbones.plain import PlainBackbone, normalise
from msf.pipeline.devices import has_onednn, inference_dtype
from msf.pipeline.errors import MsfError, first_line
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Encoding

# On a CPU, batches pay only while their activations stay in cache.
BATCH_PIXELS = {"cpu": 4 * 224**2, "mps": 32 * 224**2, "cuda": 256 * 224**2}


class Runner:
    def __init__(self, encoding: Encoding, device: torch.device, dtype: torch.dtype) -> None:
        self.encoding, self.device, self.dtype = encoding, device, dtype
        self.batch_size = max(1, BATCH_PIXELS[device.type] // (encoding.height_px * encoding.width_px))
        self.network: FastBackbone | PlainBackbone
        try:
            folded = load_folded(encoding.backbone)
            self.network = FastBackbone(folded, encoding.stage, device, dtype, onednn=has_onednn(device))
        except NotFoldableError:
            self.network = PlainBackbone(encoding.backbone, encoding.stage).to(device)

    @torch.inference_mode()
    def __call__(self, pictures: Sequence[Pixels]) -> NDArray[np.float16]:
        """Pictures of any sizes, each (height, width, 1 or 3), to (pictures, dim)."""
        images = normalise(resize(pictures, self.encoding, self.device), self.network.mean, self.network.std)
        if isinstance(self.network, FastBackbone):
            features = self.network(images)
        else:
            try:
                with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
                    features = self.network(images)
            except (AssertionError, AttributeError) as error:  # timm's way to refuse a size, or a stage
                raise MsfError(f"{self.encoding.describe()} cannot run: {first_line(error)}") from error
        values: NDArray[np.float16] = features.half().cpu().numpy()
        if self.dtype == torch.float16 and not np.isfinite(values).all():  # an activation overflowed
            return runner_for(self.encoding, self.device, torch.float32)(pictures)
        return values


@lru_cache(maxsize=4)
def runner_for(encoding: Encoding, device: torch.device, dtype: torch.dtype | None = None) -> Runner:
    return Runner(encoding, device, dtype or inference_dtype(device))


def resize(pictures: Sequence[Pixels], encoding: Encoding, device: torch.device) -> Tensor:
    """To (pictures, height, width, 3) on the device: the whole picture, bilinear, as `cv2.resize` does it."""
    parts = []
    for _, run in groupby(pictures, key=lambda picture: picture.shape):
        pixels = torch.from_numpy(np.stack(list(run)))
        if device.type != "cpu":  # bytes travel; only the CPU can interpolate them as they are
            pixels = (pixels.pin_memory() if device.type == "cuda" else pixels).to(device, non_blocking=True).float()
        planes = pixels.expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)
        parts.append(
            F.interpolate(planes, (encoding.height_px, encoding.width_px), mode="bilinear").permute(0, 2, 3, 1)
        )
    return torch.cat(parts)
