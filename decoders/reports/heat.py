"""Cards with heatmaps: one clip with its x-features, and one x-feature with its best examples.

The page calls an x-feature a concept, and a logit above that of an absent class evidence.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import cv2
import numpy as np
from torch import Tensor

from msf.decoders.reports.page.document import Card, Strip, image_uri
from msf.decoders.runs.run import Run
from msf.decoders.xnn.clips import ExplainedClip, ExplainedSplit
from msf.decoders.xnn.heatmaps import Trace, clip_heatmaps, heat, trace, x_features_of
from msf.decoders.xnn.hidden import Hidden
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.cluster.compute import granted_cpus
from msf.pipeline.media.footage import Pixels
from msf.pipeline.recipes import Recipe

SIZE = (176, 132)
PICTURES_A_STRIP, READERS = 6, 4
LEAST_SHARE = 0.05  # of what all x-features add or take away; one that does less is left out
STREAM_WORDS = {"rgb": "appearance", "flow_x": "sideways motion", "flow_y": "vertical motion"}
SHORT_WORDS = {"rgb": "look", "flow_x": "motion ↔", "flow_y": "motion ↕"}  # under a small picture


def contributing(adds: Sequence[float]) -> list[int]:
    """The x-features that speak for the class, the strongest first."""
    least = LEAST_SHARE * np.abs(adds).sum()
    return [feature for feature in np.argsort(adds)[::-1].tolist() if adds[feature] > least]


def clip_card(run: Run, explainer: Explainer, clip: ExplainedClip) -> Card:
    hidden = Hidden.of(run.classifier, [run.align(clip.streams)])
    label = int(hidden.logits.argmax())
    adds = explainer.additions(hidden.z)[0, label].tolist()
    features, evidence = contributing(adds), float(hidden.logits[0, label]) - explainer.level
    caption = (
        f"{f'Labelled {clip.truth}; predicted' if clip.truth else 'Predicted'} {run.classes[label]} "
        f"({run.classifier.probabilities(hidden.logits).max():.0%} sure). {_evidence(evidence, adds)}"
    )
    traces, heatmaps = clip_heatmaps(run, clip, [explainer], label)
    shown = clip.backdrops(run.recipes, {name: stream.pictures for name, stream in heatmaps.items()})
    if sum(len(stream.steps) for stream in heatmaps.values()) == 1:  # a photograph: its x-features stand side by side
        ((picture,), heats), *_ = ((shown[name], stream.heats[0]) for name, stream in heatmaps.items())
        images = [image_uri(picture, SIZE), *(overlay(picture, heats[at], heats[at].max()) for at in features)]
        notes = ["", *(f"Concept {at + 1}: {adds[at]:.1f} points" for at in features)]
        return Card(clip.name, caption, [Strip("", images, notes=notes)])
    strips = []
    for feature in features if heatmaps else ():
        images, notes, shares = [], [], _stream_shares([traces], feature)
        names = [name for name in heatmaps if shares[name] > LEAST_SHARE]
        for name in names:  # each stream's hottest steps, on one scale
            heats, steps = heatmaps[name].heats[:, feature], heatmaps[name].steps
            for row in sorted(heats.sum((1, 2)).argsort(descending=True)[: PICTURES_A_STRIP // len(names)].tolist()):
                images.append(overlay(shown[name][steps[row]], heats[row], heats.max()))
                notes.append(_note(clip, name, steps[row]))
        strips.append(
            Strip(f"Concept {feature + 1}: {adds[feature]:.1f} points. {_sources(shares)}", images, notes=notes)
        )
    return Card(clip.name, caption, strips)


def example_cards(
    split: ExplainedSplit, explainer: Explainer, label: int, tops: Mapping[int, Sequence[int]], adds: Sequence[float]
) -> list[Card]:
    """A card for each x-feature in `tops`. Each of its clips is shown at the step that raises it most."""
    run, recipes = split.run, {recipe.name: recipe for recipe in split.run.recipes if recipe.encoding}
    clips = {position: split.explained(position) for positions in tops.values() for position in positions}
    targets = x_features_of([explainer], label)
    traces = {position: trace(run, clip.streams, targets, len(adds)) for position, clip in clips.items()}
    picks: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)  # (x-feature, clip, step) by stream
    for feature, positions in tops.items():
        for position in positions:
            effects = {name: found.effects[:, feature] for name, found in traces[position].items() if name in recipes}
            if effects:
                name = max(effects, key=lambda name: float(effects[name].sum()))
                picks[name].append((feature, position, int(effects[name].argmax())))
    drawn = {}
    for name, wanted in picks.items():
        to_read = list({position for _, position, _ in wanted})
        with ThreadPoolExecutor(min(READERS, granted_cpus())) as threads:
            decoded = threads.map(_pictures_and_backdrops, map(clips.__getitem__, to_read), repeat(recipes[name]))
            pictures = dict(zip(to_read, decoded, strict=True))
        if (found := [pick for pick in wanted if pictures[pick[1]]]) and (encoding := recipes[name].encoding):
            for feature, at, step in found:
                seen = [picture for picture, _ in pictures[at]]
                heatmap = heat(encoding, seen, traces[at][name].gradients[:, [feature]], [step])[0, 0]
                note = _note(clips[at], name, step) if run.clip_s else ""
                drawn[feature, at] = overlay(pictures[at][step][1], heatmap, heatmap.max()), note
    cards = []
    for feature, positions in tops.items():
        shown = [position for position in positions if (feature, position) in drawn]
        images, notes = ([drawn[feature, position][part] for position in shown] for part in (0, 1))
        names = [clips[position].name for position in shown or positions]
        caption = _sources(_stream_shares([traces[position] for position in positions], feature))
        caption += f" Clips: {', '.join(names)}." if names and not shown else ""
        title = f"Concept {feature + 1}: {adds[feature] / np.maximum(adds, 0).sum():.0%} of the evidence"
        cards.append(Card(title, caption, [Strip("", images, notes=notes, titles=names)] if shown else ()))
    return cards


def overlay(picture: Pixels, heats: Tensor, peak: Tensor) -> str:
    """The picture, dimmed where it is cold and glowing where it is hot."""
    level = cv2.resize((heats / peak.clamp(min=1e-12)).numpy(), SIZE, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((80 + 175 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    plain = np.atleast_3d(cv2.resize(np.ascontiguousarray(picture), SIZE, interpolation=cv2.INTER_AREA))
    share = 0.7 * level[..., None] ** 1.5
    return image_uri((0.8 * plain * (1 - share) + colours * share).astype(np.uint8), SIZE)


def _pictures_and_backdrops(clip: ExplainedClip, recipe: Recipe) -> list[tuple[Pixels, Pixels]]:
    pictures = clip.pictures([recipe])
    return list(
        zip(pictures.get(recipe.name, []), clip.backdrops([recipe], pictures).get(recipe.name, []), strict=True)
    )


def _evidence(total: float, adds: Sequence[float]) -> str:
    shown = contributing(adds) + contributing([-value for value in adds])
    parts = [f"concept {at + 1} {'gives' if adds[at] > 0 else 'takes away'} {abs(adds[at]):.1f}" for at in shown]
    rest = f"The rest ({total - sum(adds[at] for at in shown):+.1f}) comes from weaker concepts or stays unexplained."
    return f"It has {total:.1f} points of evidence for that{': ' * bool(parts)}{', '.join(parts)}. {rest}"


def _note(clip: ExplainedClip, stream: str, step: int) -> str:
    return f"{SHORT_WORDS.get(stream, stream)} {clip.streams[stream].times_s[step]:.1f} s"


def _stream_shares(clips: Sequence[Mapping[str, Trace]], target: int) -> dict[str, float]:
    """How much of an x-feature's rise comes from each stream."""
    totals: defaultdict[str, float] = defaultdict(float)
    for traces in clips:
        for name, found in traces.items():
            totals[name] += float(found.effects[:, target].relu().sum())
    return {name: total / (sum(totals.values()) or 1) for name, total in totals.items()}


def _sources(shares: Mapping[str, float]) -> str:
    names = [name for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] > LEAST_SHARE]
    listed = ", ".join(f"{STREAM_WORDS.get(name, name)} {shares[name]:.0%}" for name in names)
    return f"From {listed}." if len(shares) > 1 and names else ""
