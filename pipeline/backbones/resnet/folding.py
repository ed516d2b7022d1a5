"""Reducing a ResNet to bare convolutions with their batch norms folded in.

The result is a JSON plan and a dict of tensors. It is kept beside the downloaded weights, so later jobs start
without importing timm.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from msf.pipeline.backbones.timm_network import PlainBackbone
from msf.pipeline.system.errors import MsfError
from msf.pipeline.system.hashing import digest_json
from msf.pipeline.system.tensors import read_tensors, write_tensors
from msf.pipeline.weights import Backbone

PLAN_VERSION = 5
SHORTCUTS = ("downsample", "shortcut")

LayerSpec = dict[str, Any]  # a layer's kind and settings, as JSON


class NotFoldableError(Exception):
    """The network has a part that the fast form lacks."""


@dataclass(frozen=True)
class Folded:
    """The `blocks` of the plan each have `main` layers and, if they are residual, `shortcut` layers."""

    plan: dict[str, Any]
    tensors: dict[str, Tensor]


def load_folded(backbone: Backbone) -> Folded:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    identity = [PLAN_VERSION, backbone.name, backbone.weights_digest or backbone.locate().resolve().name]
    path = Path(HF_ASSETS_CACHE, "msf", f"{digest_json(identity)}.safetensors")
    with suppress(OSError, SafetensorError):
        tensors, plan = read_tensors(path)
        return Folded(plan, tensors)
    folded = fold(PlainBackbone(backbone))
    with suppress(MsfError):  # a read-only cache only costs start-up time
        write_tensors(path, folded.tensors, folded.plan)
    return folded


def fold(plain: PlainBackbone) -> Folded:
    network = plain.network
    tensors: dict[str, Tensor] = {}
    heads = 0
    if type(network).__name__ == "ResNet":
        stem = [network.conv1, network.bn1, network.act1, network.maxpool]
        stages = [network.layer1, network.layer2, network.layer3, network.layer4]
    elif type(network).__name__ == "ByobNet" and plain.has_embedding and network.head.qkv is None:
        stem, stages, heads = [network.stem], network.stages, network.head.num_heads
        tensors |= {f"head.{name}": tensor for name, tensor in network.head.state_dict().items()}
    else:
        raise NotFoldableError
    blocks = [{"main": _fold_path(stem, tensors)}]
    stage_ends = list(accumulate(map(len, stages), initial=1))
    for block in (block for stage in stages for block in stage):
        parts = dict(block.named_children())
        shortcut = [parts.pop(name) for name in SHORTCUTS if name in parts]
        blocks.append({"main": _fold_path(list(parts.values()), tensors), "shortcut": _fold_path(shortcut, tensors)})
    return Folded(
        {"blocks": blocks, "stage_ends": stage_ends, "heads": heads, "mean": plain.mean, "std": plain.std}, tensors
    )


def _fold_path(modules: list[nn.Module], tensors: dict[str, Tensor]) -> list[LayerSpec]:
    """Describe a chain of modules as layers, and add their weights to `tensors`."""
    layers: list[LayerSpec] = []
    for module in _leaves(modules):
        if type(module) is nn.Conv2d:
            name = f"conv{len(tensors)}"
            tensors[f"{name}.weight"] = module.weight.data
            tensors[f"{name}.bias"] = (
                module.weight.new_zeros(module.out_channels) if module.bias is None else module.bias
            )
            shape = {key: getattr(module, key) for key in ("stride", "padding", "dilation", "groups")}
            layers.append({"kind": "conv", "name": name, "relu": False, **shape})
        elif isinstance(module, nn.BatchNorm2d):
            weight, bias = f"{layers[-1]['name']}.weight", f"{layers[-1]['name']}.bias"
            assert module.running_mean is not None and module.running_var is not None
            tensors[weight], tensors[bias] = fuse_conv_bn_weights(
                tensors[weight],
                tensors[bias],
                module.running_mean,
                module.running_var,
                module.eps,
                module.weight,
                module.bias,
            )
            tensors[f"{layers[-1]['name']}.spread"] = torch.stack([module.bias, module.weight.abs()])  # mean, deviation
        elif type(module) is nn.ReLU:
            layers[-1]["relu"] = True
        elif type(module) is nn.MaxPool2d and (module.kernel_size, module.stride, module.padding) == (3, 2, 1):
            layers.append({"kind": "max_pool"})
        elif type(module) is nn.AvgPool2d and (module.kernel_size, module.stride, module.padding) == (2, 2, 0):
            layers.append({"kind": "average_pool", "ceil_mode": module.ceil_mode})
        elif type(module) is not nn.Identity:
            raise NotFoldableError
    return layers


def _leaves(modules: list[nn.Module]) -> Iterator[nn.Module]:
    """Modules in running order. Only containers that are known to run their children in order are opened."""
    for module in modules:
        container = isinstance(module, nn.Sequential) or type(module).__name__ in ("ConvNormAct", "DownsampleAvg")
        if not container:
            yield module
        if container or isinstance(module, nn.BatchNorm2d):  # timm's BatchNormAct2d holds its activation
            yield from _leaves(list(module.children()))
