"""The defaults that follow the number of labelled clips."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msf.decoders.catalogue import DECODERS
from msf.decoders.config import Config
from msf.decoders.learning.reduction import WIDEST
from msf.decoders.models.recurrent import Recurrent
from msf.pipeline.store.store import Store

MANY_CLIPS, VERY_MANY_CLIPS = 1500, 6000
CLIP_PASSES, FEWEST_EPOCHS = 8000, 3
CNN_CLIP_PASSES, CNN_FEWEST_EPOCHS = 16_000, 20
SHORT_SCHEDULE: dict[str, Any] = {"reduce": 96, "learning_rate": 0.012, "dropout": 0.4, "label_smoothing": 0.2}
WITH_VERY_MANY: dict[str, Any] = {"learning_rate": 0.006, "dropout": 0.1}  # more steps, and less to overfit
NARROWEST = 256  # of a stream that gains from being reduced


def sized(config: Config, store: Store, clips: int, given: Mapping[str, Any]) -> Config:
    """For so many labelled `clips`, or as it is with 0. Settings that are `given` stay."""
    changes = _changes(config, store, clips, given) if clips else {}
    return replace(config, **{name: value for name, value in changes.items() if name not in given})


def _changes(config: Config, store: Store, clips: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """With many clips: larger batches, and a few passes over reduced streams."""
    kind = DECODERS[config.decoder].kind
    if kind.reads_images:
        return {"epochs": min(config.epochs, max(CNN_FEWEST_EPOCHS, 10 * round(CNN_CLIP_PASSES / 10 / clips)))}
    is_paper = store.made_with[config.streams[0]].get("preset") == "paper"
    are_reducible = all(NARROWEST <= store.index(stream).dim <= WIDEST for stream in config.streams)
    if clips < MANY_CLIPS or is_paper or not are_reducible:
        return {}
    batches = {"batch_size": 64 if clips < VERY_MANY_CLIPS else 128}
    if not issubclass(kind, Recurrent):
        return batches
    if given.get("reduce") == 0 or (config.skip and config.skip_path != "ridge"):
        return {}
    schedule = SHORT_SCHEDULE | (WITH_VERY_MANY if clips >= VERY_MANY_CLIPS else {})
    return batches | schedule | {"epochs": max(FEWEST_EPOCHS, round(CLIP_PASSES / clips))}
