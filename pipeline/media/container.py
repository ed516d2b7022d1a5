"""Opening a media file with FFmpeg, and indexing its video packets without decoding them.

A header's frame count and duration are often absent or wrong, so the packets are the only source of time.
"""

import math
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from msf.pipeline.media.footage import MAX_PIXELS, check_pixels
from msf.pipeline.system.errors import NoVideoError, UnreadableError, first_line

NO_STAMP = -(2**63)
BROADCAST_FORMATS = ("mpegts", "mpeg")
LONGEST_BROADCAST_GAP_S = 10  # as in FFmpeg: a longer jump in a transport stream is a splice, not a pause


@dataclass(frozen=True)
class PacketIndex:
    """The frames that a player shows, in the order shown."""

    times_s: NDArray[np.float64]
    end_s: float
    stamps: NDArray[np.int64] | None  # presentation stamps; None where they are unusable, and frames must be counted
    key_stamps: NDArray[np.int64]  # of the keyframes, ascending
    key_seeks: NDArray[np.int64]  # where to seek for each
    damage: str | None


@contextmanager
def open_container(path: Path, *, formats: str | None = None) -> Iterator[InputContainer]:
    """`formats` are the only demuxers to accept, with commas between them."""
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)  # or the second file with the same fault would look undamaged
    # A playlist that poses as a video must not reach the network.
    options = {"protocol_whitelist": "file", "max_pixels": str(2 * MAX_PIXELS)}
    options |= {"format_whitelist": formats} if formats else {}
    with av.logging.Capture() as complaints:
        try:
            container = av.open(str(path.absolute()), options=options)
        except av.FFmpegError as error:
            detail = f" ({complaints[-1][2].strip()})" if complaints else ""
            raise UnreadableError(first_line(error) + detail) from error
        with container:
            yield container


def main_video_stream(container: InputContainer) -> VideoStream:
    """The default stream, or else the largest; never cover art."""
    pictures = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & pictures]
    if not streams:
        raise NoVideoError("the file has no video stream")
    if not (streams := [stream for stream in streams if stream.codec_context]):
        raise UnreadableError("FFmpeg has no decoder for the file's video codec")
    stream = max(streams, key=lambda s: (bool(s.disposition & Disposition.default), math.prod(size_of(s))))
    check_pixels(*size_of(stream))
    stream.codec_context.thread_count = 1  # files are decoded side by side instead
    return stream


def start_of(container: InputContainer) -> float:
    """The stamp, in seconds, at which a player starts."""
    return (container.start_time or 0) / av.time_base


def size_of(stream: VideoStream) -> tuple[int, int]:
    """(width, height), as coded."""
    return stream.codec_context.width, stream.codec_context.height


def orientation(display_matrix: Any) -> tuple[bool, int, int]:
    """Whether the picture is shown transposed, and which way it then runs across and down: backwards if negative."""
    # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist() if display_matrix else (1, 0, 0, 0, 1)
    return (True, c, b) if abs(b) > abs(a) else (False, a, d)


def shown_size(coded: tuple[int, int], pixel_aspect: float, *, transposed: bool) -> tuple[int, int]:
    width, height = max(1, round(coded[0] * pixel_aspect)), coded[1]
    return (height, width) if transposed else (width, height)


def stated_size(path: Path) -> tuple[int, int]:
    """(width, height) of the upright picture, by the file's header. Nothing is decoded."""
    with open_container(path) as container:
        stream = main_video_stream(container)
        transposed, *_ = orientation(stream.codec_context.coded_side_data.get("display_matrix"))
        return shown_size(size_of(stream), float(stream.sample_aspect_ratio or 1), transposed=transposed)


def index_packets(path: Path, pulse: Callable[[], None]) -> PacketIndex:
    with open_container(path) as container, av.logging.Capture() as complaints:
        stream = main_video_stream(container)
        rows, damage = array("q"), None
        try:
            for packet in container.demux(stream):
                pulse()
                if packet.size:
                    stamps = [NO_STAMP if stamp is None else stamp for stamp in (packet.pts, packet.dts)]
                    rows.extend([*stamps, packet.duration or 0, packet.is_keyframe, packet.is_discard])
                damage = damage_of(container, is_corrupt=packet.is_corrupt) or damage
        except av.FFmpegError as error:
            damage = f"reading stopped early: {first_line(error)}"
        # The parsers' remarks are left out: they also come for undamaged files, such as streams cut between keyframes.
        faults = [text.strip() for _, source, text in complaints if source == container.format.name]
        pts, dts, durations, is_key, is_hidden = np.frombuffer(rows, np.int64).reshape(-1, 5).T
        shown = is_hidden == 0  # an edit list hides packets that are still needed as references
        if not shown.any():
            raise UnreadableError("the file has no frames")
        damage = damage or next(iter(faults), None) or _missing_end(container, stream)

        tick_s = float(stream.time_base or 0)
        stamps_shown = np.sort(pts[shown])
        if _stamps_are_usable(container, stream, stamps_shown, dts):
            origin_s = min(stamps_shown[0] * tick_s, start_of(container))
            times_s = stamps_shown * tick_s - origin_s
            usual_s = np.median(np.diff(times_s)) if len(times_s) > 1 else 1 / 25
            last_s = durations[shown][pts[shown].argmax()] * tick_s or usual_s
            keys = np.flatnonzero(is_key)
            keys = keys[pts[keys].argsort()]
            seeks = np.where(dts[keys] == NO_STAMP, pts[keys], dts[keys])
            return PacketIndex(times_s, float(times_s[-1] + last_s), stamps_shown, pts[keys], seeks, damage)
        frame_s = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        times_s = np.arange(len(stamps_shown), dtype=np.float64) * frame_s
        return PacketIndex(times_s, len(times_s) * frame_s, None, pts[:0], pts[:0], damage)


def damage_of(container: InputContainer, *, is_corrupt: bool) -> str:
    """What a packet's flag says about the file. In a transport stream every splice is flagged, so there nothing."""
    return "the file is cut short or corrupt" if is_corrupt and container.format.name != "mpegts" else ""


def _missing_end(container: InputContainer, stream: VideoStream) -> str | None:
    """Truncation between two packets leaves no broken one, but the file's own index then points past its end."""
    entries = stream.index_entries
    if len(entries) and container.size and entries[len(entries) - 1].pos > container.size:
        return "the file is cut short"
    return None


def _stamps_are_usable(
    container: InputContainer, stream: VideoStream, stamps: NDArray[np.int64], dts: NDArray[np.int64]
) -> bool:
    if not stream.time_base or stamps[0] == NO_STAMP or not np.diff(stamps).all():
        return False
    if container.format.name in ("avi", "asf"):  # they store no presentation stamps; FFmpeg's are a guess
        return not stream.codec_context.has_b_frames
    if container.format.name in BROADCAST_FORMATS:
        steps_s = np.diff(dts[dts != NO_STAMP]) * float(stream.time_base)
        return bool(((steps_s >= 0) & (steps_s < LONGEST_BROADCAST_GAP_S)).all())
    return True
