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

VERSION = 5  # raise it when a network's code or its preparation changes
LEAST_WORK = 1_000_000 * 224**2  # weights times pixels; with less, a network is fast enough as it is
LEAST_COSINE, LEAST_TRANSFORMER_COSINE = 0.995, 0.99
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Prepared:
    """After int8 or float16 comes a second engine, for the inputs that those get wrong. With none, torch runs it."""

    engines: list[CompiledEngine]
    is_transformer: bool


def cache_folder() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "msf")


def prepared(blueprint: Blueprint, precision: str) -> Prepared:
    """`precision` is auto or float32."""
    network = [blueprint.identity, blueprint.shape, blueprint.shows, blueprint.allows_integers]
    path = cache_folder() / f"{digest_json([VERSION, network, precision, processor()])}.safetensors"
    with _ONE_AT_A_TIME:
        if found := _read(path):
            return found
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            found = _prepare(blueprint, precision)
        forms = [[engine.precision, dtype_name(engine.floats)] for engine in found.engines]
        with suppress(MsfError):  # a read-only cache only costs start-up time
            write_tensors(
                path, {each.precision: each.compiled for each in found.engines}, [forms, found.is_transformer]
            )
        return _read(path) or found  # the file's pages are shared with the workers


def _read(path: Path) -> Prepared | None:
    with suppress(OSError, SafetensorError):
        compiled, (forms, is_transformer) = read_tensors(path)
        return Prepared(
            [CompiledEngine(compiled[name], getattr(torch, floats), name) for name, floats in forms], is_transformer
        )
    return None


def _prepare(blueprint: Blueprint, precision: str) -> Prepared:
    module = blueprint.build()
    is_transformer = _weights_in(module, nn.Linear) > _weights_in(module, nn.Conv2d)
    if sum(weight.numel() for weight in module.parameters()) * math.prod(blueprint.shape[:-1]) < LEAST_WORK:
        return Prepared([], is_transformer)
    log.info(f"Preparing {blueprint.name} for this CPU; later jobs skip this.")
    probes = sample_inputs(blueprint, pictures=8, seed=1)
    with torch.no_grad():
        expected = torch.cat([module(probe[None]) for probe in probes])
    least, engines = LEAST_TRANSFORMER_COSINE if is_transformer else LEAST_COSINE, []
    for engine in _candidates(blueprint, module, probes, precision, is_transformer=is_transformer):
        cosines = torch.cosine_similarity(engine(probes), expected, dim=-1)
        if cosines.mean() >= (1 + least) / 2:  # which leaves room for the worst
            engines.append(engine)
            if engine.precision in ("bfloat16", "float32"):
                return Prepared(engines, is_transformer)
    return Prepared([], is_transformer)


def _candidates(
    blueprint: Blueprint, module: nn.Module, probes: Tensor, precision: str, *, is_transformer: bool
) -> Iterator[CompiledEngine]:
    """The fastest first."""
    half = fastest_floats() if precision == "auto" else torch.float32
    try:
        if precision == "auto" and blueprint.allows_integers and has_integers():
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
