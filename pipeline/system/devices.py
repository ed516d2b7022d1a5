"""Choosing the device, and the fastest precision that it really has."""

import re

import torch

from msf.pipeline.system.errors import MsfError, UsageError
from msf.pipeline.system.kernels import works


def choose_device(requested: str = "auto", *, rank: int = 0) -> torch.device:
    """`auto` prefers CUDA, then MPS. Plain `cuda` spreads workers over the visible GPUs by their rank."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", requested):
        raise UsageError(f'unknown device "{requested}"; choose auto, cpu, mps, cuda or cuda:N.')
    if requested == "cpu":
        return torch.device("cpu")
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if requested == "auto":
        requested = "cuda" if gpus else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(requested)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise MsfError("--device mps: PyTorch finds no Apple GPU here.")
    if device.type != "cuda":
        return device
    if (device.index or 0) >= gpus:
        raise MsfError(f"--device {requested}: PyTorch finds {gpus or 'no'} CUDA GPU here; try --device cpu.")
    return device if device.index is not None else torch.device("cuda", rank % gpus)


def has_bfloat16(device: torch.device) -> bool:
    """Only in hardware: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and works("bfloat16")


def has_onednn(device: torch.device) -> bool:
    return device.type == "cpu" and works("convolution")


def inference_dtype(device: torch.device) -> torch.dtype:
    """GPUs take float16, which has three more bits than bfloat16 at the same speed."""
    if device.type == "mps" or (device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)):
        return torch.float16
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def training_dtype(device: torch.device) -> torch.dtype:
    """Never float16, whose gradients would need scaling."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32
