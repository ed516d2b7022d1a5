"""Cards with heatmaps: one clip with all its x-features, and one x-feature with its best examples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import cv2
import numpy as np
import torch
from torch import Tensor

from msf.decoders.reports.page.document import Card, Strip, image_uri
from msf.decoders.runs.run import Run
from msf.decoders.xnn.clips import ExplainedClip, ExplainedSplit
from msf.decoders.xnn.heatmaps import Trace, clip_heatmaps, heat, trace, x_features_of
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.cluster.compute import granted_cpus
from msf.pipeline.media.footage import Pixels

SIZE = (176, 132)
PICTURES_A_STRIP, READERS = 6, 4


def clip_card(run: Run, explainer: Explainer, clip: ExplainedClip) -> Card:
    hidden = Hidden.of(run.classifier, [run.align(clip.streams)])
    label = int(hidden.logits.argmax())
    adds = explainer.additions(hidden.z)[0, label].tolist()
    whole, order = float(hidden.logits[0, label]) - explainer.level, np.argsort(adds)[::-1].tolist()
    caption = (
        f"{f'Labelled {clip.truth}; predicted' if clip.truth else 'Predicted'} {run.classes[label]} "
        f"({run.classifier.probabilities(hidden.logits).max():.0%}). Of its logit of {whole:.2f}, "
        f"{', '.join(f'x{at + 1} adds {adds[at]:+.2f}' for at in order)}; {whole - sum(adds):+.2f} stays unexplained."
    )
    traces, heatmaps = clip_heatmaps(run, clip, [explainer], label)
    if sum(len(stream.steps) for stream in heatmaps.values()) == 1:  # a photograph: its x-features stand side by side
        ((picture,), heats), *_ = ((stream.pictures, stream.heats[0]) for stream in heatmaps.values())
        images = [image_uri(picture, SIZE), *(overlay(picture, heats[at], heats[at].max()) for at in order)]
        return Card(
            clip.name, caption, [Strip("", images, notes=["", *(f"x{at + 1}: {adds[at]:+.2f}" for at in order)])]
        )
    strips = []
    for at in order if heatmaps else ():
        images, notes = [], []
        for name, stream in heatmaps.items():  # each stream's hottest steps, on one scale
            peak = stream.heats[:, at].max()
            hottest = stream.heats[:, at].sum((1, 2)).argsort(descending=True)[: PICTURES_A_STRIP // len(heatmaps)]
            for row in sorted(hottest.tolist()):
                images.append(overlay(_visible(name, stream.pictures[stream.steps[row]]), stream.heats[row, at], peak))
                notes.append(f"{name}, {clip.streams[name].times_s[stream.steps[row]]:.1f} s")
        title = f"x{at + 1}: {adds[at]:+.2f}. {_by_stream([traces], at)}"
        strips.append(Strip(title, images, notes=notes))
    return Card(clip.name, caption, strips)


def example_cards(
    split: ExplainedSplit, explainer: Explainer, label: int, tops: Sequence[Sequence[int]], adds: Sequence[float]
) -> list[Card]:
    """A card for each x-feature. Each of its `tops` is shown at the step that raises it most."""
    run, recipes = split.run, {recipe.name: recipe for recipe in split.run.recipes if recipe.encoding}
    clips = {position: split.explained(position) for positions in tops for position in positions}
    targets = x_features_of([explainer], label)
    traces = {position: trace(run, clip.streams, targets, len(tops)) for position, clip in clips.items()}
    picks: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)  # (x-feature, clip, step) by stream
    for at, positions in enumerate(tops):
        for position in positions:
            effects = {name: found.effects[:, at] for name, found in traces[position].items() if name in recipes}
            if effects:
                name = max(effects, key=lambda name: float(effects[name].sum()))
                picks[name].append((at, position, int(effects[name].argmax())))
    shown = {}
    for name, wanted in picks.items():
        to_read = list({position for _, position, _ in wanted})
        with ThreadPoolExecutor(min(READERS, granted_cpus())) as threads:
            decoded = threads.map(ExplainedClip.pictures, map(clips.__getitem__, to_read), repeat([recipes[name]]))
            pictures = {position: found.get(name, []) for position, found in zip(to_read, decoded, strict=True)}
        if (found := [pick for pick in wanted if pictures[pick[1]]]) and (encoding := recipes[name].encoding):
            gradients = torch.stack([traces[p][name].gradients[step, [at]] for at, p, step in found])
            heats = heat(encoding, [pictures[p][step] for _, p, step in found], gradients)
            for (at, p, step), (heatmap,) in zip(found, heats, strict=True):
                note = f"{name}, {clips[p].streams[name].times_s[step]:.1f} s" if run.clip_s else ""
                shown[at, p] = overlay(_visible(name, pictures[p][step]), heatmap, heatmap.max()), note
    cards = []
    for at, positions in enumerate(tops):
        images = [shown[at, position] for position in positions if (at, position) in shown]
        caption = f"Weight {explainer.v[label, at]:.2f}. {_by_stream([traces[position] for position in positions], at)}"
        names = [clips[position].name for position in positions]
        strips = [Strip("", [image for image, _ in images], notes=[note for _, note in images], titles=names)]
        caption += "" if images else f" Clips: {', '.join(names)}."
        cards.append(Card(f"x{at + 1} adds {adds[at]:+.2f} on average", caption, strips if images else ()))
    return cards


def overlay(picture: Pixels, heats: Tensor, peak: Tensor) -> str:
    """The picture, dimmed where it is cold and glowing where it is hot."""
    level = cv2.resize((heats / peak.clamp(min=1e-12)).numpy(), SIZE, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((80 + 175 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    plain = np.atleast_3d(cv2.resize(np.ascontiguousarray(picture), SIZE, interpolation=cv2.INTER_AREA))
    share = 0.7 * level[..., None] ** 1.5
    return image_uri((0.8 * plain * (1 - share) + colours * share).astype(np.uint8), SIZE)


def _visible(stream: str, picture: Pixels) -> Pixels:
    """Flow's colours, which are three moments, would pass for heat: the middle one is shown, in grey."""
    return picture[..., [picture.shape[-1] // 2]] if stream.startswith("flow") else picture


def _by_stream(clips: Sequence[Mapping[str, Trace]], target: int) -> str:
    """Where an x-feature's rise comes from."""
    totals: defaultdict[str, float] = defaultdict(float)
    for traces in clips:
        for name, found in traces.items():
            totals[name] += float(found.effects[:, target].relu().sum())
    if len(totals) < 2 or not (whole := sum(totals.values())):
        return ""
    return "From " + ", ".join(f"{name} {total / whole:.0%}" for name, total in totals.items()) + "."
