"""A clip that is explained: its features, and its pictures for as long as its file can be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from msf.decoders.runs.run import Run
from msf.decoders.xnn.heatmaps import Targets, Trace, heat, trace
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.features import Features
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.segment import Segment
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import UnreadableError

MAX_STEPS = 32  # of a stream that get heatmaps; a longer clip's weightiest


@dataclass(frozen=True)
class Subject:
    name: str
    path: Path
    segment: Segment
    streams: Mapping[str, Features]
    truth: str = ""

    def pictures(self, recipes: Sequence[Recipe]) -> dict[str, list[Pixels]]:
        """Nothing if the file is gone, or is no longer the one that the features came from."""
        recipes = [r for r in recipes if r.encoding and r.name in self.streams and len(self.streams[r.name].values)]
        try:
            found = pictures_of(self.path, self.segment, recipes) if recipes and self.path.exists() else {}
        except UnreadableError:
            return {}
        is_same = all(times_s.tolist() == self.streams[name].times_s.tolist() for name, (times_s, _) in found.items())
        return {name: pictures for name, (_, pictures) in found.items() if is_same}


@dataclass(frozen=True)
class Heated:
    """One stream of a clip, with its heatmaps."""

    pictures: list[Pixels]  # of all steps
    steps: list[int]  # those that have heatmaps
    heats: Tensor  # (steps, targets, rows, columns)


def x_features_of(explainers: Sequence[Explainer], label: int) -> Targets:
    """Each explainer's x-features of one class in turn and, if there is one copy more, the class's logit."""

    def targets(hidden: Hidden) -> Tensor:
        copies = hidden.z.split([*(counts := [own.v.shape[1] for own in explainers]), len(hidden.z) - sum(counts)])
        features = [own.encode(z)[label].diagonal() for own, z in zip(explainers, copies, strict=False)]
        return torch.cat([*features, hidden.logits[sum(counts) :, label]])

    return targets


def heat_subject(
    run: Run, subject: Subject, explainers: Sequence[Explainer], label: int, *, with_grad_cam: bool = False
) -> tuple[dict[str, Trace], dict[str, Heated]]:
    count = sum(explainer.v.shape[1] for explainer in explainers)
    traces = trace(run, subject.streams, x_features_of(explainers, label), count + with_grad_cam)
    encodings, heated = {recipe.name: recipe.encoding for recipe in run.recipes if recipe.encoding}, {}
    for name, pictures in subject.pictures(run.recipes).items():
        steps = sorted(traces[name].effects.abs().sum(1).argsort(descending=True)[:MAX_STEPS].tolist())
        shown, gradients = [pictures[step] for step in steps], traces[name].gradients[steps]
        heats = heat(encodings[name], shown, gradients, grad_cam=[count] * with_grad_cam)
        heated[name] = Heated(pictures, steps, heats)
    return traces, heated
