"""The stand-in GPU refuses what CUDA refuses, and waits where CUDA waits."""

import pytest
import torch
from stand_in import stand_in_gpu


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_mixed_devices_are_refused(mode):
    with stand_in_gpu(), mode():
        x = torch.ones(3, device="cuda")
        assert (x * torch.tensor(2.0)).tolist() == [2, 2, 2] and x.cpu().device.type == "cpu"
        for mixed in (lambda: x + torch.ones(3), lambda: torch.cat([torch.ones(1), x]), lambda: x.cpu()[x.long()]):
            with pytest.raises(RuntimeError, match="same device"):
                mixed()
        with pytest.raises(RuntimeError, match="generator"):
            torch.rand(2, device="cuda", generator=torch.Generator())
        with pytest.raises(TypeError):
            x.numpy()


def test_synchronisations_are_counted():
    with stand_in_gpu() as gpu:
        layer, x = torch.nn.Linear(3, 2).to("cuda"), torch.ones(4, 3).pin_memory().to("cuda", non_blocking=True)
        gpu.synchronisations.clear()
        layer(x)[1:].sum().backward()
        assert layer.weight.grad.is_cuda and not gpu.synchronisations
        _ = x.sum().item(), x[x > 0], x[torch.tensor([0])], torch.tensor([1.0], device=x.device), x.cpu()
        assert gpu.synchronisations.total() == 5
