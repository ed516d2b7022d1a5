"""The features of a whole clip or recording that a program holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from msf.pipeline.features import Features, why_empty
from msf.pipeline.live.arrays import ArrayPictures
from msf.pipeline.live.feed import Feed, Rows
from msf.pipeline.live.frames import frame_of
from msf.pipeline.live.sound import as_samples
from msf.pipeline.live.steps import HeldStream
from msf.pipeline.media.chunks import CHUNK_S, Chunk, count_chunks
from msf.pipeline.media.segment import Segment
from msf.pipeline.recordings.features import rate_of
from msf.pipeline.recordings.reach import reach_s
from msf.pipeline.system.argument_types import describe_value
from msf.pipeline.system.errors import UsageError


def add_whole_sound(feed: Feed, samples: object, rate_hz: int) -> None:
    if not len(values := as_samples(samples)):
        raise UsageError("there are no samples.")
    for start in range(0, len(values), rate_hz):
        feed.add_sound(values[start : start + rate_hz], rate_hz)
    for sound in feed.sounds.values():
        sound.finish()


def adding_frames(feed: Feed, frames: Iterable[object], fps: float) -> Iterator[float]:
    """Adds a frame each time that it is advanced, and yields its time. An iterator may reuse its buffer."""
    if isinstance(frames, str | bytes) or getattr(frames, "ndim", 4) not in (1, 4):
        raise UsageError(
            "frames must be an array of shape (frames, height, width, 3), or a list or iterator of frames, "
            f"not {describe_value(frames)}."
        )
    pictures, is_held = ArrayPictures(feed.recipes), isinstance(frames, list | tuple | np.ndarray)
    for number, frame in enumerate(frames):
        picture = pictures.of(frame)
        feed.frames.add(frame_of(picture, feed.recipes, shrink=not is_held), number / fps, 1 / fps)
        yield number / fps
    if pictures.shape is None:
        raise UsageError("there are no frames.")


def whole_clip(feed: Feed, arrivals_s: Iterable[float]) -> dict[str, Features]:
    for _ in arrivals_s:
        pass
    if reason := why_empty(streams := feed.clip(Segment())):
        raise UsageError(f"the clip is too short: {reason}.")
    return streams


def whole_recording(feed: Feed, arrivals_s: Iterable[float]) -> tuple[dict[str, HeldStream], float]:
    """With its length. It is computed in the chunks of a file, and frames are let go chunk by chunk."""
    rows: defaultdict[str, list[Rows]] = defaultdict(list)
    margin_s, done = max(reach_s(recipe) + 2 / rate_of(recipe) for recipe in feed.recipes) + 1, 0

    def compute(chunk: Chunk) -> None:
        present = [r for r in feed.recipes if (feed.sounds[r].length if r.sound else feed.frames.frames)]
        wanted = {recipe: steps for recipe in present if (steps := chunk.steps(rate_of(recipe)))}
        for name, values in feed.steps(wanted).items():
            rows[name].append(values)
        feed.forget_before((chunk.end_s or 0) - margin_s)

    for time_s in arrivals_s:
        if time_s > (done + 1) * CHUNK_S + margin_s and len(feed.frames.frames) > 1:
            compute(Chunk.of(done, time_s))
            done += 1
    if len(feed.frames.frames) == 1:
        raise UsageError("a single frame is no recording.")
    length_s = feed.frames.end_s or feed.end_s
    for number in range(done, count_chunks(length_s)):
        compute(Chunk.of(number, length_s))
    streams = {recipe.name: HeldStream(recipe) for recipe in feed.recipes}
    for name, blocks in rows.items():
        streams[name].values, streams[name].steps = np.concatenate(blocks), sum(map(len, blocks))
    return streams, length_s
