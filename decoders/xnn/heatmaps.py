"""Carrying x-features back: through the decoder to streams and steps, then through the backbone's pool to places."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from msf.decoders.data.alignment import resample, steps_for
from msf.decoders.data.batch import Batch
from msf.decoders.runs.run import Run
from msf.decoders.xnn.clips import ExplainedClip
from msf.decoders.xnn.hidden import Hidden, read_hidden
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.backbones.tracing import Tracer
from msf.pipeline.features import Features
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Encoding
from msf.pipeline.streams.video import evenly, stacks_of

PIXELS_A_PASS = 8 * 224**2
Targets = Callable[[Hidden], Tensor]  # for copies of one clip (copies, values), the value to trace in each


@dataclass(frozen=True)
class Trace:
    """How some targets depend on one stream of a clip."""

    gradients: Tensor  # (steps, targets, dim)
    effects: Tensor  # (steps, targets): what each step adds, against the training clips' mean


def trace(run: Run, streams: Mapping[str, Features], targets: Targets, count: int) -> dict[str, Trace]:
    """One backward pass serves all targets: each has its own copy of the clip."""
    decoder, given = run.classifier.decoder, [streams.get(name) for name in run.config.streams]
    times_s, edges_s = steps_for(given, max_steps=run.config.steps, is_audio=run.is_audio)
    leaves, features = {}, []
    for name, stream, dim in zip(run.config.streams, given, decoder.dims, strict=True):
        values = torch.zeros(len(times_s), count * dim)
        if stream and len(stream.values):
            leaves[name] = torch.from_numpy(stream.values).float().tile(count).requires_grad_()
            values = resample(leaves[name], stream.times_s, times_s, edges_s)
        features.append(values.view(1, len(times_s), count, dim))
    present = torch.tensor([name in leaves for name in run.config.streams]).expand(1, count, -1)
    hidden = read_hidden(decoder, Batch(features, torch.full((1, count), len(times_s)), present))
    gradients = torch.autograd.grad(targets(hidden).sum(), list(leaves.values()), materialize_grads=True)
    traces = {}
    for (name, leaf), gradient in zip(leaves.items(), gradients, strict=True):
        standardise = decoder.standardise[run.config.streams.index(name)]
        usual = -standardise.get_buffer("shift") / standardise.get_buffer("scale")
        gradient, values = (rows.view(len(leaf), count, -1) for rows in (gradient, leaf.detach()))
        traces[name] = Trace(gradient, (gradient * (values - usual)).sum(-1))
    return traces


def heat(
    encoding: Encoding,
    pictures: Sequence[Pixels],
    gradients: Tensor,
    steps: Sequence[int],
    *,
    grad_cam: Sequence[int] = (),
) -> Tensor:
    """(steps, targets, rows, columns), from a clip's pictures and their features' gradients (pictures, targets, dim).

    A place's heat is the gradient at the backbone's last maps, times how those maps differ from a grey picture's.
    The targets in `grad_cam` get that method instead: the gradient's mean over the places, times the maps.
    """
    tracer = tracer_of(encoding)
    heats: dict[int, Tensor] = {}
    for shown, rows in passes(encoding, len(pictures), steps):
        given = torch.zeros(len(shown), *gradients.shape[1:])
        given[list(rows.values())] = gradients[list(rows)]
        maps, slopes = tracer.maps_and_slopes([pictures[step] for step in shown], given)
        found = (slopes * (maps - tracer.grey_maps)).sum(2)  # (targets, pictures, rows, columns)
        for target in grad_cam:
            found[target] = (slopes[target].mean((2, 3), keepdim=True) * maps).sum(1)
        heats |= {step: found[:, row] for step, row in rows.items()}
    return torch.stack([heats[step] for step in steps]).relu()


def passes(encoding: Encoding, length: int, steps: Sequence[int]) -> Iterator[tuple[list[int], dict[int, int]]]:
    """What must go through the backbone together for these steps of a clip, and each step's row in that."""
    if encoding.frames:
        groups = [stack.tolist() for stack in stacks_of(length, encoding.frames) if np.isin(stack, steps).any()]
    else:
        size = max(1, PIXELS_A_PASS // (encoding.height_px * encoding.width_px))
        groups = list(map(list, batched(steps, size, strict=False)))
    for shown in groups:
        yield shown, {shown[row]: row for row in evenly(len(set(shown)), len(shown)).tolist()}


tracer_of = lru_cache(maxsize=8)(Tracer)


MAX_STEPS = 32  # of a stream that get heatmaps: those with the largest effect


@dataclass(frozen=True)
class StreamHeatmaps:
    """One stream of a clip, with its heatmaps."""

    pictures: list[Pixels]  # of all steps
    steps: list[int]  # those that have heatmaps
    heats: Tensor  # (steps, targets, rows, columns)


def x_features_of(explainers: Sequence[Explainer], label: int) -> Targets:
    """Each explainer's x-features of one class in turn and, if there is one copy more, the class's logit."""

    def targets(hidden: Hidden) -> Tensor:
        copies = hidden.z.split(
            [*(counts := [explainer.v.shape[1] for explainer in explainers]), len(hidden.z) - sum(counts)]
        )
        features = [explainer.encode(z)[label].diagonal() for explainer, z in zip(explainers, copies, strict=False)]
        return torch.cat([*features, hidden.logits[sum(counts) :, label]])

    return targets


def clip_heatmaps(
    run: Run, clip: ExplainedClip, explainers: Sequence[Explainer], label: int, *, with_grad_cam: bool = False
) -> tuple[dict[str, Trace], dict[str, StreamHeatmaps]]:
    count = sum(explainer.v.shape[1] for explainer in explainers)
    traces = trace(run, clip.streams, x_features_of(explainers, label), count + with_grad_cam)
    encodings, heatmaps = {recipe.name: recipe.encoding for recipe in run.recipes if recipe.encoding}, {}
    for name, pictures in clip.pictures(run.recipes).items():
        steps = sorted(traces[name].effects.abs().sum(1).argsort(descending=True)[:MAX_STEPS].tolist())
        heats = heat(encodings[name], pictures, traces[name].gradients, steps, grad_cam=[count] * with_grad_cam)
        heatmaps[name] = StreamHeatmaps(pictures, steps, heats)
    return traces, heatmaps
