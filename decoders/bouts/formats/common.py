"""What several formats need: text that fits in a cell, and the facts in a media file's header."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msf.pipeline.system.errors import NoVideoError, UnreadableError
from msf.pipeline.system.kinds import kind_of
from msf.pipeline.system.log import printable


@dataclass(frozen=True)
class Header:
    fps: float  # 0 without video
    sample_rate_hz: int  # 0 without sound


def one_line(text: str) -> str:
    """The text without tabs, line breaks, or the control characters that XML cannot hold."""
    return printable(" ".join(text.split()))


def read_header(media: Path) -> Header:
    """A store can be labelled where its media are absent; they then get the usual values of their kind."""
    from msf.pipeline.media.container import main_video_stream, open_container
    from msf.pipeline.media.sound import main_sound_stream

    with suppress(UnreadableError), open_container(media) as container:
        fps, sound = 0.0, main_sound_stream(container)
        with suppress(NoVideoError):
            fps = float(main_video_stream(container).average_rate or 25)
        return Header(fps, sound.codec_context.sample_rate if sound else 0)
    return Header(0, 44_100) if kind_of(media.name) == "sound" else Header(25, 0)
