"""Private torch calls have public stand-ins, and a trial chooses between them."""

import os
import re
import subprocess
import sys

import pytest
import torch
from helpers import ROOT

from msf.pipeline.system import kernels

CAPPED_RUN = """
import numpy as np, torch
from msf.pipeline.backbones.runner import allows_integers, runner_for
from msf.pipeline.presets import CLIP_RESNET50
from msf.pipeline.recipes import Encoding

cpu, encoding = torch.device("cpu"), Encoding(CLIP_RESNET50, 224, 224)
picture = (np.indices((224, 224, 3)).sum(0) // 2).astype(np.uint8)
integer = allows_integers(encoding, cpu, picture)
runner = runner_for(encoding, cpu, integer=integer)
print(runner.dtype, integer, np.isfinite(runner([picture])).all())
"""


def test_an_engine_held_to_avx2_runs_in_float32():
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    result = subprocess.run([sys.executable, "-c", CAPPED_RUN], env=capped, capture_output=True, text=True)
    assert result.stdout.split() == ["torch.float32", "False", "True"], result.stderr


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
