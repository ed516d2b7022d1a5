"""The decoders of recordings by name, and how a name, a store and the user's settings become a `StepConfig`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msf.decoders.config import config_digest
from msf.decoders.members import Members
from msf.decoders.segmentation.config import STEP_SETTINGS, StepConfig
from msf.decoders.segmentation.inputs import step_rate_hz
from msf.decoders.segmentation.models.base import StepNetwork
from msf.decoders.segmentation.models.conv_lstm import ConvLstm
from msf.decoders.segmentation.models.probe import StepProbe
from msf.decoders.segmentation.models.recurrent import (
    StepBilinear,
    StepCombined,
    StepSeparate,
    StepSingle,
    StepStochastic,
)
from msf.decoders.segmentation.models.spectrogram_cnn import CnnConvLstm
from msf.decoders.segmentation.models.temporal_convolution import MultiStageTcn
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.store.store import Store
from msf.pipeline.system.code_digest import code_digest
from msf.pipeline.system.errors import UsageError, check_choice


@dataclass(frozen=True)
class StepEntry:
    kind: type[StepNetwork]
    settings: Mapping[str, Any] = field(default_factory=dict)


COMMON: dict[str, Any] = {
    "embed": 64,
    "hidden": 32,
    "crop": 128,
    "batch_size": 8,
    "epochs": 25,
    "learning_rate": 4e-3,
    "cosine": True,
    "weight_decay": 0.05,
    "dropout": 0.3,
    "stretch": 1.4,
    "noise": 0.7,
    "mixup": 0.4,
    "stream_dropout": 0.2,
    "test_gate": "probabilities",
}
# Sounds keep their length, and their edges are sharp enough to be blurred by much of any change.
SOUND: dict[str, Any] = {"stretch": 1.15, "noise": 0.2, "mixup": 0.0, "dropout": 0.1}
RECURRENT: dict[str, Any] = {"crop": 64, "batch_size": 16, "learning_rate": 1e-2, "hidden": 48}
CNN: dict[str, Any] = {"channels": 8, "layers": 3, "depth": 4}
DEFAULT = "conv-lstm"
DECODERS = {
    "single": StepEntry(StepSingle, RECURRENT),
    "separate": StepEntry(StepSeparate, RECURRENT),
    "combined": StepEntry(StepCombined, RECURRENT),
    "stochastic": StepEntry(StepStochastic, RECURRENT),
    "bilinear": StepEntry(StepBilinear, RECURRENT),
    "linear": StepEntry(StepProbe, {"decoding": "argmax", "centring": "off", "mixup": 0.0, "noise": 0.0, "epochs": 10}),
    "ms-tcn": StepEntry(MultiStageTcn, {"decoding": "argmax", "stages": 3, "depth": 6, "smoothing": 0.15}),
    DEFAULT: StepEntry(ConvLstm, {"members": 2, "depth": 4, "embed": 96, "epochs": 35}),
    "shaped-cnn": StepEntry(CnnConvLstm, CNN),
    "square-cnn": StepEntry(CnnConvLstm, CNN | {"shape": "square"}),
}
MOST_SUBSTEPS = 4
NETWORK_RATE_HZ = 50  # denser steps are merged down to about this


def configure(store: Store, decoder: str | None, streams: Sequence[str], settings: Mapping[str, Any]) -> StepConfig:
    name = decoder or DEFAULT
    check_choice("decoder for recordings", name, DECODERS)
    for key in settings:
        check_choice("setting for recordings", key, STEP_SETTINGS)
    if settings.get("test_gate") == "sampled":
        raise UsageError('test_gate is "sampled", but for recordings it must be "argmax" or "probabilities".')
    entry, chosen = DECODERS[name], store.filled(streams)
    if entry.kind.reads_images:
        chosen = [stream for stream in chosen if store.recipes[stream].kind == "spectrogram"]
        if not chosen:
            raise UsageError(f"{name} needs a spectrogram; add one with `msf extract --streams spectrogram`.")
    if entry.kind.one_stream:
        chosen = [stream for stream in (*streams, *chosen) if stream in chosen][:1]
    stride = max(1, round(step_rate_hz([store.recipes[stream] for stream in chosen]) / NETWORK_RATE_HZ))
    is_sound = all(store.recipes[stream].is_audio for stream in chosen)
    defaults = {
        **COMMON,
        **(SOUND if is_sound else {}),
        **entry.settings,
        "stride": stride,
        "substeps": min(stride, MOST_SUBSTEPS),
    }
    return StepConfig(decoder=name, streams=tuple(chosen), **{**defaults, **settings})


def decoder_digest(config: StepConfig, *more: object) -> str:
    """A hash of the configuration, and of its network's code."""
    return config_digest(config, code_digest(DECODERS[config.decoder].kind), *more)


def build(members: Members, config: StepConfig, widths: Sequence[int], task: StepLabels) -> StepNetwork:
    check_choice("decoder for recordings", config.decoder, DECODERS)
    return DECODERS[config.decoder].kind(members, config, widths, task)
