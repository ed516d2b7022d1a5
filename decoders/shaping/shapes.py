"""The filter shapes that were learned from one stream."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msf.decoders.shaping.correlation import Correlation
from msf.decoders.shaping.lasso import SQUARE, ShapedLayer


@dataclass(frozen=True)
class Shapes:
    path: Path
    stream: str
    axes: tuple[str, str]  # what the first and the second offset of a tap run along
    correlation: Correlation
    layers: list[ShapedLayer]

    def to_dict(self) -> dict[str, Any]:
        layers = [
            {"taps": layer.taps.tolist(), "stride": layer.stride}
            | {"bound": layer.bound(self.correlation), "square_bound": layer.bound(self.correlation, SQUARE)}
            for layer in self.layers
        ]
        return {"stream": self.stream, "axes": self.axes, "clips": self.correlation.images, "layers": layers}
