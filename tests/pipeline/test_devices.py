"""A GPU is tried before it is used, and a fault comes with its remedy."""

import pytest
import torch
from stand_in import stand_in_gpu

from msf.pipeline import MsfError
from msf.pipeline.system import devices
from msf.pipeline.system.log import collected_warnings


@pytest.fixture(autouse=True)
def untried():
    yield devices.fault_of.cache_clear(), devices._warn_once.cache_clear()
    devices.fault_of.cache_clear()


def raising(text):
    def function(*_):
        raise RuntimeError(text)

    return function


def test_a_gpu_that_works_is_chosen():
    with stand_in_gpu() as gpu:
        assert devices.choose_device() == torch.device("cuda", 0) and gpu.operations


@pytest.mark.parametrize(
    ("capability", "broken", "replacement", "advice"),
    [
        ((7, 0), "nn.functional.conv2d", raising("no kernel image is available"), "no kernel image.*whl/cu126"),
        ((13, 0), "nn.functional.conv2d", raising("no kernel image is available"), "pip install --upgrade torch"),
        ((9, 0), "nn.functional.conv2d", lambda x, _: x[..., :2, :2].clone(), "a wrong result"),
        ((9, 0), "nn.functional.conv2d", raising("CUDA error: out of memory"), "taken by other programs"),
        ((9, 0), "cuda.is_available", lambda: False, "Update the driver.*whl/cu126"),
    ],
)
def test_a_gpu_that_fails_is_refused_or_passed_over(capability, broken, replacement, advice):
    with stand_in_gpu(capability), pytest.MonkeyPatch.context() as patch, collected_warnings() as warnings:
        patch.setattr(f"torch.{broken}", replacement)
        with pytest.raises(MsfError, match=advice):
            devices.choose_device("cuda")
        assert devices.choose_device().type == devices.choose_device().type == "cpu"
    assert len(warnings) == 1 and warnings[0].startswith("using the CPU, since")


def test_only_cuda_copies_without_waiting():
    with stand_in_gpu() as gpu:
        assert devices.to_device(torch.ones(2), torch.device("cuda", 0)).is_cuda and not gpu.synchronisations


def test_memory_errors_of_mps_are_recognised():
    assert devices.is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 5.56 GB)"))
    assert devices.is_out_of_memory(RuntimeError("Invalid buffer size: 9.75 GB"))
    assert not devices.is_out_of_memory(RuntimeError("shape '[2]' is invalid"))
