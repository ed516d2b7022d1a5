"""A recipe holds all that changes a stream's features, and nothing else: no device, no precision."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from msf.pipeline.media.region import Region
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.system.errors import check_choice, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.weights import Backbone

PREPROCESSING_VERSION = 1  # raise it when the same recipe would give other features
VIEWS = ("mirror",)

# What a step is made from: a frame of a clip, the flow there, its sound, a box or a frame of a sequence to track,
# or features that the user brought.
Kind = Literal["frames", "flow", "spectrogram", "crops", "camera", "imported"]


@dataclass(frozen=True)
class Encoding:
    """Pictures are stretched to a size and go through a backbone: all of it, or up to `stage`."""

    backbone: Backbone
    height_px: int
    width_px: int
    stage: int | None = None

    def __post_init__(self) -> None:
        check_range("the image size", self.height_px, 32, 1024)
        check_range("the stage", self.stage, 1, 4)

    def with_backbone(self, name: str | None, weights: PathLike | None) -> "Encoding":
        """None keeps what it has."""
        return replace(self, backbone=Backbone.named(name or self.backbone.name, weights)) if name or weights else self

    def describe(self) -> str:
        cut = f" to stage {self.stage}" if self.stage else ""
        return f"{self.backbone.name}{cut} at {self.width_px}x{self.height_px}"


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

    def describe(self) -> str:
        return f"{self.bands} mel bands up to {self.rate_hz / 2000:g} kHz, every {1000 * self.hop / self.rate_hz:g} ms"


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
    version: int = PREPROCESSING_VERSION
    camera: Camera | None = None
    sound: Spectrogram | None = None
    region: Region | None = None  # of the picture, for frames and flow

    def __post_init__(self) -> None:
        if self.view is not None:
            check_choice("view", self.view, VIEWS)

    @property
    def name(self) -> str:
        return f"{self.stream}.{self.view}" if self.view else self.stream

    @property
    def is_audio(self) -> bool:
        return self.kind == "spectrogram"

    @property
    def is_imported(self) -> bool:
        return self.kind == "imported"

    @property
    def is_of_sequences(self) -> bool:
        """Whether the steps are the boxes or the frames of a sequence to track."""
        return self.kind in ("crops", "camera")

    @property
    def _parts(self) -> list[Flow | Encoding | Sampling | Camera | Spectrogram | Region]:
        parts = (self.flow, self.encoding, self.sampling, self.camera, self.sound, self.region)
        return [part for part in parts if part]

    def to_dict(self) -> dict[str, Any]:
        """Without a region there is no such key, as in the first stores, whose recipes so keep their identity."""
        return {key: value for key, value in asdict(self).items() if key != "region" or value}

    def identity(self) -> dict[str, Any]:
        """What equal recipes agree on, as one flat table."""
        flat = _flatten(self.to_dict())
        return {key: value for key, value in flat.items() if key != "kind" and not key.endswith("weights_file")}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Recipe":
        parts = {"kind": _kind_in_format_1(content), **content}
        if encoding := parts.get("encoding"):
            parts["encoding"] = Encoding(**encoding | {"backbone": Backbone(**encoding["backbone"])})
        types = {"sampling": Sampling, "flow": Flow, "camera": Camera, "sound": Spectrogram, "region": Region}
        parts |= {name: part(**parts[name]) for name, part in types.items() if parts.get(name)}
        return cls(**parts)

    def describe(self) -> str:
        return ", ".join(part.describe() for part in self._parts) or "imported"

    def differences(self, other: "Recipe") -> str:
        ours, theirs = self.identity(), other.identity()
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
