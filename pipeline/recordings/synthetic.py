"""The demo's recordings: a textured disc that rests, and now and then moves right or down.

No single frame tells what it does, and the bouts differ in length.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from msf.pipeline.datasets.synthetic import texture
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.writing import write_video
from msf.pipeline.recordings.bouts import Bout
from msf.pipeline.system.spreadsheets import write_table

FPS, FRAMES = 10, 120
RADIUS_PX, SPEED_PX = 60, 5  # a frame
DIRECTIONS = {"right": (1, 0), "down": (0, 1)}


def render_recordings(folder: Path, recordings: int, *, seed: int = 0, tested: int = 0) -> dict[str, list[Bout]]:
    """Videos and their manifest.csv. Returns each file's bouts. Videos that are already there stay.

    The first `tested` of them, if any, are marked as the test set.
    """
    bouts = {}
    for number in range(recordings):
        random, name = np.random.default_rng([seed, number]), f"disc_{number:02}.mp4"
        bouts[name] = list(_draw_bouts(random))
        if not (folder / name).exists():
            write_video(folder / name, _draw_frames(bouts[name], random), fps=FPS)
    rows = [
        {"path": name, "label": bout.label, "start_s": bout.start_s, "end_s": bout.end_s, "group": name}
        | ({"split": "test" if number < tested else "train"} if tested else {})
        for number, name in enumerate(bouts)
        for bout in bouts[name]
    ]
    write_table(folder / "manifest.csv", list(rows[0]), rows)
    return bouts


def _draw_bouts(random: np.random.Generator) -> Iterator[Bout]:
    """Each class once, in any order, and then again."""
    labels, stop = (str(label) for _ in count() for label in random.permutation(list(DIRECTIONS))), 0
    for label in labels:
        first = stop + int(random.integers(5, 15))
        if (stop := first + int(random.integers(10, 22))) > FRAMES:
            return
        yield Bout(label, first / FPS, stop / FPS)


def _draw_frames(bouts: Sequence[Bout], random: np.random.Generator) -> Iterator[Pixels]:
    """What leaves the picture on one side comes back on the other."""
    ground, skin = texture(random, 30, 110), texture(random, 130, 255)
    height, width = ground.shape[:2]
    disc = np.zeros((height, width), np.uint8)
    cv2.circle(disc, (width // 2, height // 2), RADIUS_PX, (1,), cv2.FILLED)
    place = random.integers(-30, 30, 2)  # (x, y)
    for frame in range(FRAMES):
        mask, moved = (np.roll(picture, place[::-1], axis=(0, 1)) for picture in (disc, skin))
        yield np.where(mask[..., None], moved, ground)
        for bout in bouts:
            if bout.start_s <= frame / FPS < bout.end_s:
                place += SPEED_PX * np.array(DIRECTIONS[bout.label])
