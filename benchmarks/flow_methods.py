"""Flow methods: their error on a known motion of real frames, their speed, and ut-interaction's accuracy with each."""

import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import arguments, msf, scratch, show, store_of

from msf.pipeline.flow import OPENCV_METHODS
from msf.pipeline.flow.batched import BATCH_PAIRS, torch_flow
from msf.pipeline.flow.opencv import opencv_flow
from msf.pipeline.system.devices import choose_device

SIZE = (160, 120)


def known_motions(videos: list[Path]) -> tuple[list[np.ndarray], np.ndarray]:
    """Pairs whose second frame is the first one turned, zoomed and shifted, with their true flow."""
    random, pairs, fields = np.random.default_rng(0), [], []
    grid = np.stack([*np.meshgrid(*map(np.arange, SIZE)), np.ones(SIZE[::-1])], axis=-1)
    for video in videos:
        frame = cv2.resize(
            cv2.cvtColor(cv2.VideoCapture(str(video)).read()[1], cv2.COLOR_BGR2GRAY), SIZE, interpolation=cv2.INTER_AREA
        )
        motion = cv2.getRotationMatrix2D((80, 60), random.uniform(-2, 2), random.uniform(0.97, 1.03))
        motion[:, 2] += random.uniform(-4, 4, 2)
        pairs.append(np.stack([frame, cv2.warpAffine(frame, motion, SIZE, borderMode=cv2.BORDER_REFLECT)]))
        fields.append(grid @ motion.T - grid[..., :2])
    return pairs, np.array(fields)


def main() -> None:
    options, device = (
        arguments(__doc__, methods="dis,farneback,tvl1,tvl1-torch", classify="dis,tvl1-torch"),
        choose_device(),
    )
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    pairs, truth = known_motions(sorted((options.data / "ucf12").glob("*/*"))[::27])
    show("method", "mean endpoint error, px", f"pairs/s on one core, or on {device.type}")
    for method in options.methods.split(","):
        started, size = time.perf_counter(), BATCH_PAIRS[device.type]
        if method in OPENCV_METHODS:
            fields = np.array([opencv_flow(method, *pair) for pair in pairs])
        else:
            fields = np.concatenate(
                [torch_flow(method, device, pairs[at : at + size]) for at in range(0, len(pairs), size)]
            )
        rate = len(pairs) / (time.perf_counter() - started)
        show(method, float(np.linalg.norm(fields - truth, axis=-1)[:, 10:-10, 10:-10].mean()), rate)
    if options.classify:
        stores = [
            store_of(options, "ut-interaction", "fast", "--flow", method) for method in options.classify.split(",")
        ]
        with scratch(options) as folder:
            print(msf("ablate", *stores, "-o", folder, "--decoder", "anchored", "--streams", "flow_x,flow_y").output)


if __name__ == "__main__":
    main()
