"""The presets, and the options that vary them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from msf.pipeline.flow import METHODS
from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.media.region import Region
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.recipes import Encoding, Flow, Recipe, SoundEncoding, Spectrogram
from msf.pipeline.streams import DEFAULT_STREAMS
from msf.pipeline.streams.named import beside, check_name, recipe_with
from msf.pipeline.system.arguments import check_fields
from msf.pipeline.system.errors import UsageError, check_choice, check_range
from msf.pipeline.system.files import PathLike
from msf.pipeline.weights import Backbone

NARROWEST_BAND_HZ, HIGHEST_BAND_HZ = 100, 500_000

CLIP_RESNET50 = Backbone("resnet50_clip.openai")
RESNET50 = Backbone("resnet50.a1_in1k")
RESNET18 = Backbone("resnet18.a1_in1k")
SPECTROGRAM = Recipe("spectrogram", "spectrogram", sound=Spectrogram())
VIDEO = Recipe(
    "video", "stacks", Sampling("spread", 8), Encoding(Backbone("microsoft/xclip-base-patch32"), 224, 224, frames=8)
)
SOUND = Recipe("sound", "waveform", sound=SoundEncoding(Backbone("openai/whisper-tiny"), 16_000, 80_000, 1600))
ACCURATE_STREAMS = {"video": ("video",), "image": (), "sound": ("sound",)}  # beside the default ones


def _preset(rgb: Recipe, flow: Recipe) -> dict[str, Recipe]:
    recipes = (rgb, flow, replace(flow, stream="flow_y"), VIDEO, SPECTROGRAM, SOUND)
    return {recipe.stream: replace(recipe, version=PREPROCESSING_VERSION) for recipe in recipes}


PRESETS = {
    "default": _preset(
        Recipe("rgb", "frames", Sampling("spread", 5), Encoding(CLIP_RESNET50, 224, 224)),
        Recipe(
            "flow_x",
            "flow",
            Sampling("spread", 15),  # three to each rgb step, so that both are found with the same seeks
            Encoding(RESNET18, 112, 112, stage=3),
            Flow(method="dis", short_side_px=120, limit_px=6, gap_s=0.08, context_s=0.24),
        ),
    ),
    "fast": _preset(
        Recipe("rgb", "frames", Sampling("spread", 1), Encoding(CLIP_RESNET50, 224, 224)),
        Recipe(
            "flow_x",
            "flow",
            Sampling("spread", 4),
            Encoding(RESNET18, 96, 96, stage=3),
            Flow(method="dis", short_side_px=96, limit_px=5, gap_s=0.08, context_s=0.24),
        ),
    ),
    "paper": _preset(
        Recipe("rgb", "frames", Sampling("first", 28), Encoding(RESNET50, 224, 224)),
        Recipe(
            "flow_x",
            "flow",
            Sampling("first", 28),
            Encoding(RESNET50, 224, 224),
            Flow(method="farneback", short_side_px=240, limit_px=20, gap_s=None, context_s=None),
        ),
    ),
}
PRESETS["accurate"] = PRESETS["default"]
CROP_PRESETS = {"default": Encoding(CLIP_RESNET50, 128, 64, stage=3), "paper": Encoding(RESNET50, 128, 64)}
PRESET_ENCODINGS = {r.network for preset in PRESETS.values() for r in preset.values() if r.network} | {
    *CROP_PRESETS.values()
}


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """A preset, and changes to it; None keeps the preset's choice."""

    preset: str | None = None
    flow: str | None = None
    sampling: str | None = None
    steps: int | None = None
    rate: float | None = None
    folder_fps: float | None = None
    backbone: str | None = None
    weights: PathLike | None = None
    size: int | None = None
    flow_backbone: str | None = None
    flow_weights: PathLike | None = None
    region: str | Sequence[int] | None = None  # x, y, w, h
    band: str | Sequence[float] | None = None  # the spectrogram's lowest and highest frequency, in Hz
    sound_step: float | None = None  # seconds
    preprocessing: int | None = None  # an earlier version, for a run that was trained on it

    def __post_init__(self) -> None:
        check_fields(self)
        check_choice("preset", self._preset, PRESETS)
        if self.flow is not None:
            check_choice("flow method", self.flow, METHODS)
        check_range("--preprocessing", self.preprocessing, 1, PREPROCESSING_VERSION)
        check_range("--sound-step", self.sound_step, 0.0005, 1)
        if self.rate is not None and (self.steps is not None or self.sampling not in (None, "rate")):
            raise UsageError("--rate fixes the steps a second, so it goes with neither --steps nor another --sampling.")

    def given(self) -> dict[str, object]:
        given = asdict(self) | {
            "preset": self._preset,
            "region": self._region,
            "band": self._band_hz and ",".join(f"{hz:.10g}" for hz in self._band_hz),
        }
        return {name: str(value) for name, value in given.items() if value is not None}

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in vars(self).values())

    @property
    def _preset(self) -> str:
        return _or(self.preset, "default")

    @property
    def _region(self) -> Region | None:
        return None if self.region is None else Region.parse(self.region)

    @property
    def _band_hz(self) -> tuple[float, float] | None:
        if self.band is None:
            return None
        text = self.band if isinstance(self.band, str) else ",".join(map(str, self.band))
        match = re.fullmatch(r"(\d+\.?\d*)(k?)[,-](\d+\.?\d*)(k?)", text.lower().replace(" ", ""))
        low, high = (float(match[at]) * (1000 if match[at + 1] else 1) for at in (1, 3)) if match else (0, 0)
        if not max(low + NARROWEST_BAND_HZ, 1.1 * low) <= high <= HIGHEST_BAND_HZ:
            raise UsageError(
                f'--band is "{text}", but must be LOW,HIGH in Hz, such as 15000,125000 or 15k,125k. HIGH is at least '
                f"{NARROWEST_BAND_HZ} Hz and a tenth above LOW, and at most {HIGHEST_BAND_HZ:,}."
            )
        return low, high

    def vary_sound(self, sound: Spectrogram) -> Spectrogram:
        if self._band_hz and self._band_hz != sound.band_hz:
            return Spectrogram.of_band(*self._band_hz, self.sound_step)
        return sound.with_step(self.sound_step) if self.sound_step else sound

    def streams_for(self, media: str) -> Sequence[str]:
        """The preset's streams for "video", "image" or "sound"."""
        return DEFAULT_STREAMS[media] + (ACCURATE_STREAMS[media] if self.preset == "accurate" else ())

    def recipes(
        self, streams: Sequence[str], views: Sequence[str] = (), stored: Mapping[str, Recipe] | None = None
    ) -> list[Recipe]:
        """A stream is a name, or NAME=NETWORK. Without a preset, the options change the `stored` recipes."""
        plain = [self._vary(self._start(stream, stored or {})) for stream in dict.fromkeys(streams)]
        if len(names := [recipe.name for recipe in plain]) > len(set(names)):
            raise UsageError(f"--streams names {max(names, key=names.count)} twice; give each network its own name.")
        if self._band_hz and not any(recipe.kind == "spectrogram" for recipe in plain):
            raise UsageError("--band shapes the spectrogram; add it to --streams.")
        if self.sound_step and not any(recipe.sound for recipe in plain):
            raise UsageError("--sound-step shapes the spectrogram; add it to --streams.")
        if self._region and not any(recipe.region for recipe in plain):
            raise UsageError("--region is a part of the picture, but none of the streams is made from pictures.")
        return plain + [
            replace(recipe, view=view) for view in dict.fromkeys(views) for recipe in plain if recipe.encoding
        ]

    def _start(self, stream: str, stored: Mapping[str, Recipe]) -> Recipe:
        """The stream's recipe with its network, before the other options."""
        name, has_network, network = (part.strip() for part in stream.partition("="))
        preset = PRESETS[self._preset]
        fitted = {other: beside(stored, recipe) for other, recipe in preset.items()}
        recipes = {**stored, **preset} if self.preset else {**fitted, **stored}
        if has_network:
            check_name(name, network)
            like = next(r for r in (recipes.get(name), recipes["rgb"], preset["rgb"]) if r and r.sampling)
            return recipe_with(name, Backbone.named(network), like, stored.get(name))
        if name not in recipes and re.search(r"[./]", name):
            raise UsageError(f'unknown stream "{name}". A network needs a name of yours: --streams mine={name}')
        check_choice("stream", name, recipes)
        return self._with_backbone(recipes[name], stored.get(name))

    def _with_backbone(self, recipe: Recipe, stored: Recipe | None) -> Recipe:
        """Flow keeps its small pictures, and the first preprocessing took every network at the preset's size."""
        name, weights = (self.flow_backbone, self.flow_weights) if recipe.flow else (self.backbone, self.weights)
        if not (recipe.encoding and (name or weights) and (recipe.flow or recipe.stream == "rgb")):
            return recipe
        encoding = recipe.encoding.with_backbone(name, weights)
        own = recipe_with(recipe.stream, encoding.backbone, recipe, stored)
        if own.kind != "frames":
            raise UsageError(f"a backbone is a network for pictures; give this one as --streams NAME={name}")
        return replace(recipe, encoding=encoding) if recipe.flow or self.preprocessing == 1 else own

    def _vary(self, recipe: Recipe) -> Recipe:
        recipe = replace(recipe, version=self.preprocessing or recipe.version)
        if isinstance(recipe.sound, Spectrogram):
            return replace(recipe, sound=self.vary_sound(recipe.sound))
        if recipe.sound:
            return replace(recipe, sound=recipe.sound.with_step(self.sound_step)) if self.sound_step else recipe
        assert recipe.sampling and recipe.encoding
        mode = "rate" if self.rate is not None else self.sampling or recipe.sampling.mode
        sampling = Sampling(
            mode,
            None if mode == "rate" else _or(self.steps, recipe.sampling.steps),
            _or(self.rate, recipe.sampling.rate_hz or 4.0) if mode == "rate" else None,
            _or(self.folder_fps, recipe.sampling.folder_fps),
        )
        encoding = recipe.encoding
        if self.size is not None and recipe.kind == "frames":
            encoding = replace(encoding, height_px=self.size, width_px=self.size)
        flow = recipe.flow and replace(recipe.flow, method=self.flow or recipe.flow.method)
        return replace(recipe, sampling=sampling, encoding=encoding, flow=flow, region=self._region or recipe.region)


def _or[Value](given: Value | None, default: Value) -> Value:
    return default if given is None else given
