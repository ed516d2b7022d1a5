"""What it costs to feed a GPU: the CPU time of a worker and of its readers, with a network that costs nothing.

Tasks and batches are as large as for CUDA. The worker's time includes the copy of each picture into its batch.
"""

import time
from functools import cache
from unittest.mock import patch

import numpy as np
import psutil
import torch
from common import arguments, show

from msf.pipeline.backbones.runner import BATCH_PIXELS, resize
from msf.pipeline.encoder.schedule import CLIPS_PER_TASK
from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recipes import Encoding
from msf.pipeline.streams import DEFAULT_STREAMS
from msf.pipeline.system.allocator import collect_garbage_seldom

FEATURES = 1024


@cache
class FreeRunner:
    precision = "float16"

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.batch_size = BATCH_PIXELS["cuda"] // (encoding.height_px * encoding.width_px)

    def __call__(self, pictures: list[np.ndarray]) -> np.ndarray:
        resize(pictures, self.encoding)
        return np.zeros((len(pictures), FEATURES), np.float16)


def cpu_seconds() -> np.ndarray:
    """Of this process, which is the worker, and of its readers."""
    return np.array([time.process_time(), sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())])


def main() -> None:
    options = arguments(__doc__, source="ucf12", flows="dis,dis-shared", repeats=2)
    videos, clips = sorted((options.data / options.source).rglob("*.mp4")), CLIPS_PER_TASK["cuda"]
    videos = videos[:: max(1, len(videos) // clips)][:clips]
    show("flow", "worker, ms a clip", "readers, ms a clip")
    collect_garbage_seldom()  # as every worker does
    with (
        patch("torch.empty", cache(torch.empty)),  # as CUDA's allocator keeps pinned memory
        patch("msf.pipeline.encoder.task.runner_of", lambda recipe, *_: FreeRunner(recipe.encoding)),
    ):
        for flow in options.flows.split(","):
            recipes = tuple(RecipeOptions(flow=flow).recipes(DEFAULT_STREAMS["video"]))
            task = WorkerTask(tuple(FileJob(video, (Segment(),), recipes) for video in videos), "cpu", 60)
            encode_task(task)  # starts the reader, and takes the memory
            started = cpu_seconds()
            for _ in range(options.repeats):
                encode_task(task)
            show(flow, *(1000 * (cpu_seconds() - started) / (options.repeats * len(videos))).tolist())


if __name__ == "__main__":
    main()
