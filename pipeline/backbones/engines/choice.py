"""The engine for a network on a device."""

import torch
from torch import Tensor

from msf.pipeline.backbones.engines.blueprint import Blueprint, Engine
from msf.pipeline.backbones.engines.eager import EagerEngine
from msf.pipeline.backbones.engines.preparation import prepared
from msf.pipeline.backbones.engines.samples import is_flat, is_harsh
from msf.pipeline.system.devices import inference_dtype


def engine_for(blueprint: Blueprint, device: torch.device, precision: str = "auto") -> Engine:
    """`precision` is auto or float32. The first use on a kind of CPU takes some seconds."""
    if device.type != "cpu" or not blueprint.takes_pixels:  # OpenVINO's STFT takes far longer than all of Whisper
        return EagerEngine(blueprint, device, torch.float32 if precision == "float32" else inference_dtype(device))
    found = prepared(blueprint, precision)
    if len(found.engines) == 2:
        return GuardedEngine(*found.engines, is_transformer=found.is_transformer)
    return found.engines[0] if found.engines else EagerEngine(blueprint, device, torch.float32)


class GuardedEngine:
    """Gives more bits to the inputs that need them. Only the input itself decides that."""

    def __init__(self, fast: Engine, careful: Engine, *, is_transformer: bool) -> None:
        self.fast, self.careful, self.is_transformer, self.precision = fast, careful, is_transformer, fast.precision

    def __call__(self, batch: Tensor) -> Tensor:
        return torch.cat([self._one(each) for each in batch.split(1)])

    def _one(self, batch: Tensor) -> Tensor:
        if self.precision == "int8" and (is_harsh(batch.numpy()) or (self.is_transformer and is_flat(batch.numpy()))):
            return self.careful(batch)
        features = self.fast(batch)
        return features if features.isfinite().all() else self.careful(batch)
