"""Whole `msf extract` commands against the plain loop, timed before and after each and spared its start-up."""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from common import arguments, msf, show, timed

from msf.pipeline import Store, fetch_weights

CASES = {
    "paper-rgb": (("--preset", "paper", "--streams", "rgb"), "rgb"),
    "default": ((), "paper"),
    "fast": (("--preset", "fast"), "paper"),
}
PLAIN_CLIPS = {"rgb": 16, "paper": 4}


def lowest_cosine(path: Path) -> float:
    """Against the same frames through OpenCV and plain float32 timm."""
    store, network = Store(path), timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    cosines = []
    for clip in store.clips[:: len(store.clips) // 12]:
        capture = cv2.VideoCapture(str(clip.path))
        frames = np.stack([cv2.resize(capture.read()[1][..., ::-1], (224, 224)) for _ in range(28)])
        images = (frames / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
        with torch.no_grad():
            plain = network(torch.from_numpy(images).float().permute(0, 3, 1, 2))
        cosines.append(
            torch.cosine_similarity(plain, torch.from_numpy(store.index("rgb").read(clip.key).values).float())
        )
    return float(torch.cat(cosines).min())


def main() -> None:
    options = arguments(__doc__, source="ucf12", cases=",".join(CASES))
    videos = sorted((options.data / options.source).glob("*/*"))
    for preset in ("default", "paper"):
        fetch_weights(preset=preset)

    def plain(mode: str) -> float:
        sample = videos[:: len(videos) // PLAIN_CLIPS[mode]][: PLAIN_CLIPS[mode]]
        return float(timed(sys.executable, options.baselines / "plain_extract.py", mode, *sample).output)

    show("case", "clips", "seconds", "clips/s", "plain clips/s", "ratio", "peak GB")
    for name in options.cases.split(","):
        words, mode = CASES[name]
        store = options.work / f"{options.source}-{name}"
        shutil.rmtree(store, ignore_errors=True)
        before, ours, after = (
            plain(mode),
            msf("extract", options.data / options.source, "-o", store, *words),
            plain(mode),
        )
        rate, baseline = len(videos) / ours.seconds, (before + after) / 2
        show(name, len(videos), ours.seconds, rate, f"{baseline:.3f} ({mode})", rate / baseline, ours.peak_gb)
        if name == "paper-rgb":
            print(f"lowest cosine of a frame to float32 timm: {lowest_cosine(store):.4f}")


if __name__ == "__main__":
    main()
