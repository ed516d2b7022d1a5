"""On a machine with a GPU: whole extractions by device and flow method, and the cores that DIS needs to feed it."""

import time
from pathlib import Path

import cv2
import numpy as np
from common import arguments, msf, scratch, show

from msf.pipeline.backbones.runner import runner_of
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import PRESETS
from msf.pipeline.reader.composing import composed
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.streams import DEFAULT_STREAMS
from msf.pipeline.system.devices import choose_device


def main() -> None:
    options = arguments(__doc__, device="cuda", flows="dis,dis-shared,tvl1-torch,raft")
    videos = sorted((options.data / "ucf12").glob("*/*"))
    recipes = tuple(PRESETS["default"][name] for name in DEFAULT_STREAMS["video"])
    cv2.setNumThreads(1)
    started = time.perf_counter()
    for video in videos[::20]:
        list(composed(read_job(FileJob(video, (Segment(),), recipes))))
    decode_s, network_s = (time.perf_counter() - started) / len(videos[::20]), 0.0
    for recipe in recipes:
        runner = runner_of(recipe, choose_device(options.device))
        pictures = [np.zeros((recipe.encoding.height_px, recipe.encoding.width_px, 3), np.uint8)] * runner.batch_size
        runner(pictures)
        started = time.perf_counter()
        for _ in range(10):
            runner(pictures)
        network_s += (time.perf_counter() - started) / (10 * len(pictures)) * recipe.sampling.steps
    print(f"a clip: {1000 * decode_s:.0f} ms of a core to decode with DIS, {1000 * network_s:.1f} ms of network")
    print(f"cores that keep {options.device} busy: {decode_s / network_s:.1f}")
    for flow in filter(None, options.flows.split(",")):
        with scratch(options) as folder:
            timing = msf(
                "extract", options.data / "ucf12", "-o", Path(folder), "--device", options.device, "--flow", flow
            )
        show(flow, f"{len(videos) / timing.seconds:.1f} clips/s", f"{timing.peak_gb:.1f} GB")


if __name__ == "__main__":
    main()
