"""Clips that belong to no class: blank frames, noise and silence."""

import wave
from pathlib import Path

import numpy as np

from msf.pipeline.media.writing import write_video


def write_blank_and_noisy_media(folder: Path) -> None:
    """Ten videos under `folder/videos`, and ten sounds under `folder/sounds`."""
    random, shape = np.random.default_rng(0), (25, 120, 160, 3)
    for level in (0, 64, 128, 255, (0, 0, 255)):
        write_video(
            folder / f"videos/blank-{np.sum(level)}-{np.ndim(level)}.mp4", list(np.full(shape, level, np.uint8))
        )
    for spread in (10, 30, 60, 90, 128):
        noise = random.integers(128 - spread, 128 + spread, shape, np.uint8)
        write_video(folder / f"videos/noise-{spread}.mp4", list(noise))
    (folder / "sounds").mkdir(exist_ok=True)
    times_s = np.arange(64_000) / 32_000
    sounds = {f"noise-{level}": random.normal(0, level, len(times_s)) for level in (0, 3, 30, 300, 3000)}
    sounds |= {f"tone-{hz}": 8000 * np.sin(2 * np.pi * hz * times_s) for hz in (100, 440, 1000, 4000, 9000)}
    for name, samples in sounds.items():
        with wave.open(str(folder / f"sounds/{name}.wav"), "wb") as file:
            file.setparams((1, 2, 32_000, 0, "NONE", ""))
            file.writeframes(samples.astype("<i2").tobytes())
