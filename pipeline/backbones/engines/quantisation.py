"""Choosing which of a network's layers go to 8 bits, by what each would do to the features of sample pictures.

A layer's error `e` moves the normalised features by `J e`. One backward pass from a random direction gives, for every
layer at once, a number whose square estimates `|J e|^2`, which is twice the loss in cosine.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msf.pipeline.backbones.engines.integer_layers import Inputs, IntegerLayer, IntegerStem, Layer

StandIn = IntegerLayer | IntegerStem

LEAST_CHANNELS, LEAST_PLACES = 16, 8  # a smaller layer gains little, and shows little of its range
LOSS_PER_WORK = 0.02  # a layer with a tenth of the arithmetic may lose a tenth of this cosine; most lose far less
HEADROOM_LOSS = 0.0005  # the cosine that all layers together spend on more room than the least
MOST_HEADROOM = 6.0
EARLY_DEPTH, EARLY_CAUTION = 0.1, 4  # smooth footage loses more in the first layers than the samples do
MOST_VALUES = 200_000_000  # of all layers' outputs; the backward pass keeps a few times as many


def integer_layers(network: nn.Module, samples: Tensor, probes: Tensor) -> list[StandIn]:
    """The samples give the ranges, and the probes the errors."""
    inputs, work, values = _observe(network, samples)
    if not inputs or values > MOST_VALUES:
        return []
    depths = {layer: at / len(inputs) for at, layer in enumerate(inputs)}
    least = {layer: _least_headroom(seen, depths[layer]) for layer, seen in inputs.items()}
    trials = {layer: _stand_in(layer, seen, least[layer]) for layer, seen in inputs.items()}
    chosen = []
    for layer, (loss, rounding_loss) in _losses(network, trials, probes).items():
        is_early = depths[layer] < EARLY_DEPTH and not _is_stem(layer)
        if loss * (EARLY_CAUTION if is_early else 1) <= LOSS_PER_WORK * work[layer] / work.total():
            more = (HEADROOM_LOSS / len(trials) / (rounding_loss + 1e-12)) ** 0.5
            chosen.append(_stand_in(layer, inputs[layer], min(least[layer] * max(more, 1), MOST_HEADROOM)))
    return chosen


def _stand_in(layer: Layer, inputs: Inputs, headroom: float) -> StandIn:
    return IntegerStem(layer, inputs) if _is_stem(layer) else IntegerLayer(layer, inputs, headroom)


def _least_headroom(inputs: Inputs, depth: float) -> float:
    """Deep units answer to things that the samples do not show."""
    return 1 + 2.5 * depth**3 if inputs.is_rectified else 1.25 + 0.25 * depth


@contextmanager
def replaced(layers: Iterable[StandIn]) -> Iterator[None]:
    """The layers keep their place and their attributes, which a network's own code may read."""
    with ExitStack() as stack:
        for each in layers:
            vars(each.layer)["forward"] = each
            stack.callback(vars(each.layer).pop, "forward")
        yield


@torch.no_grad()
def _observe(network: nn.Module, samples: Tensor) -> tuple[dict[Layer, Inputs], Counter[Layer], int]:
    """The inputs of the layers that could be in 8 bits, each one's multiplications, and the values in all outputs."""
    seen: defaultdict[Layer, list[Tensor]] = defaultdict(list)
    work: Counter[Layer] = Counter()
    values = 0

    def note(layer: Layer, x: Tensor, y: Tensor) -> None:
        nonlocal values
        rows = (x.movedim(1, -1) if isinstance(layer, nn.Conv2d) else x).reshape(-1, layer.weight.shape[1])
        work[layer] += y.numel() * layer.weight[0].numel()
        values += y.numel() // len(samples)
        if len(rows) >= LEAST_PLACES:
            seen[layer].append(torch.stack([rows.amin(0), rows.amax(0), rows.mean(0)]))

    with _watching(filter(_is_plain, network.modules()), note):
        for sample in samples:
            network(sample[None])
    inputs = {}
    for layer, statistics in seen.items():
        low, high, mean = torch.stack(statistics, dim=1)
        is_padded = isinstance(layer, nn.Conv2d) and layer.padding != (0, 0)
        if _is_stem(layer) or not (is_padded and low.min() < 0):  # padding is level 0, which must then stand for 0
            inputs[layer] = Inputs(low.amin(0), high.amax(0), mean.mean(0))
    return inputs, work, values


def _is_plain(module: nn.Module) -> bool:
    is_dense = type(module) is nn.Conv2d and module.groups == 1 and module.padding_mode == "zeros"
    if not (is_dense or type(module) is nn.Linear):
        return False
    channels = module.get_parameter("weight").shape[1]
    return _is_stem(module) or (channels >= LEAST_CHANNELS and channels % 4 == 0)


def _is_stem(layer: nn.Module) -> TypeGuard[nn.Conv2d]:
    if not isinstance(layer, nn.Conv2d) or isinstance(layer.padding, str) or layer.dilation != (1, 1):
        return False
    is_square = all(rows == columns for rows, columns in (layer.kernel_size, layer.stride, layer.padding))
    return layer.in_channels == 3 and is_square and layer.stride[0] % 2 == 0


def _losses(network: nn.Module, trials: dict[Layer, StandIn], probes: Tensor) -> dict[Layer, list[float]]:
    """The cosine that each layer alone would lose, and how much of that comes from rounding its inputs."""
    losses: defaultdict[Layer, Tensor] = defaultdict(lambda: torch.zeros(2))

    def note(layer: Layer, x: Tensor, y: Tensor) -> None:
        x, trial = x.detach(), trials[layer]
        errors = trial(x) - y.detach(), trial.rounding(x)

        def weigh(slope: Tensor) -> None:
            moves = torch.stack([(slope * error).reshape(len(slope), -1).sum(1) for error in errors])
            losses[layer] += moves.square().sum(1) / 2 / len(probes)

        if y.requires_grad:
            y.register_hook(weigh)

    random = torch.Generator().manual_seed(0)
    with _watching(trials, note):
        for probe in probes:
            features = F.normalize(network(probe[None].float().requires_grad_()), dim=-1)
            features.backward(torch.randn(features.shape, generator=random) / features[..., 0].numel() ** 0.5)
    return {layer: loss.tolist() for layer, loss in losses.items()}


@contextmanager
def _watching(layers: Iterable[nn.Module], note: Callable[..., None]) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(lambda layer, given, y: note(layer, given[0], y)))
        yield
