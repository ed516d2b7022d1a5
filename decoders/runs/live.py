"""Labelling frames and sound as they arrive."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from msf.pipeline.live.arrays import ArrayPictures
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.frames import Frame, frame_of
from msf.pipeline.live.pace import Pace
from msf.pipeline.live.sound import as_samples
from msf.pipeline.media.sound import Samples
from msf.pipeline.system.argument_types import conform
from msf.pipeline.system.errors import UsageError
from msf.pipeline.system.log import log

WAIT_BEHIND_S, DROP_BEHIND_S = 0.2, 0.5  # from how far behind labels wait, and frames are not even scaled
SOUND_PIECE_S, WARN_EVERY_S = 0.1, 60

Label = dict[str, Any]


class Labeller(Protocol):
    """What differs between runs on clips and runs on recordings."""

    feed: Feed
    skipped_s: float  # of the feed, because `labels` was called too late

    def needs(self, time_s: float, length_s: float) -> bool:
        """Whether to keep this frame."""

    def labels(self) -> Iterator[tuple[float, Label]]:
        """Those that have become due, with their times."""

    def last_labels(self) -> Iterator[tuple[float, Label]]:
        """Those that are left when the feed ends."""

    def forget(self) -> None:
        """Let go of what no later label needs."""


class Live:
    """Made by `run.live`. docs/live.md says when a label comes, and what is dropped."""

    def __init__(self, start: Callable[[], Labeller], *, fps: float, rate: int | None, drop: bool) -> None:
        self.start, self.fps, self.rate, self.drop = start, fps, rate, drop
        self.latest: Label | None = None
        self.dropped_s = 0.0  # of the source, which no label has seen in full
        self._labeller, self._pace, self._scaling = start(), Pace(), Pace()
        self._pictures = ArrayPictures(self._labeller.feed.recipes)
        self._origin_s: float | None = None  # the caller's time of the feed's start
        self._frames, self._warned_at, self._has_waited = 0, -math.inf, False

    def push(self, frame: Any, time_s: float | None = None) -> Label | None:
        """The latest label after one more frame or, for a run on sound alone, some more samples.

        `time_s` is when the frame was taken, on any clock. Without it, frames are evenly spaced.
        """
        feed = self._labeller.feed
        if all(recipe.is_audio for recipe in feed.recipes):
            return self.push_sound(frame)
        picture, time_s, shrunk = self._pictures.of(frame), self._feed_time_s(time_s), None
        self._scaling.advance(time_s - feed.frames.latest_s)
        if self.drop and self._scaling.behind_s > DROP_BEHIND_S:
            self.note_dropped(1 / self.fps)
        elif self._labeller.needs(time_s, 1 / self.fps):
            with self._scaling.working(), self._pace.working():
                shrunk = frame_of(picture, feed.recipes)
        self.add_frame(shrunk, time_s, 1 / self.fps)
        return self.latest

    def push_sound(self, samples: Any) -> Label | None:
        """The latest label after some more samples, of any number."""
        if not self._labeller.feed.sounds:
            raise UsageError("this run was trained on no sound; push frames.")
        if self.rate is None:
            raise UsageError("give the samples a second, as in run.live(rate=16000).")
        self.add_sound(as_samples(samples), self.rate)
        return self.latest

    def add_frame(self, frame: Frame | None, time_s: float, length_s: float) -> Sequence[Label]:
        """Every new label after a frame that has been shrunk."""
        feed = self._labeller.feed
        before_s = feed.end_s
        feed.frames.add(frame if self._labeller.needs(time_s, length_s) else None, time_s, length_s)
        return self._update(before_s)

    def add_sound(self, samples: Samples, rate_hz: int, time_s: float | None = None) -> Sequence[Label]:
        """Every new label after (samples, channels). A long block is taken in pieces, as if it had come in time."""
        feed, piece, labels = self._labeller.feed, math.ceil(SOUND_PIECE_S * rate_hz), list[Label]()
        for start in range(0, len(samples), piece):
            before_s = feed.end_s
            feed.add_sound(
                samples[start : start + piece], rate_hz, None if time_s is None else time_s + start / rate_hz
            )
            labels += self._update(before_s)
        return labels

    def finish(self) -> Sequence[Label]:
        """Every label that is left at the end of the source."""
        return self._take(self._labeller.last_labels())

    def restart(self, gap_s: float) -> None:
        """After an interruption. No label spans it, and the times go on."""
        self._origin_s = (self._origin_s or 0) + self._labeller.feed.end_s + gap_s
        self._labeller, self.latest = self.start(), None

    def note_dropped(self, seconds: float) -> None:
        self.dropped_s += seconds
        if seconds and time.monotonic() - self._warned_at > WARN_EVERY_S:
            self._warned_at = time.monotonic()
            log.warning(
                f"cannot keep up, and dropped {self.dropped_s:.2f} s of the source so far. A longer stride, smaller "
                "frames, a run on the fast preset or a GPU would help."
            )

    def _feed_time_s(self, given_s: float | None) -> float:
        frames, given_s = self._labeller.feed.frames, conform("time_s", given_s, float | None)
        if given_s is None:
            time_s = max(self._frames / self.fps, frames.end_s)
        else:
            origin_s = given_s - frames.end_s if self._origin_s is None else self._origin_s
            if not np.isfinite(time_s := given_s - origin_s) or (self._frames and time_s <= frames.latest_s):
                raise UsageError(f"time_s is {given_s}, but must be later than that of the frame before.")
            self._origin_s = origin_s
        self._frames += 1
        return time_s

    def _update(self, before_s: float) -> Sequence[Label]:
        self._pace.advance(self._labeller.feed.end_s - before_s)
        is_behind = self.drop and self._pace.behind_s > WAIT_BEHIND_S
        with self._pace.working():
            labels = [] if is_behind else self._take(self._labeller.labels())
            self._labeller.forget()
        self._has_waited = is_behind
        return labels

    def _take(self, due: Iterator[tuple[float, Label]]) -> list[Label]:
        skipped_s = self._labeller.skipped_s
        labels = [{"time_s": round((self._origin_s or 0) + time_s, 3), **label} for time_s, label in due]
        if self._has_waited:  # or else the source itself has leapt ahead
            self.note_dropped(self._labeller.skipped_s - skipped_s)
        self.latest = labels[-1] if labels else self.latest
        return labels
