"""A sequence in a store: a table of its boxes, and features that are found by the footage's and the boxes' content."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msf.pipeline.media.boxes import Boxes, Floats, Integers
from msf.pipeline.reader.protocol import FrameRange
from msf.pipeline.sequences.sequence import MotSequence
from msf.pipeline.store.store import Store
from msf.pipeline.system.files import read_json, write_json
from msf.pipeline.system.hashing import digest_bytes, digest_json

RANGE_FRAMES = 10
CAMERA_GAP_S = 10.0  # the camera's motion is measured through gaps between detections up to this long
LEAST_VISIBILITY = 0.2  # a crop of ground truth that shows less is of someone else


@dataclass(frozen=True)
class CachedSequence:
    sequence: MotSequence
    store: Store | None = None
    fingerprint: str | None = None  # of the footage; None if the sequence has only boxes

    def boxes(self, stream: str) -> Boxes:
        """The boxes that the stream has a step for. For the camera, the detections, which mask the foreground."""
        if stream != "truth":
            return self.sequence.detections
        truth = self.sequence.truth or Boxes.of([])
        return truth[truth.counts & (truth.visibility >= LEAST_VISIBILITY)]

    def frame_ranges(self, *streams: str) -> Iterator[FrameRange]:
        """The ranges in which any of the streams has work to do, so that empty parts of the footage cost nothing."""
        sequence, boxes = self.sequence, {stream: self.boxes(stream) for stream in streams}
        scale = np.ones(9)
        scale[2:6] = sequence.size * 2
        for number in np.unique(np.concatenate(list(map(self._range_numbers, streams)))).tolist():
            first = number * RANGE_FRAMES + 1
            stop = min(first + RANGE_FRAMES, sequence.frames + 1)
            shares = {
                name: Boxes(table.rows[next(table.spans([first, stop]))] / scale) for name, table in boxes.items()
            }
            yield FrameRange((first - 1) / sequence.fps, (stop - 1) / sequence.fps, range(first, stop), shares)

    def _range_numbers(self, stream: str) -> Integers:
        numbers = np.unique((self.boxes(stream).frames - 1) // RANGE_FRAMES)
        if stream != "camera":
            return numbers
        gaps = np.diff(numbers)
        bridged = np.flatnonzero((gaps > 1) & ((gaps - 1) * RANGE_FRAMES <= CAMERA_GAP_S * self.sequence.fps))
        return np.concatenate([numbers, *(np.arange(numbers[at] + 1, numbers[at + 1]) for at in bridged)])

    def key(self, frame_range: FrameRange, stream: str) -> str:
        places = digest_bytes(frame_range.boxes[stream].rows[:, [0, 2, 3, 4, 5]].tobytes())
        return f"{self.fingerprint}#{frame_range.frames[0]}-{frame_range.frames[-1]}#{places}"

    def keys(self, stream: str) -> list[str]:
        return [self.key(frame_range, stream) for frame_range in self.frame_ranges(stream)]

    def has(self, stream: str) -> bool:
        if not (self.store and self.fingerprint and stream in self.store.recipes):
            return False
        keys = self.keys(stream)
        return bool(keys) and all(map(self.store.index(stream).__contains__, keys))

    def features(self, stream: str) -> Iterator[NDArray[np.float16]]:
        """(steps, dim) for each frame range in turn, so that a long sequence is never in memory."""
        assert self.store
        index = self.store.index(stream)
        return (index.read(key).values for key in self.keys(stream))

    def camera(self) -> Floats:
        """(frames, 4): the motion into each frame, as `camera_motion` gives it but in pixels."""
        motions, width = np.zeros((self.sequence.frames, 4)), self.sequence.size[0]
        if self.has("camera"):
            for frame_range, values in zip(self.frame_ranges("camera"), self.features("camera"), strict=True):
                motions[np.array(frame_range.frames) - 1] = values.astype(np.float64) * [1, 1, width, width]
        return motions

    def write_table(self) -> None:
        """Replace the sequence's table, also if the sequence has moved."""
        assert self.store
        sequence, folder = self.sequence, self.store.path / "sequences"
        content = {
            **{name: getattr(sequence, name) for name in ("name", "size", "fps", "frames")},
            "location": str(sequence.location),
            "footage": sequence.footage and str(sequence.footage),
            "fingerprint": self.fingerprint,
            "detections": sequence.detections.rows.tolist(),
            "truth": None if sequence.truth is None else sequence.truth.rows.tolist(),
        }
        name = digest_json(sequence.name)
        write_json(folder / f"{name}-{digest_json(str(sequence.location.resolve()))}.json", content, indent=None)
        for path in folder.glob(f"{name}-*.json"):
            if not Path(read_json(path)["location"]).exists():
                path.unlink(missing_ok=True)


def stored_sequences(store: Store, name: str | None = None) -> dict[str, CachedSequence]:
    """All, or those of one name. Sequences that share a name are told apart by their parent folders."""
    pattern = "[!.]*.json" if name is None else f"{digest_json(name)}-*.json"
    found: dict[str, CachedSequence] = {}
    for content in sorted(map(read_json, (store.path / "sequences").glob(pattern)), key=lambda c: c["location"]):
        location, unique = Path(content["location"]), content["name"]
        while unique in found:
            unique = f"{location.parent.name}-{unique}"
        sequence = MotSequence(
            unique,
            location,
            content["footage"] and Path(content["footage"]),
            (content["size"][0], content["size"][1]),
            content["fps"],
            content["frames"],
            Boxes.of(content["detections"]),
            None if content["truth"] is None else Boxes.of(content["truth"]),
        )
        found[unique] = CachedSequence(sequence, store, content["fingerprint"])
    return found
