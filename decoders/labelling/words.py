"""Comparing footage with words, through the streams that share their space with a text tower."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats
from msf.pipeline.backbones.text import TextTower, text_tower
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError, UsageError

TEMPLATES = ("{}", "a photo of {}.", "a video of {}.")
WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|_")

Descriptions = Mapping[str, Sequence[str]]  # for each class, one text or several


def plain_words(name: str) -> str:
    """ "PlayingGuitar" and "playing_guitar" are "playing guitar"."""
    return " ".join(WORD_BREAK.sub(" ", name).lower().split())


def word_streams(store: Store, streams: Sequence[str] = ()) -> dict[str, TextTower]:
    """Of these streams or of all, those that know words."""
    return {name: tower for name in store.filled(streams) if (tower := text_tower(store.recipes[name]))}


def require_word_streams(store: Store, streams: Sequence[str] = ()) -> dict[str, TextTower]:
    if found := word_streams(store, streams):
        return found
    held = ", ".join(store.filled(streams))
    is_sound = all(store.recipes[name].is_audio for name in store.filled(streams))
    remedy = (
        "Sound can be searched by an example, with `msf search --like`."
        if is_sound
        else "The rgb stream of the default preset does, and so does `video`; `msf extract` adds them."
    )
    raise MsfError(f"no stream that knows words is among those of {store.path} ({held}). {remedy}")


@lru_cache(4096)
def embed_text(tower: TextTower, text: str) -> Floats:
    """The mean over a few ways of saying it."""
    if not (words := plain_words(text)):
        raise UsageError("there are no words to look for.")
    return unit(tower.embed([template.format(words) for template in TEMPLATES]).mean(0))


def embed_classes(tower: TextTower, descriptions: Descriptions) -> Floats:
    """(dim, classes)"""
    means = [np.mean([embed_text(tower, text) for text in texts], axis=0) for texts in descriptions.values()]
    return unit(np.array(means)).T


@dataclass(frozen=True)
class Embeddings:
    """Clips or moments in each tower's space: (rows, dim) of unit length, or zero where a row lacks the stream."""

    by_tower: list[tuple[TextTower, Floats]]

    def match(self, *texts: str) -> Floats:
        """For each row, by how many deviations it matches the words better than the average row."""
        scores = [_standard(rows @ embed_classes(tower, {"": texts})[:, 0]) for tower, rows in self.by_tower]
        return np.asarray(np.mean(scores, axis=0))

    def class_scores(self, descriptions: Descriptions) -> Floats:
        """(rows, classes), with a deviation of about 1. Some words match all footage, so each class's mean is 0."""
        scores = []
        for tower, rows in self.by_tower:
            texts = embed_classes(tower, descriptions)
            scores.append(_standard(rows @ (texts - texts.mean(1, keepdims=True))))
        return np.asarray(np.mean(scores, axis=0))


def _standard(cosines: Floats) -> Floats:
    """Rows without the stream stay at 0."""
    is_known = cosines.reshape(len(cosines), -1).any(1)
    if is_known.any():
        centred = cosines[is_known] - cosines[is_known].mean(0)
        cosines[is_known] = centred / max(float(centred.std()), 1e-6)
    return cosines
