"""Generated sequences: striped figures that walk over a textured ground."""

import cv2
import numpy as np

from msf.pipeline.datasets.boxes.text import write_boxes
from msf.pipeline.media.boxes import Boxes
from msf.pipeline.media.writing import write_video
from msf.pipeline.sequences.cached import CachedSequence
from msf.pipeline.sequences.sequence import MotSequence

SIZE, FPS = (320, 200), 10
LIGHT = {"backbone": "resnet18.a1_in1k", "device": "cpu"}


def walkers(frames, people=4, seed=0):
    """Ground truth: each walks to and fro in a lane of their own."""
    random = np.random.default_rng(seed)
    phases, speeds = random.uniform(0, 6, people), random.uniform(0.02, 0.05, people)
    return Boxes.of(
        [
            [
                frame,
                person + 1,
                150 + 120 * np.sin(phases[person] + speeds[person] * frame),
                5 + 140 * person / people,
                20,
                48,
            ]
            for frame in range(1, frames + 1)
            for person in range(people)
        ]
    )


def detected(truth, *, missed=0.1, seed=0):
    random = np.random.default_rng(seed)
    rows = truth.rows[random.random(len(truth)) >= missed].copy()
    rows[:, 1], rows[:, 2:6] = -1, rows[:, 2:6] + random.normal(0, 0.4, (len(rows), 4))
    return Boxes.of(rows)


def boxes_only(detections, frames):
    return CachedSequence(MotSequence("generated", None, None, SIZE, FPS, frames, detections))


def write_sequence(folder, truth, detections, *, shifts=None, seed=0):
    """`shifts` is how far the ground has moved to the right in each frame. Only what is detected is drawn."""
    random, frames = np.random.default_rng(seed), truth.frames.max()
    ground = cv2.resize(random.integers(60, 160, (25, 40, 3), np.uint8), SIZE, interpolation=cv2.INTER_NEAREST)
    clothes = random.integers(0, 256, (truth.ids.max() + 1, 4, 1, 3), np.uint8)
    pictures = [np.roll(ground, 0 if shifts is None else shifts[frame], axis=1) for frame in range(frames)]
    for frame, person, x, y, w, h in truth[truth.visibility > 0].rows[:, :6].round().astype(int):
        pictures[frame - 1][y : y + h, x : x + w] = cv2.resize(clothes[person], (w, h), interpolation=cv2.INTER_NEAREST)
    write_video(folder / "video.mp4", pictures, fps=FPS)
    write_boxes(folder / "det/det.txt", detections)
    (folder / "gt").mkdir()
    np.savetxt(folder / "gt/gt.txt", truth.rows, "%g", ",")
    return folder
