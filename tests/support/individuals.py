"""A video in which discs now walk and now stand, with their tracks and labels."""

import cv2
import numpy as np

from msf.pipeline.datasets.synthetic import texture
from msf.pipeline.media.writing import write_video

FPS, SIZE, SIDE = 10, (320, 240), 40
COLOURS = {3: (255, 60, 60), 7: (60, 60, 255)}


def write_scene(folder, name="scene", seconds=8, seen=None, seed=0):
    """Returns rows of a manifest. `seen` has a track's stretches of time; each state lasts 2 s, the two in turn."""
    random, rows, boxes = np.random.default_rng(seed), [], []
    frames = np.repeat(cv2.resize(texture(random, 40, 90), SIZE)[None], seconds * FPS, axis=0)
    for lane, (track, colour) in enumerate(COLOURS.items()):
        skin = (np.array(colour) * cv2.resize(random.uniform(0.6, 1, (8, 8)), (SIDE, SIDE))[..., None]).astype("u1")
        walks = (np.arange(len(frames)) // (2 * FPS) + lane) % 2 == 0
        xs = 20 + np.abs((3 * np.cumsum(walks) + 240) % 480 - 240)
        for start_s, end_s in (seen or {}).get(track, [(0, seconds)]):
            for frame in range(start_s * FPS, end_s * FPS):
                x, y = xs[frame], 40 + 120 * lane
                frames[frame, y : y + SIDE, x : x + SIDE] = skin
                boxes.append(f"{frame + 1},{track},{x},{y},{SIDE},{SIDE},1,-1,-1,-1\n")
            for at_s in range(start_s, end_s, 2):
                label = "walk" if walks[at_s * FPS] else "stand"
                rows.append(f"{name}.mp4,{name}.txt,{track},{at_s},{at_s + 2},{label}\n")
    write_video(folder / f"{name}.mp4", frames, fps=FPS)
    (folder / f"{name}.txt").write_text("".join(boxes))
    return rows


def write_manifest(path, rows, header="path,tracks,track,start_s,end_s,label"):
    path.write_text(header + "\n" + "".join(rows))
    return path
