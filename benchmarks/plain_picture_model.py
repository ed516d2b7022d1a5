"""The plain loop for a picture network of transformers: `plain_extract.py rgb` with DINOv2-small. Prints clips/s."""

import sys
import time

import cv2
import numpy as np
import torch
from transformers import AutoModel

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


@torch.no_grad()
def embed(model: torch.nn.Module, path: str, frames: int = 28) -> torch.Tensor:
    capture = cv2.VideoCapture(path)
    pixels = np.stack([cv2.resize(capture.read()[1][..., ::-1], (224, 224)) for _ in range(frames)])
    images = ((torch.from_numpy(pixels) / 255 - MEAN) / STD).permute(0, 3, 1, 2).contiguous()
    return torch.cat([model(pixel_values=batch).pooler_output for batch in images.split(4)])


def main(paths: list[str]) -> None:
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    embed(model, paths[0], 8)
    started = time.perf_counter()
    for path in paths:
        embed(model, path)
    print(f"{len(paths) / (time.perf_counter() - started):.4f}")


if __name__ == "__main__":
    main(sys.argv[1:])
