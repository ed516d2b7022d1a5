"""The demo's data set, called synthetic: a textured object on a textured ground, drawn afresh for every clip.

Two classes differ only in looks, two only in horizontal motion, and two only in vertical motion. The object's path
is centred on a random point, so no single frame tells its direction.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.writing import write_video

WIDTH, HEIGHT, FRAMES = 224, 168, 30
RADIUS_PX = 24


@dataclass(frozen=True)
class Kind:
    shape: str
    direction: tuple[int, int]  # (x, y)


CLASSES = {
    "still_square": Kind("square", (0, 0)),
    "still_triangle": Kind("triangle", (0, 0)),
    "disc_left": Kind("disc", (-1, 0)),
    "disc_right": Kind("disc", (1, 0)),
    "disc_up": Kind("disc", (0, -1)),
    "disc_down": Kind("disc", (0, 1)),
}


def render_dataset(folder: Path, clips_a_class: int, *, seed: int = 0) -> None:
    """Class folders of videos. Clips that are already there stay."""
    for number, (label, kind) in enumerate(CLASSES.items()):
        for clip in range(clips_a_class):
            if not (path := folder / label / f"{label}_{clip:02}.mp4").exists():
                write_video(path, draw_clip(kind, np.random.default_rng([seed, number, clip]))[0])


def draw_clip(kind: Kind, random: np.random.Generator) -> tuple[list[Pixels], list[Pixels]]:
    """The frames, and the object's mask in each."""
    ground, skin = texture(random, 30, 110), texture(random, 130, 255)
    middle = np.array([WIDTH, HEIGHT]) / 2 + random.uniform(-1, 1, 2) * [45, 25]
    velocity = np.array(kind.direction) * random.uniform(1.4, 2.2)  # pixels a frame
    corners = {"triangle": 3, "square": 4, "disc": 48}[kind.shape]
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners + np.pi / 2
    outline = (
        RADIUS_PX * random.uniform(1, 1.2) * (1 + 1.2 / corners) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    )
    frames, masks = [], []
    for frame in range(FRAMES):
        centre = (middle + velocity * (frame - FRAMES / 2)).round().astype(int)
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        cv2.fillPoly(mask, [(outline.round() + centre).astype(np.int32)], (1,))
        frames.append(np.where(mask[..., None], np.roll(skin, centre[::-1], axis=(0, 1)), ground))
        masks.append(mask)
    return frames, masks


def texture(random: np.random.Generator, low: int, high: int) -> Pixels:
    grain = cv2.resize(
        random.uniform(-30, 30, (HEIGHT // 6, WIDTH // 6)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    return np.asarray((random.uniform(low, high, 3) + grain[..., None]).clip(0, 255), np.uint8)
