"""The longest stretches of test footage with wrong labels."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from msf.decoders.reports.clips import NO_MEDIA, SHOWN_MISTAKES, for_thumbnails, spectrogram_pixels
from msf.decoders.reports.page.document import Card, Gallery, Section, Strip, image_uri
from msf.decoders.scores.metrics import Targets
from msf.decoders.scores.segments import Agreement
from msf.decoders.segmentation.results import RecordingResults
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.system.errors import UnreadableError
from msf.pipeline.system.files import PathLike

SHOWN_SOUND_S = (0.5, 90)  # the least and the most


@dataclass(frozen=True)
class Mistake:
    recording: StoredRecording
    start_s: float
    end_s: float
    true: Targets  # (classes,)
    found: Targets


def mistake_sections(results: RecordingResults, source: PathLike | None) -> list[Section]:
    pairs = zip(results.excerpts, results.scores.agreements, strict=True)
    mistakes = (mistake for excerpt, agreement in pairs for mistake in _longest(excerpt.recording, agreement))
    worst = heapq.nlargest(SHOWN_MISTAKES, mistakes, key=lambda mistake: mistake.end_s - mistake.start_s)
    cards = [_card(mistake, results.classes, source) for mistake in worst]
    text = "The longest stretches with wrong labels. Some may be mistakes in the labels themselves."
    has_pictures = any(card.strips for card in cards)
    return [Section("Worst mistakes", text + ("" if has_pictures else NO_MEDIA), [Gallery(cards)])] if cards else []


def _longest(recording: StoredRecording, agreement: Agreement) -> Iterator[Mistake]:
    edges_s = agreement.truth.edges_s(agreement.found)
    true, found = (side.active(edges_s, agreement.classes) for side in (agreement.truth, agreement.found))
    wrong_s = np.diff(edges_s) * (true != found).any(1)
    for at in np.argsort(-wrong_s)[: min(SHOWN_MISTAKES, np.count_nonzero(wrong_s))]:
        yield Mistake(recording, float(edges_s[at]), float(edges_s[at + 1]), true[at], found[at])


def _card(mistake: Mistake, classes: Sequence[str], source: PathLike | None) -> Card:
    true, found = (
        ", ".join(classes[at] for at in np.flatnonzero(flags).tolist()) or "background"
        for flags in (mistake.true, mistake.found)
    )
    caption = f"{mistake.start_s:,.2f} to {mistake.end_s:,.2f} s. Labelled {true}; predicted {found}."
    images = _images(mistake, source)
    return Card(mistake.recording.id, caption, [Strip("", images)] if images else [])


def _images(mistake: Mistake, source: PathLike | None) -> list[str]:
    """Frames from within the mistake or else the sound around its middle."""
    recording, recipes = mistake.recording, mistake.recording.store.recipes.values()
    for recipe in [recipe for recipe in recipes if recipe.encoding][:1]:
        with suppress(UnreadableError):
            segment = recording.segment.between(mistake.start_s, mistake.end_s)
            found = pictures_of(recording.clip.path_under(source), segment, [for_thumbnails(recipe)])
            return [image_uri(picture) for _, pictures in found.values() for picture in pictures]
    middle_s = (mistake.start_s + mistake.end_s) / 2
    reach_s = float(np.clip(3 * (mistake.end_s - mistake.start_s), *SHOWN_SOUND_S)) / 2
    for recipe in (r for r in recipes if r.kind == "spectrogram" and recording.stream(r.name).steps):
        decibels = recording.read(recipe.name, middle_s - reach_s, middle_s + reach_s).values
        return [image_uri(spectrogram_pixels(decibels), (432, 144))]
    return []
