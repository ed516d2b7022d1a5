"""`msf doctor`: what this machine has, and whether the networks and flow methods give the right results on it."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import NDArray

from msf.pipeline.backbones.engines.compiled import processor
from msf.pipeline.backbones.engines.preparation import LEAST_TRANSFORMER_COSINE, cache_folder
from msf.pipeline.backbones.engines.samples import sample_inputs
from msf.pipeline.backbones.runner import blueprint_of, runner_of
from msf.pipeline.cluster.compute import Compute, granted_cpus, granted_memory_bytes
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.flow import METHODS, TORCH_METHODS
from msf.pipeline.flow.batched import BATCH_PAIRS, torch_flow
from msf.pipeline.flow.opencv import opencv_flow
from msf.pipeline.presets import PRESETS, SOUND, VIDEO
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.arguments import command
from msf.pipeline.system.devices import CPU, device_name, dtype_name, fault_of, training_dtype
from msf.pipeline.system.errors import MsfError, first_line
from msf.pipeline.system.log import count, progress
from msf.pipeline.weights import WEIGHTS_FILE

# With the options that download them; the default ones are downloaded here.
NETWORKS = {
    PRESETS["default"]["rgb"]: "",
    PRESETS["default"]["flow_x"]: "",
    PRESETS["paper"]["rgb"]: "--preset paper",
    VIDEO: "--streams video",
    SOUND: "--streams sound",
}
SHIFT_PX, MOST_ERROR_PX, MOST_DIFFERENCE_PX = (2, -1), 0.3, 0.05


@dataclass(frozen=True)
class Check:
    name: str
    state: str  # ok, FAILED or skipped
    finding: str
    milliseconds: float | None = None  # for one picture, stack, window of sound or pair of frames

    def describe(self) -> str:
        took = "" if self.milliseconds is None else f"{self.milliseconds:.1f} ms"
        return f"{self.state:8}{self.name:32}{took:>10}  {self.finding}"


@dataclass(frozen=True)
class Diagnosis:
    machine: dict[str, str]
    checks: list[Check]

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.checks if check.state == "FAILED"]

    def describe(self) -> str:
        facts = [f"{name:10}{fact}" for name, fact in self.machine.items()]
        return "\n".join([*facts, "", *(check.describe() for check in self.checks)])


@command
def doctor(*, device: str = "auto", precision: str = "auto") -> Diagnosis:
    """Report the machine, compare each network and flow method on `device` with the CPU's float32, and time them."""
    chosen = worker_resources(Compute(device=device, precision=precision).device).device
    tried = {
        recipe.network.backbone.name: partial(_check_network, recipe, chosen, precision)
        for recipe in NETWORKS
        if recipe.network
    } | {f"{method} flow": partial(_check_flow, method, chosen) for method in METHODS}
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())] if device == "auto" else []
    checks = [Check(str(gpu), "FAILED", fault) for gpu in gpus if (fault := fault_of(gpu))]
    with progress("Checking", len(tried), "checks") as advance:
        for name, check in tried.items():
            try:
                checks.append(check(name))
            except (MsfError, RuntimeError) as error:
                checks.append(Check(name, "FAILED", first_line(error)))
            advance(1)
    return Diagnosis(_machine(chosen), checks)


def _machine(device: torch.device) -> dict[str, str]:
    cpu, libraries = processor(), ("multistream-fusion", "torch", "openvino", "av")
    held = f", held to {cpu['limit']}" if cpu["limit"] else ""
    cuda = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    return {
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Packages": ", ".join(f"{name} {version(name)}" for name in libraries),
        "CPU": f"{cpu['name']}, {cpu['instructions']}{held}; {count(granted_cpus(), 'core')}",
        "Memory": f"{granted_memory_bytes() / 1e9:.0f} GB",
        "GPUs": f"{torch.cuda.device_count() + torch.backends.mps.is_available()}; this PyTorch has {cuda}",
        "Device": f"{device_name(device)}; decoders train in {dtype_name(training_dtype(device))}",
        "Cache": str(cache_folder()),
    }


def _check_network(recipe: Recipe, device: torch.device, precision: str, name: str) -> Check:
    assert recipe.network
    repository = name if recipe.network.backbone.has_config else f"timm/{name}"
    if NETWORKS[recipe] and not isinstance(try_to_load_from_cache(repository, WEIGHTS_FILE), str):
        return Check(name, "skipped", f"run `msf fetch-weights {NETWORKS[recipe]}` first")
    runner = runner_of(recipe, device, precision)
    blueprint = blueprint_of(recipe.network, of_flow=recipe.flow is not None)
    samples = sample_inputs(blueprint, pictures=2, seed=2)
    found, expected = torch.from_numpy(runner(list(samples.numpy()))).float(), blueprint.build()(samples)
    cosine = torch.cosine_similarity(found.flatten(1), expected.flatten(1)).min().item()
    milliseconds = _time(runner, samples[0].numpy(), runner.batch_size)
    state = "ok" if cosine >= LEAST_TRANSFORMER_COSINE else "FAILED"
    return Check(name, state, f"{runner.precision}; cosine {cosine:.4f} to float32 on the CPU", milliseconds)


def _check_flow(method: str, device: torch.device, name: str) -> Check:
    if method == "raft" and not any(Path(torch.hub.get_dir(), "checkpoints").glob("raft_large*")):
        return Check(name, "skipped", "run `msf fetch-weights --flow raft` first")
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((120, 160)), (0, 0), 2)
    texture = (255 * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8)
    pair, in_torch = np.stack([texture, np.roll(texture, SHIFT_PX, axis=(1, 0))]), method in TORCH_METHODS

    def estimate(pairs: list[NDArray[Any]], on: torch.device = device) -> NDArray[np.float32]:
        return torch_flow(method, on, pairs) if in_torch else opencv_flow(method, *pairs[0])[None]

    field = estimate([pair])[0]
    error = float(np.median(np.linalg.norm(field - SHIFT_PX, axis=-1)))
    is_right, finding = error <= MOST_ERROR_PX, f"{error:.2f} px from a known shift"
    if is_on_gpu := in_torch and device != CPU:
        difference = float(np.linalg.norm(field - estimate([pair], CPU)[0], axis=-1).mean())
        is_right, finding = is_right and difference <= MOST_DIFFERENCE_PX, f"{finding}, {difference:.3f} from the CPU's"
    milliseconds = _time(estimate, pair, BATCH_PAIRS[device.type] // 8 if is_on_gpu else 1)
    return Check(name, "ok" if is_right else "FAILED", finding, milliseconds)


def _time(function: Callable[[list[NDArray[Any]]], object], example: NDArray[Any], batch_size: int) -> float:
    """Milliseconds for each input. The first batch of a shape is slower, so it is the better of two."""
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        function([example] * batch_size)
        seconds.append(time.perf_counter() - started)
    return 1000 * min(seconds) / batch_size
