"""What a live SOURCE names: a camera, a microphone, a stream's URL, a file, or standard input."""

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from msf.pipeline.system.errors import MsfError

PROTOCOLS = "http,https,tcp,tls,udp,rtp,srtp,rtmp,rtmps,srt,crypto"  # a stream may lead to no local file


@dataclass(frozen=True)
class LiveSource:
    name: str  # for messages
    address: str = field(repr=False)  # for FFmpeg; it may hold a password
    format: str | None = None
    protocols: str = "file"
    may_return: bool = False  # whether its end is an interruption
    is_live: bool = True  # a file waits for its reader, so nothing of it is dropped

    @classmethod
    def named(cls, given: str) -> LiveSource:
        is_mac = sys.platform == "darwin"
        if given == "-":
            if os.isatty(0):
                raise MsfError("- reads a pipe, and none is connected; try `ffmpeg -re -i FILE -f nut - | msf ...`.")
            return cls("the pipe", given, protocols="pipe")
        if re.match(r"[a-zA-Z][\w+.-]*://", given):
            return cls(without_secrets(given), given, protocols=PROTOCOLS, may_return=True)
        if given == "microphone":
            address, form = (":default", "avfoundation") if is_mac else ("default", "alsa")
            return cls("the microphone", address, form, may_return=True)
        if given.isdecimal() and is_mac:
            return cls(f"camera {given}", given, "avfoundation", may_return=True)
        path = Path(f"/dev/video{given}" if given.isdecimal() else given).absolute()
        if str(path).startswith(("/dev/video", "/dev/v4l/")):
            if not path.exists():
                others = ", ".join(sorted(map(str, Path("/dev").glob("video*")))) or "none"
                raise MsfError(f"no camera at {path}; this computer has {others}.")
            return cls(f"the camera {path}", str(path), "v4l2", may_return=True)
        if not path.exists() or path.is_dir():
            raise MsfError(
                f"no file {without_secrets(given) if re.search('[@?=]', given) else given}. A live source is a "
                "camera's number, `microphone`, a URL such as rtsp://HOST/PATH, a file, or - for a pipe."
            )
        return cls(given, str(path), is_live=not path.is_file())


def without_secrets(url: str) -> str:
    """Only the scheme and the host, since cameras also take their passwords in the path and the query."""
    scheme, rest = re.match(r"([\w+.-]*://)?(.*)", url, re.DOTALL).groups("")  # type: ignore[union-attr]
    user, _, place = rest.rpartition("@")
    host = "..." if re.search("[/?#]", user) else re.split("[/?#&;]", place)[0]
    return scheme + host
