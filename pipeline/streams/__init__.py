"""The streams of pictures. A new one is a file here and a line in `STREAMS`, plus its recipe in the presets."""

from msf.pipeline.streams.base import Stream
from msf.pipeline.streams.motion import FlowAxis
from msf.pipeline.streams.rgb import Rgb

STREAMS: dict[str, Stream] = {
    "rgb": Rgb(),
    "flow_x": FlowAxis(0),
    "flow_y": FlowAxis(1),
    "detections": Rgb(),  # crops of a sequence, whose steps are boxes
    "truth": Rgb(),
}
DEFAULT_STREAMS = {"video": ("rgb", "flow_x", "flow_y"), "image": ("rgb",), "sound": ("spectrogram",)}
