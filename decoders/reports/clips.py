"""Cards that show single test clips: the gate over time (the paper's Figs 5 and 6), and mistakes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from msf.decoders.reports.page.document import Card, Gallery, Section, Strip, image_uri
from msf.decoders.reports.page.figures import COLOURS
from msf.decoders.runs.pooled import PooledResults
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import UnreadableError

SHOWN_CLIPS, SHOWN_STEPS, SHOWN_MISTAKES, THUMBNAILS = 4, 8, 12, 3
SHOWN_DB = 70
NO_MEDIA = " There are no media to take pictures from; if they have moved, --source says where to."


def gate_section(results: PooledResults) -> Section:
    """For each stream, the correctly classified clips on which the gate uses it most."""
    chosen = list(dict.fromkeys((results.stream_use + results.right[:, None]).argmax(0).tolist()))
    text = "The test clips that lean most on each stream. The bar under a picture is the gate's probability for it."
    return _section(
        "The gate over time", text, [_gate_card(results, row) for row in chosen[:SHOWN_CLIPS]], card_rem=100
    )


def mistake_sections(results: PooledResults) -> list[Section]:
    by_confidence = np.argsort(-results.probabilities.max(1), kind="stable")
    cards = [
        _mistake_card(results, row) for row in by_confidence[~results.right[by_confidence]][:SHOWN_MISTAKES].tolist()
    ]
    text = "A confident mistake often points to a wrong label, or to classes that overlap."
    return [_section("Most confident mistakes", text, cards, card_rem=16)] if cards else []


def _section(title: str, text: str, cards: Sequence[Card], *, card_rem: int) -> Section:
    return Section(title, text + ("" if any(card.strips for card in cards) else NO_MEDIA), [Gallery(cards, card_rem)])


def _caption(results: PooledResults, row: int) -> str:
    classes, probabilities = results.examples.labels.classes, results.probabilities[row]
    decided = results.task.decide(probabilities[None])[0]
    truth, guess = (
        ", ".join(classes[at] for at in np.flatnonzero(flags)) or "nothing" for flags in (results.targets[row], decided)
    )
    return f"Labelled {truth}; predicted {guess} ({probabilities.max():.0%})."


def spectrogram_pixels(decibels: np.ndarray) -> Pixels:
    """(steps, bands) as a grey picture, with time across."""
    upright = decibels.T[::-1, :, None].astype(np.float32)
    return np.asarray((255 * (1 + (upright - upright.max()) / SHOWN_DB)).clip(0, 255), np.uint8)


def for_thumbnails(recipe: Recipe) -> Recipe:
    """A few plain frames of what this stream looks at."""
    assert recipe.sampling
    sampling = Sampling("spread", THUMBNAILS, folder_fps=recipe.sampling.folder_fps)
    return replace(recipe, stream="rgb", kind="frames", flow=None, sampling=sampling)


def _strips(results: PooledResults, row: int, recipes: Sequence[Recipe], shares: np.ndarray | None) -> list[Strip]:
    clip, store = results.examples.clips[results.test[row]], results.examples.store
    pictures: dict[str, list[Pixels]] = {}
    with suppress(UnreadableError):
        if visual := [recipe for recipe in recipes if recipe.encoding]:
            found = pictures_of(clip.path_under(results.source), clip.clip.segment, visual)
            pictures = {name: shown for name, (_, shown) in found.items()}
    for name in (r.name for r in recipes if r.kind == "spectrogram" and store.index(r.name).steps(clip.key)):
        levels = spectrogram_pixels(store.index(name).read(clip.key or "").values)
        pictures[name] = np.array_split(
            levels, min(levels.shape[1], THUMBNAILS if shares is None else len(shares)), axis=1
        )
    strips = []
    for name, shown in pictures.items():
        if not shown:
            continue
        if shares is None:
            strips.append(Strip("", [image_uri(picture) for picture in shown]))
            continue
        steps = np.unique(np.linspace(0, len(shares) - 1, SHOWN_STEPS).round().astype(int))
        images = [image_uri(shown[int((step + 0.5) / len(shares) * len(shown))]) for step in steps]
        stream = results.config.streams.index(name)
        label = f"{name}: {shares[:, stream].mean():.0%}"
        strips.append(Strip(label, images, shares[steps, stream].tolist(), COLOURS[stream % len(COLOURS)]))
    return strips


def _recipes(results: PooledResults) -> list[Recipe]:
    recipes = [results.examples.store.recipes[name] for name in results.config.streams]
    return [recipe for recipe in recipes if not recipe.is_imported]


def _gate_card(results: PooledResults, row: int) -> Card:
    strips = _strips(results, row, _recipes(results), results.gates[row])
    use = ", ".join(
        f"{name} {share:.0%}" for name, share in zip(results.config.streams, results.gates[row].mean(0), strict=True)
    )
    return Card(
        results.examples.clips[results.test[row]].id,
        _caption(results, row) + ("" if strips else f" Gate: {use}."),
        strips,
    )


def _mistake_card(results: PooledResults, row: int) -> Card:
    frames = [recipe if recipe.is_audio else for_thumbnails(recipe) for recipe in _recipes(results)[:1]]
    strips = _strips(results, row, frames, None) if frames else []
    return Card(results.examples.clips[results.test[row]].id, _caption(results, row), strips)
