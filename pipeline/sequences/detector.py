"""Detections for footage that has none, from a pretrained DETR. It needs the `detect` extra."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from msf.pipeline.backbones.timm_network import normalise
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.reader.decode import open_footage
from msf.pipeline.system.devices import choose_device, inference_dtype
from msf.pipeline.system.errors import MsfError, check_choice, first_line
from msf.pipeline.system.log import progress

MODEL = "facebook/detr-resnet-50"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SHORT_SIDE_PX, LONG_SIDE_PX = 800, 1333  # as it was trained
LEAST_SCORE = 0.5  # DETR is sure of itself: what it scores lower is mostly a second box on the same thing
DUPLICATE_OVERLAP = 0.7


@torch.inference_mode()
def detect(footage: Path, frames: int, size: tuple[int, int], *, kind: str, device: str) -> Boxes:
    """`kind` is one of COCO's classes."""
    from torchvision.ops import box_convert, nms

    chosen = choose_device(device)
    model, dtype = _load().to(chosen), inference_dtype(chosen)
    classes = {name.lower(): number for number, name in model.config.id2label.items() if name != "N/A"}
    check_choice("kind of object", kind.lower(), classes)
    scale = min(SHORT_SIDE_PX / min(size), LONG_SIDE_PX / max(size))
    rows = []
    with progress("Detecting", frames, "frames") as advance:
        for number, picture in enumerate(open_footage(footage).pictures(range(frames)), 1):
            pixels = torch.tensor(picture.rgb(round(size[0] * scale), round(size[1] * scale)), device=chosen)
            with torch.autocast(chosen.type, dtype, enabled=dtype != torch.float32):
                queries = model.model(normalise(pixels[None], MEAN, STD)).last_hidden_state[0]
            queries = queries.float()  # 16 bits would put the boxes on a coarse grid
            scores = model.class_labels_classifier(queries).softmax(-1)[:, classes[kind.lower()]]
            boxes = model.bbox_predictor(queries).sigmoid() * queries.new_tensor(size * 2)
            kept = nms(corners := box_convert(boxes, "cxcywh", "xyxy"), scores, DUPLICATE_OVERLAP)
            found = torch.column_stack([box_convert(corners, "xyxy", "xywh"), scores])[kept].cpu().numpy()
            rows += [
                [number, -1, *row]
                for row in found.astype(np.float64).round(2)
                if row[4] >= LEAST_SCORE and row[2:4].all()
            ]
            advance(1)
    return Boxes.of(rows)


def _load() -> Any:
    try:
        from transformers import DetrForObjectDetection
        from transformers.utils import logging
    except ImportError as error:
        raise MsfError(
            "there are no detections. Name a file with --detections, or install the detector: "
            'pip install ".[detect]" in a copy of msf.'
        ) from error
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return DetrForObjectDetection.from_pretrained(MODEL, use_safetensors=True).eval()
    except OSError as error:
        raise MsfError(f"cannot download the detector {MODEL}: {first_line(error)}") from error
