"""Comparing footage with words, through the streams that share their space with a text tower."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from msf.decoders.scaling import unit
from msf.decoders.scores.metrics import Floats, Targets
from msf.pipeline.backbones.text import TextTower, text_tower
from msf.pipeline.store.store import Store
from msf.pipeline.system.errors import MsfError, UsageError

TEMPLATES = ("{}", "a photo of {}.", "a video of {}.")
# Some words match all footage, but some classes also are most of it. So half of a class's mean score is taken off.
CENTRING = 0.5
LEAST_DEVIATION = 0.003  # of the cosines: differences below it are noise
WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|_")

Descriptions = Mapping[str, Sequence[str]]  # for each class, one text or several


def plain_words(name: str) -> str:
    """ "PlayingGuitar" and "playing_guitar" are "playing guitar"."""
    return " ".join(WORD_BREAK.sub(" ", name).lower().split())


def word_streams(store: Store, streams: Sequence[str] = ()) -> dict[str, TextTower]:
    """The text tower of each stream that has one, among these streams or all."""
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


def embed_class(tower: TextTower, texts: Sequence[str]) -> Floats:
    return unit(np.mean([embed_text(tower, text) for text in texts], axis=0))


@dataclass(frozen=True)
class WordPrior:
    """What words say about each class, as a linear function of the streams' mean features."""

    is_described: Targets  # (classes,)
    scores: Floats  # (rows, classes), with a deviation of about 1; 0 for a class without words
    matrices: dict[str, Floats]  # (dim, classes) for each stream
    bias: Floats

    @classmethod
    def none(cls, rows: int, classes: int) -> WordPrior:
        return cls(np.zeros(classes, bool), np.zeros((rows, classes), np.float32), {}, np.zeros(classes, np.float32))


class Embeddings:
    """Clips or moments in the space of each stream's tower: (rows, dim), and zero where a row lacks the stream."""

    def __init__(self, towers: Mapping[str, TextTower], rows: Mapping[str, Floats]) -> None:
        self.towers, self.rows = towers, rows
        self.lengths = {name: np.sqrt(np.einsum("ij,ij->i", values, values)) for name, values in rows.items()}

    def match(self, *texts: str) -> Floats:
        """For each row, by how many deviations it matches the words better than the average row."""
        matches = []
        for name, tower in self.towers.items():
            is_known = self.lengths[name] > 0
            cosines = self.rows[name] @ embed_class(tower, texts) / self.lengths[name].clip(min=1e-9)
            matches.append(is_known * (cosines - cosines[is_known].mean()) / max(cosines[is_known].std(), 1e-6))
        return np.asarray(np.mean(matches, axis=0), np.float32)

    def prior(self, classes: Sequence[str], descriptions: Descriptions) -> WordPrior:
        """For two described classes or more. Only differences between them count."""
        is_described = np.array([name in descriptions for name in classes])
        scores, matrices, bias = np.zeros((), np.float32), {}, np.zeros(len(classes), np.float32)
        for name, tower in self.towers.items():
            texts = np.stack([embed_class(tower, descriptions[each]) for each in classes if each in descriptions], 1)
            matrix, is_known = np.zeros((tower.dim, len(classes)), np.float32), self.lengths[name] > 0
            matrix[:, is_described] = texts - texts.mean(1, keepdims=True)
            products = self.rows[name] @ matrix
            mean = products[is_known].mean(0)
            deviation = float((products[is_known] - mean)[:, is_described].std())
            scale = 1 / max(deviation, LEAST_DEVIATION * float(self.lengths[name].mean())) / len(self.towers)
            products[~is_known] = mean
            matrices[name], scores = scale * matrix, scores + scale * (products - CENTRING * mean)
            bias -= scale * CENTRING * mean
        return WordPrior(is_described, scores, matrices, bias)
