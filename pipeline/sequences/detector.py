"""Any object detector of transformers, by its name on the hub or its folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from msf.pipeline.backbones.configuration import normalisation
from msf.pipeline.backbones.loading import load_transformers_model
from msf.pipeline.backbones.timm_network import normalise
from msf.pipeline.cluster.resources import worker_resources
from msf.pipeline.datasets.boxes.conventions import Size, as_xywh
from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.devices import exclusive, inference_dtype
from msf.pipeline.system.errors import UsageError, check_choice, first_line
from msf.pipeline.weights import Backbone

LOOKS_A_SECOND = 5
USUAL_KIND = "person"
USUAL_SIZE = {"shortest_edge": 800, "longest_edge": 1333}
SIDE_MULTIPLE_PX = 32  # the coarsest stride of their backbones
LEAST_SCORE = 0.5  # what DETR scores lower is mostly a second box on the same thing
DUPLICATE_OVERLAP = 0.7


@dataclass(frozen=True)
class NetworkDetector:
    backbone: Backbone
    classes: dict[int, str]  # those to look for
    size: Size
    looks_a_second: float = LOOKS_A_SECOND
    frames_a_task: int = 16

    @classmethod
    def named(cls, name: str, kinds: Sequence[str], picture_size: Size, side_px: int | None) -> "NetworkDetector":
        """Without `kinds`, it looks for people or, if it knows none, for all its classes."""
        backbone = Backbone.named(name) if "/" in name or Path(name).is_dir() else None
        config, preprocessor = backbone.config() if backbone and backbone.has_config else ({}, {})
        if not backbone or not _is_detector(config):
            raise UsageError(
                f'--detector {name} is no object detector. Give "background", or a model of transformers: '
                "OWNER/NAME on the Hugging Face hub, or a folder."
            )
        known = {label.lower(): int(number) for number, label in config.get("id2label", {}).items() if label != "N/A"}
        wanted = [kind.lower() for kind in kinds] or ([USUAL_KIND] if USUAL_KIND in known else list(known))
        for kind in wanted:
            check_choice("kind of object", kind, known)
        backbone.locate()  # downloads it, so that the workers need not each do it
        size = _input_size(preprocessor.get("size") or USUAL_SIZE, picture_size, side_px)
        return cls(backbone, {known[kind]: kind for kind in wanted}, size)

    def __call__(self, frames: Iterable[Pixels], device: str) -> Iterator[Floats]:
        from torchvision.ops import batched_nms

        chosen = worker_resources(device).device
        network, processor = _load(self.backbone, chosen)
        for pixels in frames:
            with exclusive(chosen), torch.inference_mode():
                logits, boxes = (output.float().cpu() for output in network(torch.tensor(pixels[None], device=chosen)))
            outputs = SimpleNamespace(logits=logits, pred_boxes=boxes)
            (found,) = processor.post_process_object_detection(outputs, LEAST_SCORE, target_sizes=[(1, 1)])
            corners, scores, labels = found["boxes"], found["scores"], found["labels"]
            kept = batched_nms(corners, scores, labels, DUPLICATE_OVERLAP)
            rows = np.column_stack([as_xywh(corners.double().numpy(), "xyxy"), scores, labels])[kept.numpy()]
            yield rows[np.isin(rows[:, 5], list(self.classes))]


def _is_detector(config: dict[str, Any]) -> bool:
    return any(name.endswith("ForObjectDetection") for name in config.get("architectures") or ())


def _input_size(size: dict[str, int] | int, picture_size: Size, side_px: int | None) -> Size:
    """As the network was trained, or scaled so that its shorter side is `side_px`."""
    size = {"shortest_edge": size} if isinstance(size, int) else size
    if size.get("height"):
        sides = np.array([size["width"], size["height"]])
    else:
        shortest, longest = (size.get(key) or size.get("max_height") or np.inf for key in USUAL_SIZE)
        sides = np.array(picture_size) * min(shortest / min(picture_size), longest / max(picture_size))
    sides = sides * side_px / sides.min() if side_px else sides
    width, height = (SIDE_MULTIPLE_PX * max(1, round(side / SIDE_MULTIPLE_PX)) for side in sides.tolist())
    return width, height


@lru_cache(maxsize=1)
def _load(backbone: Backbone, device: torch.device) -> tuple[Callable[[Tensor], tuple[Tensor, Tensor]], Any]:
    """From pixels to logits and boxes, and the processor that knows what these mean."""
    from transformers import AutoImageProcessor

    model = load_transformers_model(backbone, "AutoModelForObjectDetection").eval().requires_grad_(False).to(device)
    try:
        processor = AutoImageProcessor.from_pretrained(backbone.locate(), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"{backbone.name} lacks its image processor ({first_line(error)}); save that too.") from error
    mean, std = normalisation(backbone)
    dtype = inference_dtype(device)

    def network(pixels: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            outputs = model(pixel_values=normalise(pixels, mean, std))
        return outputs.logits, outputs.pred_boxes

    return network, processor
