"""A GPU is tried before it is used, and a fault comes with its remedy."""

import numpy as np
import pytest
import torch
from helpers import SMALL, make_clip
from stand_in import stand_in_gpu

from msf.pipeline import MsfError, extract, inspect
from msf.pipeline.backbones import runner
from msf.pipeline.commands import doctor
from msf.pipeline.presets import RecipeOptions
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


@pytest.fixture
def brief_doctor(monkeypatch):
    """With the small network of the other tests, and one flow method of each kind."""
    monkeypatch.setattr(doctor, "NETWORKS", {RecipeOptions(**SMALL).recipes(["flow_x"])[0]: ""})
    monkeypatch.setattr(doctor, "METHODS", ("dis", "tvl1-torch"))
    monkeypatch.setattr(doctor, "_time", lambda *_: 1.0)
    yield doctor.doctor
    runner._shared_runner.cache_clear()


def test_the_doctor_compares_a_gpu_with_the_cpu(brief_doctor):
    with stand_in_gpu():
        diagnosis = brief_doctor()
    assert [check.state for check in diagnosis.checks] == ["ok"] * 3, diagnosis.describe()
    assert all(words in diagnosis.describe() for words in ("Stand-in GPU", "float16; cosine", "from the CPU's"))


def test_the_doctor_finds_wrong_results(brief_doctor, monkeypatch):
    monkeypatch.setattr(doctor, "METHODS", ("dis",))
    monkeypatch.setattr(doctor, "opencv_flow", lambda method, before, after: np.zeros((*before.shape, 2)))
    monkeypatch.setattr(runner.Runner, "__call__", lambda self, inputs: np.ones((len(inputs), 768), np.float16))
    assert brief_doctor(device="cpu").failed == ["resnet18.a1_in1k", "dis flow"]


def test_a_store_records_its_precision_and_keeps_to_float32(tmp_path, caplog):
    def precisions():
        return inspect(store).streams["flow_x"]["precisions"]

    source, store, options = tmp_path / "clips", tmp_path / "store", SMALL | {"streams": "flow_x", "device": "cpu"}
    source.mkdir()
    make_clip(source / "a.mp4")
    devices.announce.cache_clear()
    extract(source, store, **options)
    (fastest,) = precisions()
    assert [line for line in caplog.messages if "Running" in line] == [f"Running on the CPU in {fastest}."]
    with pytest.raises(MsfError, match=r"fewer bits than float32.*--overwrite"):
        extract(source, store, precision="float32", **options)
    assert extract(source, store, precision="float32", overwrite=True, **options).computed == 1
    make_clip(source / "b.mp4", seed=1)
    assert extract(source, store, **options).computed == 1 and precisions() == ["float32"]
