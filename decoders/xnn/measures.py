"""The talk's measures of an explanation, and a deletion test of its heatmaps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msf.decoders.runs.run import Run
from msf.decoders.xnn.clips import ExplainedClip, ExplainedSplit
from msf.decoders.xnn.heatmaps import StreamHeatmaps, clip_heatmaps, passes
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.backbones.runner import runner_of
from msf.pipeline.backbones.tracing import GREY
from msf.pipeline.features import Features
from msf.pipeline.media.footage import Pixels
from msf.pipeline.reader.process import survey
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.devices import CPU
from msf.pipeline.system.log import progress

GRID = 56  # heatmaps are resized to this many cells a side, to share their heat among the parts
SINGULAR = 1e-3  # added to C's diagonal, so that equal heatmaps give a large O2 and not an infinite one
MASKED_SHARE = 0.1


def faithfulness(explainer: Explainer, hidden: Hidden) -> dict[str, float]:
    """Also the leading x-feature's share of all that is added to the given class: near 1, the others hardly matter."""
    adds = explainer.additions(hidden.z)
    logits, given = adds.sum(-1) + explainer.level, adds[torch.arange(len(adds)), hidden.logits.argmax(1)].abs()
    return {
        "f_reg": float((logits - hidden.logits).abs().mean()),
        "f_cls": float((logits.argmax(1) == hidden.logits.argmax(1)).double().mean()),
        "lead": float((given.amax(1) / given.sum(1).clamp(min=1e-12)).mean()),
    }


def orthogonality(heats: Tensor) -> dict[str, float]:
    """Of n heatmaps (n, places), with C their correlations: O1 = |C| - sqrt(n) and O2 = -log det C."""
    unit = F.normalize((heats - heats.mean(1, keepdim=True)).double(), dim=1)
    correlations = (unit @ unit.T).fill_diagonal_(1)
    lifted = (correlations + SINGULAR * torch.eye(len(heats))) / (1 + SINGULAR)
    return {"o1": float(correlations.norm() - len(heats) ** 0.5), "o2": float(-lifted.logdet())}


def locality(heats: Tensor, parts: NDArray[np.float64], size: tuple[int, int]) -> float:
    """The mean entropy of the heatmaps' (n, rows, columns) mass over the Voronoi cells of the parts (x, y)."""
    centres = (np.indices((GRID, GRID)).T + 0.5) / GRID * size
    cells = torch.from_numpy(np.square(centres[:, :, None] - parts).sum(-1).argmin(-1))
    mass = F.interpolate(heats[None], (GRID, GRID), mode="bilinear")[0].flatten(1) @ F.one_hot(cells.flatten()).float()
    mass = mass[mass.sum(1) > 0]  # an x-feature that nothing in the picture raises has no place
    return float(torch.special.entr(mass / mass.sum(1, keepdim=True)).sum(1).mean())


def flattened(heatmaps: Mapping[str, StreamHeatmaps]) -> Tensor:
    """(targets, places), over all streams and steps."""
    return torch.cat([stream.heats.transpose(0, 1).flatten(1) for stream in heatmaps.values()], dim=1)


def deletion_drops(
    run: Run,
    clip: ExplainedClip,
    heatmaps: Mapping[str, StreamHeatmaps],
    explainer: Explainer,
    label: int,
    feature: int,
) -> tuple[float, float]:
    """How far an x-feature falls without each picture's hottest places, and without the same mask shifted at random."""
    hottest = {}
    for name, stream in heatmaps.items():
        heats = stream.heats[:, feature]
        hottest[name] = (heats > heats.flatten(1).quantile(1 - MASKED_SHARE, dim=1)[:, None, None]).numpy()
    random = np.random.default_rng(list(clip.name.encode(errors="replace")))
    shifted = {
        name: np.stack([np.roll(mask, random.integers(mask.shape), (0, 1)) for mask in masks])
        for name, masks in hottest.items()
    }
    recipes, versions = {recipe.name: recipe for recipe in run.recipes}, [clip.streams]
    for masks in (hottest, shifted):
        changed = {
            name: _features_when_masked(recipes[name], clip.streams[name], stream, masks[name])
            for name, stream in heatmaps.items()
        }
        versions.append({**clip.streams, **changed})
    whole, *masked = explainer.encode(Hidden.of(run.classifier, map(run.align, versions)).z)[label, :, feature].tolist()
    return whole - masked[0], whole - masked[1]


