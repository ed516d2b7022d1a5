"""A video of tracks: boxes, ids and trails on the footage or, without any, on a plain ground."""

import colorsys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np

from msf.pipeline.media.boxes import Boxes
from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.writing import write_video
from msf.pipeline.sequences.frames import read_frames
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.system.log import printable, progress

LONG_SIDE_PX = 1920
TRAIL_S = 2.0
GOLDEN_TURN = 0.618034  # keeps the hues of near ids apart


Caption = Callable[[int, int], str]  # of a track's id and a frame's number


def draw_tracks(
    path: Path, sequence: MotSequence, tracks: Boxes, caption: Caption = lambda track, frame: str(track)
) -> None:
    write_video(path, _frames(sequence, tracks, caption), fps=sequence.fps, quality=23, threads=0)


def _frames(sequence: MotSequence, tracks: Boxes, caption: Caption) -> Iterator[Pixels]:
    scale = min(1, LONG_SIDE_PX / max(sequence.size))
    width, height = (max(2, round(side * scale)) for side in sequence.size)
    numbers = range(1, sequence.frames + 1)
    ground = repeat(np.full((height, width, 3), 32, np.uint8), len(numbers))
    pictures = read_frames(sequence.footage, numbers, (width, height)) if sequence.footage else ground
    line = max(1, round(max(width, height) / 640))
    trails: defaultdict[int, deque[tuple[int, int]]] = defaultdict(
        lambda: deque(maxlen=1 + int(TRAIL_S * sequence.fps))
    )
    with progress("Drawing", sequence.frames, "frames") as advance:
        for number, rows, picture in zip(numbers, tracks.spans(range(1, sequence.frames + 2)), pictures, strict=True):
            pixels = picture.copy()
            in_frame = tracks[rows]
            for gone in trails.keys() - set(in_frame.ids.tolist()):
                del trails[gone]
            for track, box, score in zip(
                in_frame.ids.tolist(), (in_frame.xywh * scale).round().astype(int), in_frame.scores, strict=True
            ):
                x, y, w, h = box.tolist()
                colour = [255 * part for part in colorsys.hsv_to_rgb(track * GOLDEN_TURN % 1, 0.75, 1)]
                trails[track].append((x + w // 2, y + h))
                cv2.polylines(pixels, [np.array(trails[track], np.int32)], False, colour, line, cv2.LINE_AA)
                cv2.rectangle(pixels, (x, y, w, h), colour, line + 1 if score else 1)  # thin in a filled gap
                if text := caption(track, number):
                    _label(pixels, text, x, y, colour, line)
            advance(1)
            yield pixels


def _label(pixels: Pixels, text: str, x: int, y: int, colour: list[float], line: int) -> None:
    """Black on `colour`, above the corner (x, y), but within the picture."""
    ink = _ink(text, 7 + 7 * line)[: pixels.shape[0], : pixels.shape[1]]
    height, width = ink.shape[:2]
    x, y = max(0, min(x, pixels.shape[1] - width)), max(0, min(y, pixels.shape[0]) - height)
    pixels[y : y + height, x : x + width] = (255 - ink) * (np.array(colour) / 255)


@lru_cache(maxsize=1024)
def _ink(text: str, size_px: int) -> Pixels:
    """(height, width, 1), 255 where the letters are. OpenCV's own fonts lack most scripts."""
    from matplotlib.backends.backend_agg import RendererAgg  # here, since only a video needs Matplotlib
    from matplotlib.font_manager import FontProperties

    from msf.pipeline.system.fonts import font_families, missing_glyphs_ignored

    text = printable(" ".join(text.split()))
    font = FontProperties(family=font_families(text), size=size_px)
    with missing_glyphs_ignored():
        width, _, _ = RendererAgg(1, 1, dpi=72).get_text_width_height_descent(text, font, ismath=False)
        renderer = RendererAgg(round(width) + 4, round(1.3 * size_px), dpi=72)  # at which a point is a pixel
        renderer.draw_text(renderer.new_gc(), 2, size_px, text, font, angle=0)
    return np.array(renderer.buffer_rgba())[..., 3:]
