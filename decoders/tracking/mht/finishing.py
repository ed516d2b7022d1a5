"""From linked detections to tracks: short ones are dropped, gaps are filled, and boxes are smoothed."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from msf.decoders.tracking.camera_path import CameraPath
from msf.decoders.tracking.geometry import boxes_at, coordinates
from msf.pipeline.media.boxes import Boxes, Floats

FEWEST_DETECTIONS = 2


def finish(
    linked: Boxes, camera: CameraPath, *, shortest: float = 0, fill: float = 0, blur: Floats | None = None
) -> Boxes:
    """Tracks are numbered from 1 as they appear. A box in a gap has the score 0.

    `shortest` is in detections; `fill` and each coordinate's `blur` are in frames.
    """
    order = np.argsort(linked.ids, kind="stable")
    tracks = np.split(order, np.flatnonzero(np.diff(linked.ids[order])) + 1)
    least = max(FEWEST_DETECTIONS if shortest else 1, shortest)
    tracks = sorted((rows for rows in tracks if len(rows) >= least), key=lambda rows: rows[0])
    rows = [_completed(linked[members], number, camera, fill, blur) for number, members in enumerate(tracks, 1)]
    return Boxes.of(np.concatenate(rows) if rows else [])


def _completed(track: Boxes, number: int, camera: CameraPath, fill: float, blur: Floats | None) -> Floats:
    """The camera's motion is taken out first and put back last, so that a box follows a shaking picture."""
    frames = np.arange(track.frames[0], track.frames[-1] + 1)
    detected = track.frames - frames[0]
    values = coordinates(track.xywh)
    # What the camera adds to the box's path, measured at the box.
    rough = np.interp(frames, track.frames, values[:, 0] + 1j * values[:, 1])
    a, b, across, down = camera.over(frames[0], frames[-1]).T
    shake = np.cumsum((a + 1j * b) * rough + across + 1j * down)
    offsets = np.column_stack([shake.real, shake.imag, np.zeros((len(frames), 2))])
    steady = np.column_stack([np.interp(frames, track.frames, column) for column in (values - offsets[detected]).T])
    if blur is not None and blur.all():  # an odd reflection keeps the speed at both ends
        reach = int(4 * blur.max()) + 2
        padded = np.pad(steady, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
        steady = np.column_stack(list(map(gaussian_filter1d, padded.T, blur, strict=True)))[reach:-reach]
    scores = np.zeros(len(frames))
    scores[detected] = track.scores
    missed = np.diff(detected) - 1
    shown = np.append(np.repeat(missed <= fill, missed + 1), True)
    shown[detected] = True
    numbers, classes = (np.full(len(frames), value) for value in (number, track.classes[0]))
    rows = np.column_stack([frames, numbers, boxes_at(steady + offsets), scores, classes])
    return np.asarray(rows[shown])
