"""Choosing a device that works, the fastest precision that it really has, and using it safely."""

import re
import threading
import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from msf.pipeline.system.errors import MsfError, UsageError, first_line
from msf.pipeline.system.kernels import works
from msf.pipeline.system.log import log

CPU = torch.device("cpu")
REINSTALL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{}"
OLDEST_CAPABILITY = (7, 5)  # that CUDA 13 has kernels for
_MPS_LOCK = threading.RLock()


def choose_device(requested: str = "auto", *, rank: int = 0) -> torch.device:
    """`auto` prefers a GPU that passes its trial. Plain `cuda` spreads workers over the visible GPUs by their rank."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", requested):
        raise UsageError(f'unknown device "{requested}"; choose auto, cpu, mps, cuda or cuda:N.')
    if requested == "cpu":
        return CPU
    gpus = torch.cuda.device_count()  # from the driver, even if it is too old for this PyTorch
    found = "cuda" if gpus else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(found if requested == "auto" else requested)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise MsfError("--device mps: PyTorch finds no Apple GPU here.")
    if device.type == "cuda" and (device.index or 0) >= gpus:
        if not torch.backends.cuda.is_built():
            raise MsfError(f"--device {requested}: this PyTorch has no CUDA. Run: {REINSTALL.format('cu130')}")
        raise MsfError(f"--device {requested}: PyTorch finds {gpus or 'no'} CUDA GPU here; try --device cpu.")
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", rank % gpus)
    if device.type == "cpu" or not (fault := fault_of(device)):
        return device
    if requested != "auto":
        raise MsfError(f"--device {requested}: {fault}")
    _warn_once(f"using the CPU, since {fault}")
    return CPU


@cache
def _warn_once(text: str) -> None:
    log.warning(text)


@cache
def fault_of(device: torch.device) -> str | None:
    """Try a GPU on a known computation. A fault comes with its remedy."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch's own take twenty lines
        if device.type == "cuda" and not torch.cuda.is_available():
            return (
                f"the NVIDIA driver does not start CUDA {torch.version.cuda}, which this PyTorch needs. "
                f"Update the driver (CUDA 13 needs 580), or run: {REINSTALL.format('cu126')}"
            )
        try:
            if _computes_correctly(device):
                return None
            symptom = "a wrong result"
        except RuntimeError as error:
            if is_out_of_memory(error) or "busy or unavailable" in str(error):
                return f"{device} is taken by other programs ({first_line(error)}). Wait, or choose another GPU."
            symptom = first_line(error)
        is_old = device.type == "cuda" and torch.cuda.get_device_capability(device) < OLDEST_CAPABILITY
        remedy = REINSTALL.format("cu126") if is_old else "pip install --upgrade torch torchvision"
        return f"{device_name(device)} fails a trial with this PyTorch ({symptom}). Run: {remedy}"


def _computes_correctly(device: torch.device) -> bool:
    """One kernel each of PyTorch's own, the convolution library's and the matrix library's."""
    with exclusive(device), torch.no_grad():
        images = torch.arange(16.0, device=device).view(1, 1, 4, 4)
        sums = F.conv2d(images, images.new_ones(1, 1, 3, 3)).view(2, 2) / 9
        return (sums @ sums).round().tolist() == [[79, 90], [135, 154]]


@lru_cache(maxsize=1)
def announce(device: torch.device | str, precision: torch.dtype | str) -> None:
    """A command's one line. It is not repeated until it changes."""
    log.info(f"Running on {device if isinstance(device, str) else device_name(device)} in {dtype_name(precision)}.")


def announce_training(device: torch.device) -> None:
    announce(device, training_dtype(device))


def dtype_name(dtype: str | torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return "the CPU" if device.type == "cpu" else "the Apple GPU"


def has_bfloat16(device: torch.device) -> bool:
    """Only in hardware: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and works("bfloat16")


def inference_dtype(device: torch.device) -> torch.dtype:
    """GPUs take float16, which has three more bits than bfloat16 at the same speed."""
    if device.type == "mps" or (device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)):
        return torch.float16
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def training_dtype(device: torch.device) -> torch.dtype:
    """Never float16, whose gradients would need scaling."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Only CUDA copies without waiting, from pinned memory. MPS would read memory that may be gone by then."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def exclusive(device: torch.device) -> AbstractContextManager[object]:
    """Hold this around a thread's work on the device. Two threads on MPS at once can abort the process."""
    return _MPS_LOCK if device.type == "mps" else nullcontext()


def is_out_of_memory(error: BaseException) -> bool:
    """MPS, and CUDA's libraries, raise a plain RuntimeError."""
    signs = re.search(r"out of memory|Invalid buffer size|_ALLOC_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError) or (isinstance(error, RuntimeError) and signs is not None)
