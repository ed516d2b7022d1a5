"""The reader of a live source: a child process that decodes it and shrinks its frames. It imports no torch."""

import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.resampler import AudioResampler
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from msf.pipeline.cluster.children import connect_to_parent
from msf.pipeline.live.frames import USUAL_FPS, Frame, frame_of
from msf.pipeline.live.pace import Pace
from msf.pipeline.live.source import LiveSource
from msf.pipeline.media.container import LONGEST_BROADCAST_GAP_S, main_video_stream
from msf.pipeline.media.display import Display, VideoPicture
from msf.pipeline.media.footage import MAX_PIXELS
from msf.pipeline.media.sound import Samples, main_sound_stream
from msf.pipeline.recipes import Recipe
from msf.pipeline.system.errors import MsfError, NoVideoError, UnreadableError, first_line

MAX_FPS = 1000  # a higher rate is only the unit of the stamps
WAITING_MESSAGES = 250  # while the networks run
DROP_FRAMES_S, DROP_PACKETS_S = 0.5, 2.0  # how far behind it stops scaling, and decoding


@dataclass(frozen=True)
class CaptureJob:
    source: LiveSource
    recipes: tuple[Recipe, ...]
    fps: float | None  # in place of the source's own times


@dataclass(frozen=True)
class FrameArrived:
    frame: Frame | None  # None if it was dropped
    time_s: float
    length_s: float


@dataclass(frozen=True)
class SoundArrived:
    samples: Samples
    rate_hz: int
    time_s: float


@dataclass(frozen=True)
class Closed:
    failure: str = ""
    is_complete: bool = False  # it had a known length, and so is a file, even behind a URL


Arrival = FrameArrived | SoundArrived | Closed


class Clock:
    """One stream's times. Where a stamp is missing, goes back or leaps, time goes on from the last frame's end."""

    def __init__(self, origin_s: float) -> None:
        self.origin_s, self.latest_s, self.end_s = origin_s, -1.0, 0.0

    def place(self, stamp_s: float | None, length_s: float) -> float:
        time_s = self.end_s if stamp_s is None else stamp_s - self.origin_s
        if time_s < 0 or not self.latest_s < time_s < self.end_s + LONGEST_BROADCAST_GAP_S:
            self.origin_s, time_s = self.origin_s + time_s - self.end_s, self.end_s
        self.latest_s, self.end_s = time_s, time_s + length_s
        return time_s


class VideoReader:
    def __init__(self, stream: VideoStream, job: CaptureJob, clock: Clock, pace: Pace) -> None:
        self.stream, self.job, self.clock, self.pace = stream, job, clock, pace
        rates = (job.fps, stream.guessed_rate, stream.average_rate)
        self.length_s = 1 / next((float(rate) for rate in rates if rate and (rate < MAX_FPS or job.fps)), USUAL_FPS)
        self.display: Display | None = None
        self.lacks_keyframe = False

    def read(self, packet: av.Packet[VideoStream]) -> Iterator[FrameArrived]:
        """Once a packet is left out, so are the rest up to a keyframe, since they refer to it."""
        self.pace.advance(self.length_s)
        self.lacks_keyframe = self._is_behind(DROP_PACKETS_S) or (self.lacks_keyframe and not packet.is_keyframe)
        for frame in [None] if self.lacks_keyframe else self.stream.codec_context.decode(packet):
            time_s = self.clock.place(self._stamp_s(frame), self.length_s)
            shrunk = None if frame is None or self._is_behind(DROP_FRAMES_S) else self._shrunk(frame)
            yield FrameArrived(shrunk, time_s, self.length_s)

    def _is_behind(self, seconds: float) -> bool:
        return self.job.source.is_live and self.pace.behind_s > seconds

    def _stamp_s(self, frame: VideoFrame | None) -> float | None:
        """Motion JPEG over HTTP has no times but those of its arrival."""
        if self.job.fps or frame is None:
            return None
        return time.monotonic() if self.stream.container.format.name == "mpjpeg" else frame.time

    def _shrunk(self, frame: VideoFrame) -> Frame:
        version = next(recipe.version for recipe in self.job.recipes if not recipe.is_audio)
        self.display = self.display or Display(frame, float(self.stream.sample_aspect_ratio or 1), version)
        return frame_of(VideoPicture(frame, self.display), self.job.recipes)


def capture(job: CaptureJob) -> Iterator[Arrival]:
    options = {
        "protocol_whitelist": job.source.protocols,
        "max_pixels": str(2 * MAX_PIXELS),
        "rtsp_flags": "prefer_tcp",
        "analyzeduration": "1000000",  # microseconds
    }
    options |= {"framerate": f"{job.fps or 30:g}"} if job.source.format == "avfoundation" else {}
    with av.open(job.source.address, format=job.source.format, options=options) as container:
        assert isinstance(container, InputContainer)
        yield from _decode(container, job)
        yield Closed(is_complete=bool(container.duration) and (container.size or 0) > 0)


def _decode(container: InputContainer, job: CaptureJob) -> Iterator[Arrival]:
    sound = main_sound_stream(container) if any(recipe.is_audio for recipe in job.recipes) else None
    origin_s, pace, video = (container.start_time or 0) / av.time_base, Pace(), None
    if not all(recipe.is_audio for recipe in job.recipes):
        try:
            video = VideoReader(main_video_stream(container), job, Clock(origin_s), pace)
        except NoVideoError:
            if not sound:
                raise UnreadableError("it has no video") from None
    elif not sound:
        raise UnreadableError("it has no sound")
    sound_clock = Clock(origin_s)
    for packet in container.demux([stream for stream in (video.stream if video else None, sound) if stream]):
        with pace.working():
            try:
                if video and packet.stream is video.stream:
                    arrivals: list[Arrival] = list(video.read(cast("av.Packet[VideoStream]", packet)))
                else:
                    arrivals = [
                        _heard(frame, sound_clock) for frame in packet.decode() if isinstance(frame, AudioFrame)
                    ]
            except av.FFmpegError:  # a stream that is joined midway, or that loses packets, has some bad ones
                arrivals = []
        yield from arrivals


def _heard(frame: AudioFrame, clock: Clock) -> SoundArrived:
    time_s = clock.place(frame.time, frame.samples / frame.sample_rate)
    (floats,) = AudioResampler("flt").resample(frame)
    return SoundArrived(
        np.array(floats.to_ndarray(), np.float32).reshape(floats.samples, -1), frame.sample_rate, time_s
    )


def serve() -> None:
    receive, send = connect_to_parent()
    waiting: queue.Queue[Arrival] = queue.Queue(WAITING_MESSAGES)

    def read(job: CaptureJob) -> None:
        try:
            for arrival in capture(job):
                waiting.put(arrival)
        except (MsfError, av.FFmpegError, OSError) as error:
            waiting.put(Closed(first_line(error)))
        except Exception as error:  # its text might hold the URL
            waiting.put(Closed(f"the decoder failed with {type(error).__name__}"))

    threading.Thread(target=read, args=[receive()], daemon=True).start()
    while True:
        send(waiting.get())
