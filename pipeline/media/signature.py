"""A file's signature: how and when it was recorded, and thumbnails of its background and its first frame.

Clips of one recording tend to share the background, and copies the first frame.
Only keyframes are decoded, so a signature costs a few milliseconds.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from msf.pipeline.media.footage import Pixels
from msf.pipeline.media.sampling import spread_over
from msf.pipeline.system.errors import NoVideoError
from msf.pipeline.system.kinds import files_of, kind_of

THUMBNAIL_PX, FIRST_FRAME_PX = 16, 24
SCALED_PX = 96  # FFmpeg is inexact if it scales all the way
FRAMES = 5  # at most; their median leaves out what moves
SECONDS_A_FRAME = 10  # a shorter file gives fewer frames, since it seldom has more keyframes
EARLIEST_YEAR = 1995  # cameras without a clock write 1904, 1970 or 1980


@dataclass(frozen=True, slots=True)
class Signature:
    format: str = ""  # size, rate, codec, encoder and camera, as one text that is only compared
    created_at: float | None = None  # seconds since 1970, by the file's own tags
    background: Pixels | None = None  # (THUMBNAIL_PX, THUMBNAIL_PX, 3); sound has none
    first_frame: Pixels | None = None  # (FIRST_FRAME_PX, FIRST_FRAME_PX), grey
    duration_s: float | None = None  # by the header


def read_signature(path: Path) -> Signature:
    """This decodes, so it belongs in a reader process."""
    if path.is_dir() or kind_of(path.name) == "image":
        return _of_images(path)
    return _of_container(path)


def _of_images(path: Path) -> Signature:
    from PIL import ExifTags, Image

    from msf.pipeline.media.stills import Stills

    format_, taken = "", ""
    with suppress(OSError), Image.open(files_of(path)[0]) as image:  # Pillow opens fewer kinds than `Stills`
        tags = image.getexif()
        format_ = f"{image.size} {image.format} {tags.get(ExifTags.Base.Model, '')}"
        taken = str(tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, ""))
    stills = Stills(path, frames_per_s=1, pulse=lambda: None)
    pictures = stills.pictures(spread_over(range(len(stills.times_s)), FRAMES))
    frames = [picture.rgb(SCALED_PX, SCALED_PX) for picture in pictures]
    return Signature(format_, _timestamp(taken.replace(":", "-", 2)), *_thumbnails(frames))


def _of_container(path: Path) -> Signature:
    import av

    from msf.pipeline.media.container import main_video_stream, open_container, size_of
    from msf.pipeline.media.display import Display, VideoPicture

    with open_container(path) as container:
        tags = {name.lower(): value for name, value in container.metadata.items()}
        maker = f"{tags.get('encoder', '')} {tags.get('com.apple.quicktime.model', '')}"
        created_at = _timestamp(tags.get("creation_time", ""))
        try:
            stream = main_video_stream(container)
        except NoVideoError:
            sound = container.streams.audio[0].codec_context
            return Signature(f"{sound.sample_rate} {sound.layout.name} {sound.name} {maker}", created_at)
        width, height = size_of(stream)
        format_ = f"{width}x{height} {stream.guessed_rate} {stream.codec_context.name} {maker}"
        duration = container.duration or 0
        wanted = min(FRAMES, 1 + duration // (SECONDS_A_FRAME * av.time_base))
        frames = []
        with suppress(av.FFmpegError, StopIteration):  # the frames before a fault will do
            for number in range(wanted):
                if number:
                    container.seek((container.start_time or 0) + duration * number // wanted)
                frame = next(container.decode(stream))
                display = Display(frame, float(stream.sample_aspect_ratio or 1))
                frames.append(VideoPicture(frame, display).rgb(SCALED_PX, SCALED_PX))
        return Signature(format_, created_at, *_thumbnails(frames), duration / av.time_base or None)


def _thumbnails(frames: list[Pixels]) -> tuple[Pixels | None, Pixels | None]:
    """The background and the first frame."""
    import cv2

    if not frames:
        return None, None
    small = [cv2.resize(frame, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA) for frame in frames]
    first = cv2.resize(cv2.cvtColor(frames[0], cv2.COLOR_RGB2GRAY), (FIRST_FRAME_PX,) * 2, interpolation=cv2.INTER_AREA)
    return np.asarray(np.median(small, axis=0), np.uint8), np.asarray(first, np.uint8)


def _timestamp(text: str) -> float | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if moment.year >= EARLIEST_YEAR:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
