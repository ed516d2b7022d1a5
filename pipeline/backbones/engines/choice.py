"""The engine for a network on a device."""

from functools import cached_property

import torch
from torch import Tensor

from msf.pipeline.backbones.engines.blueprint import Blueprint, Engine
from msf.pipeline.backbones.engines.eager import EagerEngine
from msf.pipeline.backbones.engines.preparation import Prepared, prepared
from msf.pipeline.backbones.engines.samples import is_flat, is_harsh
from msf.pipeline.system.devices import CPU, inference_dtype


def engine_for(blueprint: Blueprint, device: torch.device, precision: str = "auto") -> Engine:
    """`precision` is auto or float32. The first use on a kind of CPU takes some seconds."""
    if device.type != "cpu":
        return EagerEngine(blueprint, device, torch.float32 if precision == "float32" else inference_dtype(device))
    may_round = blueprint.takes_pixels and blueprint.allows_integers
    found = prepared(blueprint, "float32" if precision == "float32" else "int8" if may_round else "half")
    engine = _engine_of(blueprint, found)
    return GuardedEngine(blueprint, engine, found.is_transformer) if engine.precision in GUARDED else engine


def _engine_of(blueprint: Blueprint, found: Prepared) -> Engine:
    return found.engine or EagerEngine(blueprint, CPU, found.floats)


GUARDED = {"int8": "half", "float16": "float32"}  # and what takes the inputs that they would get wrong


class GuardedEngine:
    """Gives more bits to the inputs that need them. Only the input itself decides that."""

    def __init__(self, blueprint: Blueprint, fast: Engine, is_transformer: bool) -> None:
        self.blueprint, self.fast, self.is_transformer, self.precision = blueprint, fast, is_transformer, fast.precision

    @cached_property
    def careful(self) -> Engine:
        return _engine_of(self.blueprint, prepared(self.blueprint, GUARDED[self.precision]))

    def __call__(self, batch: Tensor) -> Tensor:
        return torch.cat([self._one(each) for each in batch.split(1)])

    def _one(self, batch: Tensor) -> Tensor:
        if self.precision == "int8" and (is_harsh(batch.numpy()) or (self.is_transformer and is_flat(batch.numpy()))):
            return self.careful(batch)
        features = self.fast(batch)
        return features if features.isfinite().all() else self.careful(batch)
