"""The decoders by name, and how a name, a store and the user's settings become a `Config`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msf.decoders.config import SETTINGS, Config
from msf.decoders.decoder import Decoder
from msf.decoders.fusion.bilinear import Bilinear
from msf.decoders.fusion.linear import LinearDecoder
from msf.decoders.fusion.separate import Separate, Single
from msf.decoders.fusion.stochastic import Combined, Stochastic
from msf.decoders.members import Members
from msf.pipeline.errors import UsageError, check_choice
from msf.pipeline.store.store import Store


@dataclass(frozen=True)
class Entry:
    kind: type[Decoder]
    settings: Mapping[str, Any] = field(default_factory=dict)


REGULARISED: dict[str, Any] = {"pooling": "mean", "dropout": 0.5, "label_smoothing": 0.2}
DECODERS = {
    "single": Entry(Single),
    "separate": Entry(Separate),
    "combined": Entry(Combined),
    "stochastic": Entry(Stochastic),
    "linear": Entry(LinearDecoder, {"epochs": 5, "learning_rate": 5e-3}),
    "bilinear": Entry(Bilinear, REGULARISED),
    "anchored": Entry(Stochastic, REGULARISED | {"skip": 0.5, "test_gate": "probabilities", "entropy_weight": 0.1}),
}
DEFAULT_DECODER = "anchored"
# Outside the paper's preset: small enough that a whole ablation costs less than the extraction.
SMALL = {
    "embed": 96,
    "hidden": 64,
    "batch_size": 32,
    "epochs": 15,
    "learning_rate": 3e-3,
    "cosine": True,
    "retrain": True,
}
FEWEST_STEPS = 5


def configure(store: Store, decoder: str | None, streams: Sequence[str], settings: Mapping[str, Any]) -> Config:
    """The user's settings win over the decoder's own, and those over the ones that go with the store's preset."""
    name = decoder or DEFAULT_DECODER
    check_choice("decoder", name, DECODERS)
    for key in settings:
        check_choice("setting", key, SETTINGS)
    for stream in streams:
        check_choice("stream", stream, store.streams)
    chosen = [stream for stream in store.streams if stream in streams or not streams]
    if not chosen:
        raise UsageError(f"{store.path} has no streams yet.")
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
    return Config(decoder=name, streams=tuple(chosen), **{**defaults, **DECODERS[name].settings, **settings})


def build(members: Members, config: Config, dims: Sequence[int], classes: int) -> Decoder:
    check_choice("decoder", config.decoder, DECODERS)
    return DECODERS[config.decoder].kind(members, config, dims, classes)
