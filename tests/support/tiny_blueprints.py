"""Small random networks on pixels, for the engines."""

import torch
from torch import nn

from msf.pipeline.backbones.engines.blueprint import Blueprint
from msf.pipeline.backbones.engines.compiled import CompiledEngine, compile_graph, convert
from msf.pipeline.backbones.engines.integer_layers import Inputs, IntegerLayer
from msf.pipeline.backbones.engines.quantisation import replaced

SIDE = 32


class Tiny(nn.Module):
    def __init__(self, kind, gain):
        super().__init__()
        torch.manual_seed(0)
        self.gain, self.stem = gain, nn.Conv2d(3, 32, 4, 4)
        self.places, self.tokens = nn.Identity(), nn.Identity()
        if kind == "cnn":
            self.places = nn.Sequential(nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 64, 1))
        else:
            self.tokens = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 64))
        self.eval().requires_grad_(False)

    def forward(self, pixels):
        images = (pixels.expand(-1, -1, -1, 3).permute(0, 3, 1, 2).float() / 64 - 2) * self.gain
        return self.tokens(self.places(self.stem(images)).flatten(2).mT).mean(1)


def tiny_blueprint(kind, gain=1):
    return Blueprint(
        name=kind, identity=kind, shape=(SIDE, SIDE, 3), build=lambda: Tiny(kind, gain), shows="photographs"
    )


def integers_against_floats():
    """The mean output of a convolution whose inputs are all at their highest level."""
    layer, x = nn.Conv2d(32, 32, 3).requires_grad_(False), torch.ones(1, 32, 8, 8)
    layer.weight.fill_(1)
    network = nn.Sequential(nn.ReLU(), layer)
    with replaced([IntegerLayer(layer, Inputs(torch.zeros(32), torch.ones(32), torch.ones(32) / 2), 1)]):
        graph = convert(network, x)
    engine = CompiledEngine(compile_graph(graph, torch.float32), torch.float32, "int8")
    return engine(x).mean().item(), network(x).mean().item()
