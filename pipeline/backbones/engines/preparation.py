"""Finding, once for each network and kind of CPU, its fastest form that keeps its features."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from msf.pipeline.backbones.engines.blueprint import Blueprint
from msf.pipeline.backbones.engines.compiled import (
    CompiledEngine,
    compile_graph,
    convert,
    fastest_floats,
    has_integers,
    processor,
)
from msf.pipeline.backbones.engines.quantisation import integer_layers, replaced
from msf.pipeline.backbones.engines.samples import sample_inputs
from msf.pipeline.system.devices import dtype_name
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.log import log
from msf.pipeline.system.tensors import read_tensors, write_tensors

VERSION = 1  # raise it when a network's code or its preparation changes
LEAST_WEIGHTS = 1_000_000  # a smaller network is fast enough as it is
LEAST_COSINE, LEAST_TRANSFORMER_COSINE = 0.995, 0.99
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Prepared:
    engine: CompiledEngine | None  # None leaves it to torch, in `floats`
    floats: torch.dtype
    is_transformer: bool


def cache_folder() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "msf")


def prepared(blueprint: Blueprint, lowest: str) -> Prepared:
    """`lowest` is int8, half (for either type of 16 bits) or float32."""
    identity = [VERSION, blueprint.identity, blueprint.shape, blueprint.shows, lowest, processor()]
    path = cache_folder() / f"{digest_json(identity)}.safetensors"
    with _ONE_AT_A_TIME:
        with suppress(OSError, SafetensorError):
            tensors, (floats, precision, is_transformer) = read_tensors(path)
            engine = CompiledEngine(tensors["compiled"], getattr(torch, floats), precision) if tensors else None
            return Prepared(engine, getattr(torch, floats), is_transformer)
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            result = _prepare(blueprint, lowest)
        engine = result.engine
        facts = [dtype_name(result.floats), engine and engine.precision, result.is_transformer]
        with suppress(MsfError):  # a read-only cache only costs start-up time
            write_tensors(path, {"compiled": engine.compiled} if engine else {}, facts)
        return result


def _prepare(blueprint: Blueprint, lowest: str) -> Prepared:
    module = blueprint.build()
    is_transformer = _weights_in(module, nn.Linear) > _weights_in(module, nn.Conv2d)
    if sum(weight.numel() for weight in module.parameters()) < LEAST_WEIGHTS:
        return Prepared(None, torch.float32, is_transformer)
    log.info(f"Preparing {blueprint.name} for this CPU; later jobs skip this.")
    probes = sample_inputs(blueprint, pictures=8, seed=1)
    with torch.no_grad():
        expected = torch.cat([module(probe[None]) for probe in probes])
    least = LEAST_TRANSFORMER_COSINE if is_transformer else LEAST_COSINE
    for engine in _candidates(blueprint, module, probes, lowest, is_transformer=is_transformer):
        if torch.cosine_similarity(engine(probes), expected, dim=-1).mean() >= (1 + least) / 2:  # room for the worst
            return Prepared(engine, engine.floats, is_transformer)
    return Prepared(None, torch.float32, is_transformer)


def _candidates(
    blueprint: Blueprint, module: nn.Module, probes: Tensor, lowest: str, *, is_transformer: bool
) -> Iterator[CompiledEngine]:
    """The fastest first."""
    half = torch.float32 if lowest == "float32" else fastest_floats()
    try:
        if lowest == "int8" and has_integers():
            samples = sample_inputs(blueprint, pictures=16, seed=0)
            if layers := integer_layers(module, samples, probes):
                with replaced(layers):
                    graph = convert(module, probes[:1])
                # What a CNN keeps in floats is its first layers, where a small signal rides on large offsets.
                floats = half if is_transformer else torch.float32
                yield CompiledEngine(compile_graph(graph, floats), floats, "int8")
        graph = convert(module, probes[:1])
        for floats in dict.fromkeys([half, torch.float32]):
            yield CompiledEngine(compile_graph(graph, floats), floats, dtype_name(floats))
    except Exception as error:  # torch's tracer and OpenVINO's converter raise many kinds
        cause = str(error).strip().rpartition("\n")[2].lstrip("- ")[:100]
        log.info(f"OpenVINO cannot convert {blueprint.name} ({cause}), so it runs more slowly in torch.")


def _weights_in(module: nn.Module, kind: type[nn.Linear | nn.Conv2d]) -> int:
    return sum(math.prod(layer.weight.shape) for layer in module.modules() if isinstance(layer, kind))
