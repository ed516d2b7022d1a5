"""A network as torch runs it: on a GPU, and on a CPU for sound, or where OpenVINO cannot convert it."""

from functools import cached_property

import torch
from torch import Tensor, nn

from msf.pipeline.backbones.engines.blueprint import Blueprint
from msf.pipeline.system.devices import dtype_name, exclusive, to_device


class EagerEngine:
    def __init__(self, blueprint: Blueprint, device: torch.device, dtype: torch.dtype) -> None:
        self.blueprint, self.device, self.dtype, self.precision = blueprint, device, dtype, dtype_name(dtype)

    @cached_property
    def module(self) -> nn.Module:
        return self.blueprint.build().to(self.device)

    def __call__(self, batch: Tensor) -> Tensor:
        with exclusive(self.device), torch.no_grad():
            module, batch = self.module, to_device(batch, self.device)
            with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
                features: Tensor = module(batch).float().cpu()
            has_overflowed = self.dtype == torch.float16 and not features.isfinite().all()
            return module(batch).cpu() if has_overflowed else features
