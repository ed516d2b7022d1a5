"""Private torch calls have public stand-ins, and a trial chooses between them."""

import os
import re
import subprocess
import sys

import pytest
import torch
from helpers import ROOT

from msf.pipeline.system import kernels

CAPPED_RUN = "from msf.pipeline.system.kernels import works; print(works('bfloat16'))"


@pytest.mark.parametrize("instructions", ["AVX2", "AVX512_CORE_VNNI"])
def test_an_engine_that_is_held_below_bfloat16_does_not_emulate_it(instructions):
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    result = subprocess.run([sys.executable, "-c", CAPPED_RUN], env=capped, capture_output=True, text=True)
    assert result.stdout.split() == ["False"], result.stderr


def test_a_call_that_torch_lacks_fails_its_trial(monkeypatch):
    assert kernels.works.__wrapped__("elementwise")
    monkeypatch.delattr(torch, "_foreach_lerp_")
    assert not kernels.works.__wrapped__("elementwise")


@pytest.mark.parametrize("private", [True, False])
def test_elementwise_calls_agree_with_autograd(monkeypatch, private):
    monkeypatch.setattr(kernels, "works", lambda group: private)
    x, gradient = torch.linspace(-2, 2, 7).requires_grad_(), torch.arange(7.0)
    for through, y in ((kernels.through_sigmoid, x.sigmoid()), (kernels.through_tanh, x.tanh())):
        ours = through(gradient, y.detach(), out=torch.empty(7))
        torch.testing.assert_close(ours, torch.autograd.grad(y, x, gradient)[0])
    kernels.lerp_all(tensors := [torch.zeros(1), torch.ones(1)], [torch.full((1,), 4.0)] * 2, 0.25)
    assert torch.cat(tensors).tolist() == [1, 1.75]


def test_no_other_module_makes_a_private_call():
    modules = [file for package in ("pipeline", "decoders") for file in (ROOT / package).rglob("*.py")]
    private = re.compile(r"\btorch\.(ops\.|(\w+\.)*_[a-zA-Z])")
    assert [file.name for file in modules if private.search(file.read_text())] == ["kernels.py"]
