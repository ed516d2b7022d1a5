"""A long video's frames from any moment on, without the index of its packets, which takes a pass over the file."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from msf.pipeline.media.container import main_video_stream, open_container
from msf.pipeline.media.depth import is_deep
from msf.pipeline.media.display import Display, VideoPicture
from msf.pipeline.media.sampling import ROUNDING_S
from msf.pipeline.media.sound_spans import SPLICE_S
from msf.pipeline.media.tonemap import HLG, PQ

LONG_S = 120  # shorter files are indexed in no time
SEEK_BEYOND_S = 4.0
BEFORE_START_S = 1.0  # the first keyframe is decoded before it is shown, and may be stamped so

TimedFrame = tuple[float, VideoFrame]


def is_worth_seeking(path: Path, length_s: float | None) -> bool:
    """Whether the file is long, and its stamps tell the same times as an index would. `length_s` is its true length."""
    with open_container(path) as container:
        stream, header_s = main_video_stream(container), (container.duration or 0) / av.time_base
        may_be_spliced = container.format.name in ("mpegts", "mpeg")
        if header_s < LONG_S or (may_be_spliced if length_s is None else abs(header_s - length_s) > SPLICE_S):
            return False
        first = next(_decode(container, stream), None)
        # Deep frames get their scale from all over the file.
        return first is not None and first.pts is not None and (not is_deep(first) or first.color_trc in (PQ, HLG))


def pictures_from(path: Path, start_s: float, step_s: float) -> Generator[tuple[float, VideoPicture]]:
    """The frame that is shown at `start_s` and then every `step_s`, each once and with its time. 0 takes all."""
    with open_container(path) as container:
        video = _Seeker(container)
        frames = video.frames_before(start_s)
        due_s, shown = start_s, next(frames)
        while True:
            following = next(frames, None)
            if following is None or following[0] > due_s + ROUNDING_S:
                yield shown[0], VideoPicture(shown[1], video.display)
                if following is None:
                    return
                due_s = max(due_s + step_s, following[0])
                if due_s - following[0] > SEEK_BEYOND_S:
                    frames = video.frames_before(due_s)
                    following = next(frames)
            shown = following


class _Seeker:
    def __init__(self, container: InputContainer) -> None:
        self.container, self.stream = container, main_video_stream(container)
        first = next(_decode(container, self.stream))
        self.display = Display(first, float(self.stream.sample_aspect_ratio or 1))
        self.tick_s = float(self.stream.time_base or 0)
        # These store no presentation stamps. But a frame leaves the decoder a fixed number of packets late.
        self.counts_packets = container.format.name in ("avi", "asf") and self.stream.codec_context.has_b_frames
        self.start_s = (container.start_time or 0) / av.time_base
        self.origin_s = (first.dts or 0) * self.tick_s if self.counts_packets else self.start_s

    def frames_before(self, time_s: float) -> Iterator[TimedFrame]:
        """The frames from a keyframe at or before `time_s` on. If the demuxer lands late, it seeks further back."""
        back_s = 0.0
        while True:
            aim_s = max(-BEFORE_START_S, time_s - back_s)
            self.container.seek(round(max(0, self.start_s + aim_s) / self.tick_s), stream=self.stream)
            frames = self._timed_frames()
            first = next(frames, None)
            if aim_s == -BEFORE_START_S or (first and first[0] <= time_s + ROUNDING_S):
                return chain([first] if first else [], frames)
            back_s = 4 * back_s + 1

    def _timed_frames(self) -> Iterator[TimedFrame]:
        time_s, frame_s = None, 1 / float(self.stream.guessed_rate or 25)
        for frame in _decode(self.container, self.stream):
            if (stamp := frame.dts if self.counts_packets else frame.pts) is not None:
                time_s = stamp * self.tick_s - self.origin_s
            elif time_s is None:
                continue
            else:
                time_s += frame_s
            yield time_s, frame


def _decode(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    """What can be decoded, as a player shows it."""
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                yield from stream.codec_context.decode(packet)
