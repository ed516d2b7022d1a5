"""A stand-in for a CUDA GPU. It computes on the CPU, refuses mixed devices, and counts synchronisations.

    with stand_in_gpu() as gpu:
        train_decoder(store, run, device="cuda")
    gpu.synchronisations        # a Counter of "file:line operation"

Python sees its tensors on `cuda:0`, so the product takes its GPU branches. Torch's C++ sees them on `cpu:1`.
It holds only in the thread that entered it, and knows nothing of a real GPU's kernels, memory or speed.
"""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from msf.decoders.learning import loop

SHOWN, HIDDEN, HOST = torch.device("cuda", 0), torch.device("cpu", 1), torch.device("cpu")
# The host waits for these, since it needs their value or the size of their result.
WAITING = {
    *("_local_scalar_dense", "item", "is_nonzero", "equal", "allclose", "_linalg_check_errors", "_linalg_eigh"),
    *("nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount", "_linalg_svd"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_cpu = SHOWN, True, False

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = cls._make_wrapper_subclass(cls, values.shape, device=HIDDEN, **layout)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError("a tensor of the stand-in GPU was used outside its block, or in another thread")

    def __repr__(self):
        return f"GpuTensor({self.shape}, {self.dtype})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.cpu().numpy(force=True)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.shown = SHOWN if torch.device(device).type == "cuda" else HOST

    device = property(lambda self: self.shown)


class _Names(TorchFunctionMode):
    """Renames the device before torch would look for a driver."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.to:
            args = tuple(map(_hidden, args))
        if "device" in kwargs:
            kwargs["device"] = _hidden(kwargs["device"])
        elif function is torch.Tensor.new_tensor and isinstance(args[0], GpuTensor):
            kwargs["device"] = HIDDEN
        if function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) and kwargs.get("device") == HIDDEN:
            is_there = any(isinstance(each, GpuTensor) for each in args[-1:])
            return function(*args, **kwargs) if is_there else function(*args, **kwargs | {"device": HOST}).to(HIDDEN)
        if function is torch.Tensor.pin_memory:
            return args[0].clone()
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        result = function(*args, **kwargs)
        if (generator := kwargs.get("generator")) is not None and generator.device != result.device:
            raise RuntimeError(f"Expected a '{result.device.type}' device type for generator")
        return result


def _hidden(value):
    return HIDDEN if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value


class StandIn(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.synchronisations, self.operations = Counter(), 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        from_gpu, target = any(isinstance(each, GpuTensor) for each in tensors), kwargs.get("device")
        if (
            not from_gpu
            and target != HIDDEN
            and not any(each is not None and each == HIDDEN for each in _devices(args))
        ):
            return operation(*args, **kwargs)
        if operation.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):  # whole only in inference mode
            with self:
                return operation._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        to_gpu = isinstance(args[0], GpuTensor) if name == "copy_" else from_gpu if target is None else target == HIDDEN
        self.operations += 1
        if _waits(name, args, kwargs, tensors, to_gpu):
            self.synchronisations[f"{_caller()} {name}"] += 1
        plain_args, plain_kwargs = tree_map(_plain, (args, kwargs))
        result = operation(*plain_args, **plain_kwargs)
        if not to_gpu:
            return args[0] if name == "copy_" else result
        if result is None:
            return None
        return return_and_correct_aliasing(operation, args, kwargs, tree_map_only(torch.Tensor, GpuTensor, result))


def _devices(args):
    return [each for each in args if isinstance(each, torch.device)]


def _plain(value):
    return value.held if isinstance(value, GpuTensor) else HOST if isinstance(value, torch.device) else value


def _waits(name, args, kwargs, tensors, to_gpu):
    """Raises where CUDA would."""
    if name in ("_to_copy", "copy_"):
        source = args[name == "copy_"]
        is_blocking = not (kwargs.get("non_blocking") or any(args[2:]))
        return isinstance(source, torch.Tensor) and isinstance(source, GpuTensor) != to_gpu and is_blocking
    indices = [each for each in args[1] if each is not None] if name in INDEXING else []
    on_host = [each for each in tensors if not isinstance(each, GpuTensor) and each.ndim]
    if any(not any(each is index for index in indices) for each in on_host):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")
    is_masked = any(index.dtype == torch.bool for index in indices)
    fills = name != "index" and len(indices) == 1 and args[2].numel() == 1  # torch makes that a masked_fill_
    is_unsized = name == "repeat_interleave" and kwargs.get("output_size") is None
    return name in WAITING or bool(on_host) or (is_masked and not fills) or is_unsized


def _caller():
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("torch", __name__):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


@contextmanager
def stand_in_gpu(capability=(9, 0)):
    gpu, start_autocast = StandIn(), torch.autocast.__init__

    def autocast(self, device_type, *args, **kwargs):
        start_autocast(self, "cpu", *args, **kwargs)

    def synchronize(device=None):
        gpu.synchronisations[f"{_caller()} synchronize"] += 1

    replaced = {
        "cuda.is_available": lambda: True,
        "cuda.device_count": lambda: 1,
        "cuda.get_device_capability": lambda device=None: capability,
        "cuda.get_device_name": lambda device=None: "Stand-in GPU",
        "cuda.get_device_properties": lambda device=None: SimpleNamespace(total_memory=16 << 30),
        "cuda.mem_get_info": lambda device=None: (16 << 30, 16 << 30),
        "cuda.synchronize": synchronize,
        "autocast.__init__": autocast,
        "Generator": _Generator,
        "__future__._swap_module_params_on_conversion": True,  # so that `Module.to` keeps its parameters' identity
    }
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(patch(f"torch.{name}", value))
        stack.enter_context(_Names())
        yield stack.enter_context(gpu)


def waits_in_steps(monkeypatch, train):
    """The synchronisations between one update and the next of the same epoch."""
    waits, step = [], loop._State.step
    with stand_in_gpu() as gpu:

        def counted(state, gradients, schedule, number):
            step(state, gradients, schedule, number)
            if number % schedule.batches:
                waits.append(dict(gpu.synchronisations))
            gpu.synchronisations.clear()

        monkeypatch.setattr(loop._State, "step", counted)
        run = train()
    assert waits
    return run, [found for found in waits if found]
