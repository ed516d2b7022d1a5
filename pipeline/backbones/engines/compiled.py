"""Every call into OpenVINO, which runs the networks on a CPU."""

import io
import os
import platform
import sys
import threading
import warnings
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from msf.pipeline.system.devices import CPU, has_bfloat16

TYPES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}


@cache
def _openvino() -> Any:
    """It reports its import and each conversion to Intel, unless its telemetry package cannot be imported."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@cache
def _core() -> Any:
    return _openvino().Core()


def processor() -> dict[str, str]:
    """All that a compiled network depends on."""
    return {
        "name": _core().get_property("CPU", "FULL_DEVICE_NAME").strip(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "limit": os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "")),
        "floats": TYPES[fastest_floats()],
        "openvino": _openvino().__version__,
        "torch": torch.__version__,
    }


def fastest_floats() -> torch.dtype:
    """OpenVINO would choose bfloat16 also where it is held to instructions that only emulate it."""
    if has_bfloat16(CPU):
        return torch.bfloat16
    is_half = _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == _openvino().Type.f16  # as on recent ARM
    return torch.float16 if is_half else torch.float32


def has_integers() -> bool:
    """On ARM, OpenVINO lacks 8-bit kernels for many layers."""
    return platform.machine().lower() in ("x86_64", "amd64")


def convert(module: nn.Module, example: Tensor) -> Any:
    """OpenVINO's graph of the module, for inputs of exactly that shape."""
    openvino = _openvino()
    from openvino.frontend.pytorch import ConversionExtension

    def transpose_matrices(node: Any) -> Any:
        *outer, rows, columns = range(len(node.get_input(0).get_partial_shape()))
        return openvino.opset13.transpose(node.get_input(0), [*outer, columns, rows]).outputs()

    lacking = [ConversionExtension("aten.mT.default", transpose_matrices)]
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about torch's own internals, which the user cannot change
        program = torch.export.export(module, (example,))
        return openvino.convert_model(program, input=[list(example.shape)], extension=lacking)


def compile_graph(graph: Any, floats: torch.dtype) -> Tensor:
    """The bytes that a `CompiledEngine` takes. What is not in integers runs in `floats`."""
    compiled = _core().compile_model(graph, "CPU", _settings(floats))
    compiled.export_model(exported := io.BytesIO())
    return torch.frombuffer(exported.getbuffer(), dtype=torch.uint8)


def _settings(floats: torch.dtype) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": TYPES[floats],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,  # each worker would take the same first cores
    }


class CompiledEngine:
    """It takes one input at a time. That is as fast as a batch, and features cannot depend on their neighbours."""

    def __init__(self, compiled: Tensor, floats: torch.dtype, precision: str) -> None:
        self.compiled, self.floats, self.precision = compiled, floats, precision
        self.lock = threading.Lock()

    @cached_property
    def request(self) -> Any:
        content = _openvino().Tensor(self.compiled.numpy(), shared_memory=True)
        return _core().import_model(content, "CPU", _settings(self.floats)).create_infer_request()

    def __call__(self, batch: Tensor) -> Tensor:
        features = []
        with self.lock:
            given, result = self.request.get_input_tensor().data, self.request.get_output_tensor
            for each in batch.numpy():
                given[0] = each
                self.request.infer(share_outputs=True)
                features.append(result().data[0].astype(np.float32))
        return torch.from_numpy(np.stack(features))
