"""A stream under a name of the user's, `NAME=NETWORK`, and how a new stream fits in beside a store's."""

import re
from collections.abc import Mapping
from dataclasses import replace

from msf.pipeline.backbones.configuration import own_encoding
from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.media.sampling import Sampling
from msf.pipeline.recipes import Kind, Recipe, SoundEncoding
from msf.pipeline.system.errors import UsageError
from msf.pipeline.weights import Backbone

RESERVED_NAMES = ("flow_x", "flow_y", "spectrogram", "detections", "truth", "camera")


def check_name(name: str, network: str) -> None:
    if not network or not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise UsageError(
            f'--streams has "{name}={network}", but needs NAME=NETWORK, such as dino=facebook/dinov2-small. '
            "A name starts with a letter, and has up to 40 lower-case letters, digits, _ and -."
        )
    if name in RESERVED_NAMES:
        raise UsageError(f'"{name}" is the name of a built-in stream; choose another for {network}.')


def recipe_with(name: str, backbone: Backbone, like: Recipe, stored: Recipe | None) -> Recipe:
    """A network for pictures sees the frames of `like`, so that backbones are compared on the same ones.

    The stream's `stored` recipe keeps its size, if it has this network.
    """
    kept = stored.network if stored and stored.network and stored.network.backbone == backbone else None
    network = replace(kept, backbone=backbone) if kept else own_encoding(backbone)  # local weights may have moved
    if isinstance(network, SoundEncoding):
        return Recipe(name, "waveform", sound=network, version=PREPROCESSING_VERSION)
    assert like.sampling
    sampling = like.sampling
    if network.frames and not (like.encoding and like.encoding.frames == network.frames):
        sampling = Sampling("spread", network.frames, folder_fps=sampling.folder_fps)
    kind: Kind = "stacks" if network.frames else "frames"
    return Recipe(name, kind, sampling, network, region=like.region, version=PREPROCESSING_VERSION)


def beside(stored: Mapping[str, Recipe], recipe: Recipe) -> Recipe:
    """The recipe, showing the same region and reading folders at the same rate as the stored pictures."""
    first = next((other for other in stored.values() if other.sampling), None)
    if not (first and first.sampling and recipe.sampling):
        return recipe
    return replace(recipe, region=first.region, sampling=replace(recipe.sampling, folder_fps=first.sampling.folder_fps))
