"""A recipe holds all that changes a stream's features, and nothing else: no device, no precision."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.region import Region
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.system.errors import check_choice, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.weights import Backbone

VIEWS = ("mirror",)
SOUND_WINDOW_S, FINEST_SOUND_STEP_S = 5, 0.02

# What a step is made from: a frame of a clip, a frame that a network sees in a stack with its neighbours, the flow
# there, its sound, its sound as a network hears it, a box or a frame of a sequence to track, or the user's features.
Kind = Literal["frames", "stacks", "flow", "spectrogram", "waveform", "crops", "camera", "imported"]
# Saved only when they are set, so that the recipes of the first stores keep their identity.
LATER_FIELDS = ("region", "frames", "projected")


@dataclass(frozen=True)
class Encoding:
    """Pictures are stretched to a size and go through a backbone: all of it, or up to `stage`."""

    backbone: Backbone
    height_px: int
    width_px: int
    stage: int | None = None
    frames: int | None = None  # that a video network takes at once
    projected: bool = False  # whether timm's last layer is kept, because it is a CLIP projection and no classifier

    def __post_init__(self) -> None:
        check_range("the image size", self.height_px, 32, 1024)
        check_range("the stage", self.stage, 1, 4)

    def with_backbone(self, name: str | None, weights: PathLike | None) -> Encoding:
        """None keeps what it has."""
        return replace(self, backbone=Backbone.named(name or self.backbone.name, weights)) if name or weights else self

    def describe(self) -> str:
        cut = f" to stage {self.stage}" if self.stage else ""
        stacks = f" in stacks of {self.frames}" if self.frames else ""
        return f"{self.backbone.name}{cut} at {self.width_px}x{self.height_px}{stacks}"


@dataclass(frozen=True, kw_only=True)
class Flow:
    method: str
    short_side_px: int  # frames are scaled to this first, so motion does not depend on the resolution
    limit_px: float  # the motion that is coded as black or white
    gap_s: float | None  # between the two frames; None takes consecutive frames
    context_s: float | None  # red and blue show the flow this much earlier and later; None gives a grey image

    def describe(self) -> str:
        return f"{self.method} flow"


@dataclass(frozen=True)
class Spectrogram:
    """`window` and `hop` are in samples. The highest band ends at half the rate."""

    rate_hz: int = 32_000
    window: int = 1024
    hop: int = 640
    bands: int = 64
    lowest_hz: float = 50.0

    @classmethod
    def of_band(cls, lowest_hz: float, highest_hz: float, step_s: float | None = None) -> Spectrogram:
        """Higher calls are shorter, so above the usual band the step shrinks with it."""
        rate_hz = round(2 * highest_hz)
        return cls(rate_hz, lowest_hz=lowest_hz).with_step(step_s or cls.hop / max(rate_hz, cls.rate_hz))

    @property
    def band_hz(self) -> tuple[float, float]:
        return self.lowest_hz, self.rate_hz / 2

    def with_step(self, step_s: float) -> Spectrogram:
        """The window is the least power of two that overlaps the next by half a hop and resolves the lowest band."""
        hop, edges_hz = max(1, round(step_s * self.rate_hz)), self.edges_hz()
        needed = max(1.5 * hop, self.rate_hz / (edges_hz[2] - edges_hz[0]))
        return replace(self, hop=hop, window=2 ** math.ceil(math.log2(needed)))

    def edges_hz(self) -> NDArray[np.float64]:
        """Evenly spaced on HTK's mel scale. Band i rises from edge i, and falls to edge i + 2."""
        return np.asarray(np.geomspace(700 + self.lowest_hz, 700 + self.rate_hz / 2, self.bands + 2) - 700, np.float64)

    def describe(self) -> str:
        start = "" if self.lowest_hz == Spectrogram.lowest_hz else f"from {self.lowest_hz / 1000:g} "
        step_ms = 1000 * self.hop / self.rate_hz
        return f"{self.bands} mel bands {start}up to {self.rate_hz / 2000:g} kHz, every {step_ms:.4g} ms"


