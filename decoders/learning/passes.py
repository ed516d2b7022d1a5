"""The defaults that follow the number of labelled clips."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msf.decoders.catalogue import DECODERS
from msf.decoders.config import Config
from msf.decoders.learning.reduction import WIDEST
from msf.decoders.models.recurrent import Recurrent
from msf.pipeline.store.store import Store

MANY_CLIPS, CLIPS_FOR_LARGE_BATCHES = 800, 6000
CLIP_PASSES, FEWEST_EPOCHS = 8000, 3
NARROWEST = 256  # of a stream that gains from being reduced


def sized(config: Config, store: Store, clips: int, given: Mapping[str, Any]) -> Config:
    """With many clips, larger batches, and a few passes over reduced streams. Settings that are `given` stay."""
    if clips < MANY_CLIPS or store.made_with[config.streams[0]].get("preset") == "paper":
        return config
    kind = DECODERS[config.decoder].kind
    if kind.reads_images or not all(NARROWEST <= store.index(stream).dim <= WIDEST for stream in config.streams):
        return config
    changes: dict[str, Any] = {"batch_size": 64 if clips < CLIPS_FOR_LARGE_BATCHES else 128}
    if issubclass(kind, Recurrent):
        if given.get("reduce") == 0 or (config.skip and config.skip_path != "ridge"):
            return config
        epochs = max(FEWEST_EPOCHS, round(CLIP_PASSES / clips))
        changes |= {"reduce": 96, "epochs": epochs, "learning_rate": 0.012, "dropout": 0.4, "label_smoothing": 0.2}
    return replace(config, **{name: value for name, value in changes.items() if name not in given})
