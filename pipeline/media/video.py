"""A video file as footage. Only what the wanted frames depend on is decoded."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from msf.pipeline.media.container import index_packets, main_video_stream, open_container
from msf.pipeline.media.depth import FILLED_SHARE, ValueRange, is_deep, is_yuv, probed, stored_values, value_range
from msf.pipeline.media.display import Display, VideoPicture, unclipped_rgb
from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.media.tonemap import HLG, PQ
from msf.pipeline.system.errors import UnreadableError, first_line

SEEK_BEYOND_FRAMES = 16  # a seek resets the decoder, which costs more than decoding a few frames
YUV_SHARE = 1 / 8  # such video is mostly a camera's finished picture, and a dark scene then stays dark
PROBE_SIDE_PX = 480


class Video:
    def __init__(self, path: Path, *, pulse: Callable[[], None], version: int = PREPROCESSING_VERSION) -> None:
        self.path, self.pulse, self.version = path, pulse, version
        self.index = index_packets(path, pulse)
        self.times_s = self.index.times_s
        self.end_s = self.index.end_s
        self.damage = self.index.damage
        self.frames_decoded = 0

    def pictures(self, indices: Sequence[int]) -> Iterator[VideoPicture]:
        self.damage, self.frames_decoded = self.index.damage, 0
        display = None
        for frame, pixel_aspect in self._frames(indices):
            if display is None:
                needs_range = self.version > 1 and is_deep(frame) and frame.color_trc not in (PQ, HLG)
                display = Display(frame, pixel_aspect, self.version, self._value_range if needs_range else None)
            yield VideoPicture(frame, display)

    @cached_property
    def _value_range(self) -> ValueRange | None:
        """None if the frames fill the range of their format, which the first one mostly shows."""
        with closing(self._frames(probed(len(self.times_s)))) as probes:
            first, _ = next(probes)
            frames = chain([first], (frame for frame, _ in probes))
            if is_yuv(first):
                scaler, size = VideoReformatter(), (min(first.width, PROBE_SIDE_PX), min(first.height, PROBE_SIDE_PX))
                values, full_scale, share = (unclipped_rgb(frame, scaler, size) for frame in frames), 65535.0, YUV_SHARE
            else:
                values = (stored_values(frame)[0] for frame in frames)
                full_scale, share = stored_values(first)[1], FILLED_SHARE
            found = value_range(values, full_scale=full_scale, share=share)
        return None if found == ValueRange(0, full_scale) else found

    def _frames(self, indices: Sequence[int]) -> Generator[tuple[VideoFrame, float]]:
        """Each with the width of its pixels, for a height of 1."""
        with open_container(self.path) as container:
            stream = main_video_stream(container)
            wanted = set() if self.index.stamps is None else set(self.index.stamps[list(indices)].tolist())
            frames = self._decode(stream, container.demux(stream), wanted)
            position, frame = -1, None
            for index in indices:
                if packets := self._jump(container, stream, position, index):
                    frames = self._decode(stream, packets, wanted)
                while position < index and (decoded := next(frames, None)):
                    frame, position = decoded, self._position(decoded, position)
                if frame is None:
                    raise UnreadableError(self.damage or "no frame could be decoded")
                yield frame, float(stream.sample_aspect_ratio or 1)

    def _position(self, frame: VideoFrame, previous: int) -> int:
        if self.index.stamps is None or frame.pts is None:
            return previous + 1
        return int(np.searchsorted(self.index.stamps, frame.pts, side="right")) - 1

    def _jump(
        self, container: InputContainer, stream: VideoStream, position: int, index: int
    ) -> Iterator[Packet[VideoStream]] | None:
        """The packets from the keyframe before frame `index` on, if that is well past `position`."""
        stamps, key_stamps = self.index.stamps, self.index.key_stamps
        if stamps is None or (key := int(np.searchsorted(key_stamps, stamps[index], side="right")) - 1) < 0:
            return None
        if np.searchsorted(stamps, key_stamps[key]) - position <= SEEK_BEYOND_FRAMES:
            return None
        # Demuxers land near the stamp, not on it. Aim further back until the keyframe comes by.
        for aim in dict.fromkeys([key, max(key - 2, 0), 0]):
            try:
                container.seek(int(self.index.key_seeks[aim]), stream=stream)
                packets = container.demux(stream)
                for packet in packets:
                    self.pulse()
                    if packet.pts == key_stamps[key]:
                        return chain([packet], packets)
                    if packet.is_keyframe and packet.pts is not None and packet.pts > key_stamps[key]:
                        break
            except av.FFmpegError:
                continue
        self.damage = self.damage or f"cannot seek to {self.times_s[index]:.1f} s"
        return container.demux(stream)

    def _decode(
        self, stream: VideoStream, packets: Iterator[Packet[VideoStream]], wanted: set[int]
    ) -> Iterator[VideoFrame]:
        codec = stream.codec_context
        may_skip = bool(wanted) and _can_skip(codec)
        started = False  # frames before the first keyframe lack their references, and a player leaves them out too
        for packet in _until_broken(packets):
            self.pulse()
            if may_skip:
                codec.skip_frame = "DEFAULT" if packet is None or packet.pts in wanted else "NONREF"
            try:
                frames = codec.decode(packet)
            except av.FFmpegError as error:
                if started or (packet and packet.is_keyframe):
                    self.damage = self.damage or f"some frames cannot be decoded: {first_line(error)}"
                continue
            for frame in frames:
                started = True
                self.frames_decoded += 1
                if frame.is_corrupt:
                    self.damage = self.damage or "some frames are corrupt"
                yield frame


def _can_skip(codec: VideoCodecContext) -> bool:
    """These two decoders look at `skip_frame` anew for each packet. But an HEVC picture that is marked as no reference
    may still serve a higher temporal layer, so the hvcC header must tell of one layer only."""
    header = codec.extradata or b""
    is_one_layer = len(header) > 21 and header[0] == 1 and header[21] >> 3 & 7 == 1
    return codec.name == "h264" or (codec.name == "hevc" and is_one_layer)


def _until_broken(packets: Iterator[Packet[VideoStream]]) -> Iterator[Packet[VideoStream] | None]:
    """The packets that can be read, then None, which drains the decoder."""
    with suppress(av.FFmpegError):  # indexing met the same fault, and has reported it
        yield from (packet for packet in packets if packet.size)
    yield None
