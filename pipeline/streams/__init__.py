"""The streams of pictures. A new kind is a file here and a line in `STREAMS`, plus its recipe in the presets."""

from msf.pipeline.recipes import Recipe
from msf.pipeline.streams.base import Stream
from msf.pipeline.streams.motion import FlowAxis
from msf.pipeline.streams.rgb import Rgb
from msf.pipeline.streams.video import Stacks

# By a recipe's kind or, for the axes of flow, its stream.
STREAMS: dict[str, Stream] = {
    "frames": Rgb(),
    "stacks": Stacks(),
    "crops": Rgb(),
    "flow_x": FlowAxis(0),
    "flow_y": FlowAxis(1),
}
DEFAULT_STREAMS = {"video": ("rgb", "flow_x", "flow_y"), "image": ("rgb",), "sound": ("spectrogram",)}


def stream_of(recipe: Recipe) -> Stream:
    return STREAMS[recipe.stream if recipe.kind == "flow" else recipe.kind]