@dataclass(frozen=True)
class SoundEncoding:
    """Sound goes through a backbone, `window` samples at a time. A step is its mean over `hop` samples."""

    backbone: Backbone
    rate_hz: int
    window: int
    hop: int

    def with_step(self, step_s: float) -> SoundEncoding:
        """The window stays a whole number of steps, which are no finer than the networks' own."""
        hop = round(min(max(step_s, FINEST_SOUND_STEP_S), SOUND_WINDOW_S) * self.rate_hz)
        return replace(self, hop=hop, window=hop * round(SOUND_WINDOW_S * self.rate_hz / hop))

    def describe(self) -> str:
        return f"{self.backbone.name}, every {1000 * self.hop / self.rate_hz:.4g} ms"


@dataclass(frozen=True)
class Camera:
    """The camera's motion, from corners that are followed from frame to frame."""

    long_side_px: int = 480
    corners: int = 200

    def describe(self) -> str:
        return "the camera's motion into each frame"


@dataclass(frozen=True)
class Recipe:
    """`kind` says which of the optional parts it has. Imported features have none."""

    stream: str
    kind: Kind
    sampling: Sampling | None = None
    encoding: Encoding | None = None
    flow: Flow | None = None
    view: str | None = None
    version: int = 1  # of the preprocessing; the presets have the newest
    camera: Camera | None = None
    sound: Spectrogram | SoundEncoding | None = None
    region: Region | None = None  # of the picture, for frames and flow

    def __post_init__(self) -> None:
        if self.view is not None:
            check_choice("view", self.view, VIEWS)

    @property
    def name(self) -> str:
        return f"{self.stream}.{self.view}" if self.view else self.stream

    @property
    def is_audio(self) -> bool:
        return self.kind in ("spectrogram", "waveform")

    @property
    def network(self) -> Encoding | SoundEncoding | None:
        """How a backbone makes the features, if one does."""
        return self.sound if isinstance(self.sound, SoundEncoding) else self.encoding

    @property
    def is_imported(self) -> bool:
        return self.kind == "imported"

    @property
    def is_of_sequences(self) -> bool:
        """Whether the steps are the boxes or the frames of a sequence to track."""
        return self.kind in ("crops", "camera")

    @property
    def _parts(self) -> list[Flow | Encoding | Sampling | Camera | Spectrogram | SoundEncoding | Region]:
        parts = (self.flow, self.encoding, self.sampling, self.camera, self.sound, self.region)
        return [part for part in parts if part]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if v or k not in LATER_FIELDS})

    def identity(self) -> dict[str, Any]:
        """What equal recipes agree on, as one flat table."""
        flat = _flatten(self.to_dict())
        return {key: value for key, value in flat.items() if key != "kind" and not key.endswith("weights_file")}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Recipe:
        parts = {"kind": _kind_in_format_1(content), **content}
        types = {"sampling": Sampling, "encoding": Encoding, "flow": Flow, "camera": Camera, "region": Region}
        for name, part in (types | {"sound": SoundEncoding if parts["kind"] == "waveform" else Spectrogram}).items():
            if fields := parts.get(name):
                backbone = {"backbone": Backbone(**fields["backbone"])} if "backbone" in fields else {}
                parts[name] = part(**fields | backbone)
        return cls(**parts)

    def describe(self) -> str:
        return ", ".join(part.describe() for part in self._parts) or "imported"

    def differences(self, other: Recipe) -> str:
        ours, theirs = self.identity(), other.identity()
        if self.version != other.version and self.kind == other.kind:
            return (
                f"its preprocessing is version {self.version}, not {other.version}, "
                f"which `msf extract --preprocessing {other.version}` gives in a new store"
            )
        if self.region != other.region:
            return f"the region is {self.region or 'the whole picture'}, not {other.region or 'the whole picture'}"
        differing = [key for key in ours if ours[key] != theirs.get(key)]
        return "; ".join(f"{key} is {ours[key]}, not {theirs.get(key)}" for key in differing[:3]) or "it is imported"


def _kind_in_format_1(content: dict[str, Any]) -> Kind:
    """Stores and runs of format 1 do not record a recipe's kind. The first of these parts that it has tells it."""
    kinds: dict[str, Kind] = {
        "flow": "flow",
        "sampling": "frames",
        "encoding": "crops",
        "camera": "camera",
        "sound": "spectrogram",
    }
    return next((kind for part, kind in kinds.items() if content[part]), "imported")


def _flatten(content: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in content.items():
        flat |= _flatten(value, f"{key} ") if isinstance(value, dict) else {prefix + key: value}
    return flat
