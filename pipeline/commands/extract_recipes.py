"""The recipes that `msf extract` uses: the options', fitted to the source's media and to what the store holds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msf.pipeline.datasets.clips import Source
from msf.pipeline.media.probing import is_stack, kind_of_file
from msf.pipeline.media.sampling import spread_over
from msf.pipeline.presets import HIGHEST_BAND_HZ, PRESETS, RecipeOptions
from msf.pipeline.reader.band import ultrasonic_limit_hz
from msf.pipeline.recipes import Recipe, Spectrogram
from msf.pipeline.store.store import Store, is_store
from msf.pipeline.system.files import PathLike
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import log

PROBED_IMAGES = 200
SUITABLE_KINDS = {
    "video": ("frames", "stacks", "flow", "spectrogram", "waveform"),
    "image": ("frames",),
    "sound": ("spectrogram", "waveform"),
}


def choose_recipes(
    options: RecipeOptions,
    source: Source,
    output: PathLike,
    *,
    streams: Sequence[str],
    views: Sequence[str],
    overwrite: bool,
    recordings: bool,
) -> list[Recipe]:
    """What the options leave open, the store decides: its streams, their views and their recipes."""
    files = [source.root / file for file in dict.fromkeys(clip.file for clip in source.clips)]
    stored, made_with = stored_recipes(output), Store(output).made_with if is_store(output) else {}
    usable = {name: recipe for name, recipe in stored.items() if recipe.sampling or recipe.sound}
    kept: list[Recipe] = []
    if not streams:
        media = media_of(files)
        streams = options.streams_for(media)
        suitable = [] if overwrite else [recipe for recipe in usable.values() if recipe.kind in SUITABLE_KINDS[media]]
        # Recordings are trained on together, so all need the same streams.
        is_chosen = recordings or all("streams" in made_with[recipe.name] for recipe in suitable)
        if is_chosen and not options.preset:
            streams = [recipe.stream for recipe in suitable] or streams
        kept = [r for r in suitable if r.stream not in streams or (r.view and r.view not in views)]
    # With --overwrite, a built-in stream starts from its preset again.
    starts = {name: r for name, r in usable.items() if not r.view and not (overwrite and name in PRESETS["default"])}
    recipes = [
        replace(recipe, sound=_fitted_sound(options, files, stored.get(recipe.name)))
        if recipe.kind == "spectrogram"
        else recipe
        for recipe in options.recipes(streams, views, starts)
    ]
    if not options.preprocessing:
        recipes = with_stored_versions(recipes, stored, overwrite=overwrite)
    return recipes + kept


def stored_folder_fps(output: PathLike) -> float | None:
    """The `--folder-fps` that the store was made with, if any."""
    made_with = Store(output).made_with.values() if is_store(output) else ()
    return next((float(str(given["folder_fps"])) for given in made_with if "folder_fps" in given), None)


def stored_recipes(output: PathLike) -> Mapping[str, Recipe]:
    return Store(output).recipes if is_store(output) else {}


def media_of(files: Sequence[Path]) -> str:
    """Sound if most files are sound; else video, unless there are only photographs."""
    kinds = Counter(kind_of(file.name) or kind_of_file(file) or "video" for file in files)
    if kinds["sound"] > max(kinds["video"], kinds["image"] - 1):
        return "sound"
    is_still = kinds["image"] and not kinds["video"] and not any(map(is_stack, spread_over(files, PROBED_IMAGES)))
    return "image" if is_still else "video"


def with_stored_versions(recipes: Sequence[Recipe], stored: Mapping[str, Recipe], *, overwrite: bool) -> list[Recipe]:
    """A stored stream and its views keep their preprocessing, unless another recipe replaces the stream anyway."""
    versions = {
        recipe.stream: kept.version
        for recipe in recipes
        if (kept := stored.get(recipe.name)) and (not overwrite or replace(recipe, version=kept.version) == kept)
    }
    if older := dict.fromkeys(r.stream for r in recipes if versions.get(r.stream, r.version) < r.version):
        log.info(
            f"The store keeps its earlier preprocessing for {', '.join(older)}. A new store would scale colours more "
            "exactly, and read stacks, frames of over 8 bits and channels in opposite phase in full."
        )
    return [replace(recipe, version=versions.get(recipe.stream, recipe.version)) for recipe in recipes]


def _fitted_sound(options: RecipeOptions, files: Sequence[Path], stored: Recipe | None) -> Spectrogram:
    """The band is the option's, or the store's, or the one that the files need."""
    usual = Spectrogram()
    sound = options.vary_sound(stored.sound if stored and isinstance(stored.sound, Spectrogram) else usual)
    is_settled = options.band is not None or sound.band_hz != usual.band_hz or options.preprocessing == 1
    if is_settled or not (limit_hz := ultrasonic_limit_hz(files)):
        return sound
    wide = Spectrogram.of_band(usual.lowest_hz, min(limit_hz, HIGHEST_BAND_HZ), options.sound_step)
    if stored:
        log.warning(
            f"The recordings reach into ultrasound, but the store keeps its {sound.describe()}. "
            f"To include what lies above, pass --band {wide.band_hz[0]:g},{wide.band_hz[1]:g} --overwrite."
        )
        return sound
    log.info(f"The recordings reach into ultrasound, so they get {wide.describe()}; --band narrows that to the calls.")
    return wide
