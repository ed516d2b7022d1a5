"""The decoding half for sequences: every frame once, for the crops of its boxes and the camera's motion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from msf.pipeline.features import Features
from msf.pipeline.flow.camera import camera_motion, grey
from msf.pipeline.media.boxes import Floats
from msf.pipeline.media.footage import Footage, Pixels
from msf.pipeline.reader.protocol import ClipPlan, Ended, FeaturesReady, FrameRange, Message, PartReady, Plan
from msf.pipeline.recipes import Recipe
from msf.pipeline.streams import stream_of
from msf.pipeline.streams.rgb import FrameMaker


@dataclass(frozen=True, kw_only=True)
class WholeFrames(FrameRange):
    """Asks for the pixels of these frames, which count from 1, at this (width, height). Each comes as a part."""

    numbers: Sequence[int]
    size: tuple[int, int]


def read_frame_ranges(
    footage: Footage, frame_ranges: Sequence[FrameRange], recipes: Sequence[Recipe]
) -> Iterator[Message]:
    """A step is a box, or for the camera a frame. A crop's part is its frame range, its stream and its row."""
    if isinstance(wanted := frame_ranges[0], WholeFrames):
        yield from _read_whole_frames(footage, wanted)
        return
    cropped = [recipe for recipe in recipes if recipe.encoding]
    camera_recipe = next((recipe for recipe in recipes if recipe.camera), None)
    plans = [ClipPlan(float(frame_range.end_s or 0) - float(frame_range.start_s or 0)) for frame_range in frame_ranges]
    for at, (plan, frame_range) in enumerate(zip(plans, frame_ranges, strict=True)):
        for stream, recipe in enumerate(cropped):
            boxes = frame_range.boxes[recipe.name]
            plan.steps[recipe] = [((at, stream, row),) for row in range(len(boxes))]
            plan.times_s[recipe] = footage.times_s[boxes.frames - 1]
    yield Plan(plans)

    range_of = {frame: at for at, frame_range in enumerate(frame_ranges) for frame in frame_range.frames}
    frames = sorted({*range_of, *(max(1, frame_range.frames[0] - 1) for frame_range in frame_ranges)})
    before, motions = None, []
    for frame, picture in zip(frames, footage.pictures([frame - 1 for frame in frames]), strict=True):
        now = grey(picture, camera_recipe.camera) if camera_recipe and camera_recipe.camera else None
        if frame in range_of:
            frame_range, pixels = frame_ranges[at := range_of[frame]], None
            for stream, recipe in enumerate(cropped):
                assert recipe.encoding
                boxes, size = frame_range.boxes[recipe.name], (recipe.encoding.width_px, recipe.encoding.height_px)
                for row in np.flatnonzero(boxes.frames == frame).tolist():
                    pixels = picture.rgb(*picture.size) if pixels is None else pixels
                    maker, time_s = stream_of(recipe).maker(recipe), footage.times_s[frame - 1 : frame]
                    yield PartReady(maker, (at, stream, row), time_s, crop(pixels, boxes.xywh[row], size))
            if camera_recipe and camera_recipe.camera and now is not None:
                boxes = frame_range.boxes[camera_recipe.name]
                foreground = boxes.xywh[boxes.frames == frame]
                motions.append(
                    np.zeros(4) if before is None else camera_motion(before, now, foreground, camera_recipe.camera)
                )
                if frame == frame_range.frames[-1]:
                    times_s = footage.times_s[np.array(frame_range.frames) - 1]
                    features = Features(np.array(motions, np.float16), times_s, plans[at].duration_s)
                    yield FeaturesReady(at, camera_recipe.name, features)
                    motions = []
        before = now
    yield Ended(damage=footage.damage or "", frames_decoded=footage.frames_decoded)


def _read_whole_frames(footage: Footage, wanted: WholeFrames) -> Iterator[Message]:
    indices = [number - 1 for number in wanted.numbers]
    for index, picture in zip(indices, footage.pictures(indices), strict=True):
        yield PartReady(FrameMaker(wanted.size), (index,), footage.times_s[[index]], picture.rgb(*wanted.size))
    yield Ended(damage=footage.damage or "", frames_decoded=footage.frames_decoded)


def crop(pixels: Pixels, box: Floats, size: tuple[int, int]) -> Pixels:
    """The part of the box that lies in the picture, or the nearest pixels, stretched to (width, height)."""
    extent = np.array(pixels.shape[1::-1])
    left, top = (box[:2] * extent).round().astype(int).clip(0, extent - 1)
    right, bottom = np.maximum(((box[:2] + box[2:]) * extent).round().astype(int), [left + 1, top + 1])
    inside = pixels[top:bottom, left:right]
    method = cv2.INTER_AREA if len(inside) > size[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(inside, size, interpolation=method))
