"""On a machine with a GPU: whole extractions beside the plain loop on that GPU, and training beside the CPU.

The plain loop is `plain_extract.py` with its network on the GPU, and a whole clip as a batch. Its start-up is not
timed, and ours is. `--clips` is how many an extraction gets; ucf12's files are copied to make up that number.
"""

import runpy
import time
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from common import arguments, msf, scratch, show

# The options of `extract`, the plain loop's mode for the same work, and the share of `--clips`.
EXTRACTIONS = {
    "defaults": ((), None, 1),
    "dis-shared": (("--flow", "dis-shared"), None, 1),
    "paper-rgb": (("--preset", "paper", "--streams", "rgb"), "rgb", 2),
    "paper": (("--preset", "paper"), "paper", 1 / 4),
    "tvl1-torch": (("--flow", "tvl1-torch"), None, 1 / 8),
}
TRAININGS = [
    ("train-decoder", "defaults"),
    ("ablate", "defaults"),
    ("train-decoder", "paper", "--decoder", "stochastic", "--epochs", 10),
]
PLAIN_SECONDS = 6


def copied(videos: list[Path], folder: Path, number: int) -> Path:
    """Equal content is computed once, so each copy ends in an MP4 box of padding with its own number."""
    for at in range(number):
        video = videos[at * len(videos) // number]
        (path := folder / video.parent.name / f"{video.stem[:-2]}{at:05}.mp4").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(video.read_bytes() + b"\0\0\0\x10free" + at.to_bytes(8))
    return folder


@torch.no_grad()
def plain_rate(options, mode: str, videos: list[Path]) -> float:
    plain = runpy.run_path(options.baselines / "plain_extract.py")
    model = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval().to(options.device)
    mean, std = plain["MEAN"].to(options.device), plain["STD"].to(options.device)

    def extract(video: Path) -> torch.Tensor:
        frames = plain["read_frames"](str(video), plain["FRAMES"] + 1)
        images = frames[: plain["FRAMES"]] + (plain["flow_images"](frames) if mode == "paper" else [])
        pixels = torch.from_numpy(np.stack([cv2.resize(image, (224, 224)) for image in images])).to(options.device)
        return model((pixels.permute(0, 3, 1, 2).contiguous() / 255 - mean) / std).cpu()

    extract(videos[0])
    started, clips = time.perf_counter(), 0
    while time.perf_counter() - started < PLAIN_SECONDS:
        extract(videos[37 * clips % len(videos)])
        clips += 1
    return clips / (time.perf_counter() - started)


def main() -> None:
    options = arguments(__doc__, device="cuda", clips=4000, extractions=",".join(EXTRACTIONS), training=1)
    videos = sorted((options.data / "ucf12").glob("*/*"))
    with scratch(options) as name:
        folder = Path(name)
        show("extraction", "clips", "seconds", "clips/s", "plain loop", "ratio", "peak GB")
        for kind in filter(None, options.extractions.split(",")):
            words, mode, share = EXTRACTIONS[kind]
            source = copied(videos, folder / f"{kind}-videos", clips := int(options.clips * share))
            timing = msf("extract", source, "-o", folder / kind, "--device", options.device, *words)
            rate, plain = clips / timing.seconds, mode and plain_rate(options, mode, videos)
            show(kind, clips, timing.seconds, rate, plain or "", rate / plain if plain else "", timing.peak_gb)
        show("command", "store", f"{options.device}, s", "cpu, s")
        for command, kind, *words in TRAININGS * options.training:
            timings = (
                msf(command, folder / kind, "-o", folder / f"{command}-{kind}-{at}", "--device", device, *words)
                for at, device in enumerate((options.device, "cpu"))
            )
            show(command, kind, *(timing.seconds for timing in timings))


if __name__ == "__main__":
    main()