def _features_when_masked(
    recipe: Recipe, features: Features, stream: StreamHeatmaps, masks: NDArray[np.bool_]
) -> Features:
    """The network runs as it does in `extract`, so that only the masks set these features apart from the stored."""
    assert recipe.encoding
    runner, values = runner_of(recipe, CPU), features.values.copy()
    masked = {
        step: _masked(stream.pictures[step], mask, is_flow=bool(recipe.flow))
        for step, mask in zip(stream.steps, masks, strict=True)
        if mask.any()
    }
    for shown, rows in passes(recipe.encoding, len(values), list(masked)):
        pictures = [masked.get(step, stream.pictures[step]) for step in shown]
        found = runner([np.stack(pictures)])[0] if recipe.encoding.frames else runner(pictures)
        values[list(rows)] = found[list(rows.values())]
    return replace(features, values=values)


def heatmaps_hold(measures: Mapping[str, float]) -> bool:
    """Whether the deletion test was made, and hiding the hottest places did more than hiding random ones."""
    return measures.get("drop_hottest", 0) > max(measures.get("drop_random", 0), 0)


def _masked(picture: Pixels, mask: NDArray[np.bool_], *, is_flow: bool) -> Pixels:
    """Flow is stilled and frames are blurred, with soft edges: a hard patch would be a new thing to see."""
    coarse = mask.repeat(4, 0).repeat(4, 1).astype(np.float32)
    share = cv2.resize(coarse, picture.shape[1::-1])[..., None]
    blank = GREY if is_flow else cv2.blur(picture, (max(picture.shape) // 3,) * 2)
    return np.asarray(picture * (1 - share) + share * blank, np.uint8)


GRAD_CAM = "Grad-CAM"
Measures = dict[str, dict[str, float]]  # by method


def measure(
    split: ExplainedSplit,
    explainers: Mapping[str, Explainer],
    positions: Sequence[int],
    parts: Mapping[Path, NDArray[np.float64]],
    *,
    with_deletion: bool,
) -> Measures:
    """Heatmaps are those of the class that the decoder gives. The first explainer gets the deletion test."""
    found: dict[str, defaultdict[str, list[float]]] = {name: defaultdict(list) for name in (*explainers, GRAD_CAM)}
    (first, main), *_ = explainers.items()
    with progress("Measuring heatmaps", len(positions), "clips") as advance:
        for position in positions:
            clip, label, file = split.explained(position), split.labels[position], split.clips[position].path
            _, heatmaps = clip_heatmaps(split.run, clip, list(explainers.values()), label, with_grad_cam=True)
            advance(1)
            if not heatmaps:
                continue
            counts = [*(explainer.v.shape[1] for explainer in explainers.values()), 1]
            for name, heats in zip(explainers, flattened(heatmaps).split(counts), strict=False):
                for key, value in orthogonality(heats).items():
                    found[name][key].append(value)
            photographs = [stream for stream in heatmaps.values() if len(stream.pictures) == 1]
            if file in parts and len(photographs) == len(heatmaps) and not clip.segment.individual:
                size = survey(clip.path).size
                for name, heats in zip(found, photographs[0].heats[0].split(counts), strict=True):
                    if heats.any():
                        found[name]["locality"].append(locality(heats, parts[file], size))
            if with_deletion:  # of the x-feature that adds most
                feature = int(main.additions(split.hidden.z[[position]])[0, label].argmax())
                drops = deletion_drops(split.run, clip, heatmaps, main, label, feature)
                for key, value in zip(("drop_hottest", "drop_random"), drops, strict=True):
                    found[first][key].append(value)
    return {
        name: (faithfulness(explainers[name], split.hidden) if name in explainers else {})
        | {key: float(np.mean(values)) for key, values in measures.items()}
        | {"heatmap_clips": len(found[first].get("o1", ()))}
        for name, measures in found.items()
    }
