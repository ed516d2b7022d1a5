"""The decoders by name, and how a name, a store and the user's settings become a `Config`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msf.decoders.config import SETTINGS, Config, config_digest
from msf.decoders.decoder import Decoder
from msf.decoders.members import Members
from msf.decoders.models.bilinear import Bilinear
from msf.decoders.models.probe import LinearDecoder
from msf.decoders.models.ridge import RidgeDecoder
from msf.decoders.models.separate import Separate, Single
from msf.decoders.models.spectrogram_cnn import Cnn
from msf.decoders.models.stochastic import Combined, Stochastic
from msf.pipeline.store.store import Store
from msf.pipeline.system.code_digest import code_digest
from msf.pipeline.system.errors import UsageError, check_choice


@dataclass(frozen=True)
class Entry:
    kind: type[Decoder]
    settings: Mapping[str, Any] = field(default_factory=dict)


REGULARISED: dict[str, Any] = {"pooling": "mean", "dropout": 0.5, "label_smoothing": 0.2}
# Outside the paper's preset: small enough that a whole ablation costs less than the extraction.
SMALL: dict[str, Any] = {
    "embed": 96,
    "hidden": 64,
    "batch_size": 32,
    "epochs": 15,
    "learning_rate": 3e-3,
    "cosine": True,
    "retrain": True,
}
ANCHORED: dict[str, Any] = {
    "skip": 0.65,
    "skip_path": "ridge",
    "choose_skip": True,
    "test_gate": "probabilities",
    "entropy_weight": 0.1,
}
CNN: dict[str, Any] = {
    "epochs": 150,  # it starts from nothing
    "hidden": 128,
    "steps": 30_000,
    "batch_size": 16,
    "dropout": 0.2,
    "label_smoothing": 0.1,
    "weight_decay": 0.05,
}
DECODERS = {
    "single": Entry(Single),
    "separate": Entry(Separate),
    "combined": Entry(Combined),
    "stochastic": Entry(Stochastic),
    "linear": Entry(LinearDecoder, {"epochs": 5, "learning_rate": 5e-3}),
    "ridge": Entry(RidgeDecoder),
    "bilinear": Entry(Bilinear, REGULARISED),
    "anchored": Entry(Stochastic, REGULARISED | ANCHORED),
    "shaped-cnn": Entry(Cnn, CNN),
    "square-cnn": Entry(Cnn, CNN | {"shape": "square"}),
}
FEWEST_STEPS, STEPS_OF_SOUND = 5, 32


def default_decoder(store: Store, streams: Sequence[str]) -> str:
    kinds = {store.recipes[stream].kind for stream in store.filled(streams)}
    return "shaped-cnn" if kinds == {"spectrogram"} else "anchored"


def configure(store: Store, decoder: str | None, streams: Sequence[str], settings: Mapping[str, Any]) -> Config:
    """The user's settings win over the decoder's own, and those over the ones that go with the store's preset."""
    name = decoder or default_decoder(store, streams)
    check_choice("decoder", name, DECODERS)
    for key in settings:
        check_choice("setting", key, SETTINGS)
    chosen = store.filled(streams)
    if DECODERS[name].kind.reads_images:
        streams = [stream for stream in streams or chosen if not store.recipes[stream].network]
        if not streams:
            raise UsageError(f"{name} needs a spectrogram; add one with `msf extract --streams spectrogram`.")
    if DECODERS[name].kind.one_stream:
        chosen = list(streams[:1]) or chosen[:1]
    defaults: dict[str, Any] = {}
    if store.made_with[chosen[0]].get("preset") != "paper":
        # Denser streams are averaged down to the sparsest, which validation prefers and which is faster.
        spread = [
            s.steps
            for s in (recipe.sampling for recipe in store.recipes.values())
            if s and s.mode == "spread" and s.steps
        ]
        defaults = SMALL | ({"steps": max(FEWEST_STEPS, min(spread))} if spread else {})
    if all(store.recipes[stream].is_audio for stream in chosen):
        is_light = name == "ridge" and not any(store.recipes[stream].network for stream in chosen)
        defaults = SMALL | {"steps": CNN["steps"] if is_light else STEPS_OF_SOUND}
    if DECODERS[name].kind.reads_images:
        defaults = SMALL
    fixed = {"choose_skip": False} if "skip" in settings else {}
    return Config(decoder=name, streams=tuple(chosen), **{**defaults, **DECODERS[name].settings, **fixed, **settings})


def build(members: Members, config: Config, dims: Sequence[int], classes: int) -> Decoder:
    check_choice("decoder", config.decoder, DECODERS)
    return DECODERS[config.decoder].kind(members, config, dims, classes)


def decoder_digest(config: Config, *more: object) -> str:
    """A hash of the configuration, and of its decoder's code."""
    return config_digest(config, code_digest(DECODERS[config.decoder].kind), *more)
