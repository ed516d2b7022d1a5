"""Any object detector of transformers, by its name on the hub or its folder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from msf.pipeline.backbones.configuration import normalisation
from msf.pipeline.backbones.engines.blueprint import Blueprint, Engine
from msf.pipeline.backbones.engines.choice import engine_for
from msf.pipeline.backbones.loading import load_transformers_model
from msf.pipeline.backbones.timm_network import normalise
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.datasets.boxes.conventions import Size, as_xywh
from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.devices import announce, choose_device
from msf.pipeline.system.errors import UsageError, check_choice
from msf.pipeline.weights import Backbone

USUAL_KIND = "person"
USUAL_SIZE = {"shortest_edge": 800, "longest_edge": 1333}
SIDE_MULTIPLE_PX = 32  # the coarsest stride of their backbones
LEAST_SCORE = 0.5  # what DETR scores lower is mostly a second box on the same thing
DUPLICATE_OVERLAP = 0.7


@dataclass(frozen=True)
class NetworkDetector:
    backbone: Backbone
    size: Size
    classes: dict[int, str]  # those to look for
    known_classes: int
    looks_a_second: float = 5
    frames_a_task: int = 16

    @classmethod
    def named(
        cls, name: str, kinds: Sequence[str], picture_size: Size, side_px: int | None, device: str
    ) -> NetworkDetector:
        """Without `kinds`, it looks for people or, if it knows none, for all its classes."""
        backbone = Backbone.named(name) if "/" in name or Path(name).is_dir() else None
        config, preprocessor = backbone.config() if backbone and backbone.has_config else ({}, {})
        if not backbone or not any(kind.endswith("ForObjectDetection") for kind in config.get("architectures") or ()):
            raise UsageError(
                f'--detector {name} is no object detector. Give "background", or a model of transformers: '
                "OWNER/NAME on the Hugging Face hub, or a folder."
            )
        labels = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}  # a config leaves out transformers' default
        known = {label.lower(): int(number) for number, label in labels.items() if label != "N/A"}
        wanted = [kind.lower() for kind in kinds] or ([USUAL_KIND] if USUAL_KIND in known else list(known))
        for kind in wanted:
            check_choice("kind of object", kind, known)
        size = _input_size(preprocessor.get("size") or USUAL_SIZE, picture_size, side_px)
        chosen = choose_device(device)
        announce(chosen, _engine(backbone, size, chosen).precision)  # it is prepared here, and not by each worker
        return cls(backbone, size, {known[kind]: kind for kind in wanted}, len(labels))

    def __call__(self, frames: Iterable[Pixels], device: str) -> Iterator[Floats]:
        engine, numbers = _engine(self.backbone, self.size, worker_resources(device).device), list(self.classes)
        for pixels in frames:
            (queries,) = engine(torch.tensor(pixels[None])).double()
            boxes, logits = as_xywh(queries[:, :4].numpy(), "cxcywh"), queries[:, 4:]
            # DETR and YOLOS have a further class for "nothing". The others score each class on its own.
            probabilities = logits.softmax(1) if logits.shape[1] > self.known_classes else logits.sigmoid()
            scores, best = probabilities[:, numbers].max(1)
            rows = np.column_stack([boxes, scores, np.take(numbers, best)])
            kept = cv2.dnn.NMSBoxesBatched(
                boxes.tolist(), scores.tolist(), best.tolist(), LEAST_SCORE, DUPLICATE_OVERLAP
            )
            yield rows[list(kept)]


class _OnPixels(nn.Module):
    """From pixels to (batch, queries, 4 + classes): a box's centre and sides as shares of the picture, and logits."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.name, (self.mean, self.std) = backbone.name, normalisation(backbone)
        self.model = load_transformers_model(backbone, "AutoModelForObjectDetection")
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = self.model(pixel_values=normalise(pixels, self.mean, self.std))
        if "pred_boxes" not in outputs:
            raise UsageError(f"the detector {self.name} gives no boxes.")
        return torch.cat([outputs.pred_boxes, outputs.logits], dim=-1)


@lru_cache(maxsize=1)
def _engine(backbone: Backbone, size: Size, device: torch.device) -> Engine:
    """Never in 8 bits: those are checked by a cosine, which says little about boxes."""
    weights = backbone.weights_digest or backbone.locate().resolve().name
    blueprint = Blueprint(
        name=backbone.name,
        identity=["detector", backbone.name, weights],
        shape=(size[1], size[0], 3),
        build=partial(_OnPixels, backbone),
        shows="photographs",
        allows_integers=False,
    )
    return engine_for(blueprint, device)


def _input_size(size: Any, picture_size: Size, side_px: int | None) -> Size:
    """As its preprocessor gives it, or scaled so that the shorter side is `side_px`."""
    size = {"shortest_edge": size} if isinstance(size, int) else size
    if size.get("height"):
        sides = np.array([size["width"], size["height"]])
    else:
        shortest, longest = (size.get(key) or size.get("max_height") or np.inf for key in USUAL_SIZE)
        sides = np.array(picture_size) * min(shortest / min(picture_size), longest / max(picture_size))
    sides = sides * side_px / sides.min() if side_px else sides
    width, height = (SIDE_MULTIPLE_PX * max(1, round(side / SIDE_MULTIPLE_PX)) for side in sides.tolist())
    return width, height
