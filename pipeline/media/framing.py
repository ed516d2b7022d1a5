"""The window that follows a track: steady, of one shape, and a little larger than its box."""

import numpy as np

from msf.pipeline.media.boxes import Floats, centred
from msf.pipeline.media.region import Region
from msf.pipeline.media.track import Track
from msf.pipeline.system.errors import UnreadableError

CONTEXT = 1.05  # the window's sides over the box's; with much more, a neighbour's action decides the label
ASPECTS = np.array([1 / 2, 3 / 4, 1, 4 / 3, 2])  # width over height; a track gets the one nearest its own
CENTRE_BLUR_S, SIZE_BLUR_S = 0.15, 0.5  # standard deviations of Gaussian means over time
LEAST_SIDE_PX = 8


class Framing:
    """A frame's window depends only on the track, so it is the same in every clip, chunk and job."""

    def __init__(self, track: Track, picture_size: tuple[int, int], fps: float) -> None:
        self.track, self.picture_size, self.fps = track, np.array(picture_size), fps
        self.frames = track.rows[:, 0]
        self.boxes = centred(track.rows[:, 1:]) * np.tile(self.picture_size / (track.size or picture_size), 2)
        self._check_inside()
        usual_sides = np.median(self.boxes[:, 2:], axis=0)
        aspect = ASPECTS[np.abs(np.log(ASPECTS * usual_sides[1] / usual_sides[0])).argmin()]
        self.shape = np.array([aspect, 1])
        width, height = self._window_sides(usual_sides).tolist()
        self.size = (width, height)  # what all its windows pass for, so that their flow fields have one shape

    def _check_inside(self) -> None:
        """A tracker's box may pass the edge for a while. If it never touches the picture, it is of another video."""
        reach = (self.picture_size + self.boxes[:, 2:]) / 2
        if (np.abs(self.boxes[:, :2] - self.picture_size / 2) >= reach).any(1).all():
            width, height = self.picture_size
            raise UnreadableError(f"{self.track.describe()} lies outside the picture of {width}x{height}")

    def window(self, frame: int) -> Region:
        """The region that is shown in this frame. At the picture's edge it stops, and keeps its size."""
        sides = self._window_sides(self._smoothed(frame, SIZE_BLUR_S)[2:])
        corner = (self._smoothed(frame, CENTRE_BLUR_S)[:2] - sides / 2).round().astype(int)
        return Region(*corner.clip(0, self.picture_size - sides).tolist(), *sides.tolist())

    def _window_sides(self, box_sides: Floats) -> np.ndarray:
        sides = self.shape * (CONTEXT * box_sides / self.shape).max()
        return np.asarray(sides.round().astype(int).clip(LEAST_SIDE_PX, self.picture_size))

    def _smoothed(self, frame: int, blur_s: float) -> Floats:
        """Gaps are interpolated. The mean is even about the frame, so it does not lag at a track's ends."""
        frame = int(np.clip(frame, self.frames[0], self.frames[-1]))
        blur = max(blur_s * self.fps, 0.5)
        reach = int(min(3 * blur, frame - self.frames[0], self.frames[-1] - frame))
        offsets = np.arange(-reach, reach + 1)
        start, stop = np.searchsorted(self.frames, [frame - reach, frame + reach])
        near = slice(max(0, start - 1), stop + 1)
        boxes = [np.interp(frame + offsets, self.frames[near], column) for column in self.boxes[near].T]
        return np.asarray(np.average(boxes, axis=1, weights=np.exp(-((offsets / blur) ** 2) / 2)))
