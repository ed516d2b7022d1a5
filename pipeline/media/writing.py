"""Writing a video that any player shows."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from msf.pipeline.media.footage import Pixels
from msf.pipeline.system.files import atomic


def write_video(path: Path, frames: Iterable[Pixels], *, fps: float = 25, quality: int = 18, threads: int = 1) -> None:
    """H.264 in MP4. A lower `quality` is better; 0 `threads` is one for each core."""
    options = {"crf": str(quality), "preset": "veryfast", "threads": str(threads)}
    with atomic(path) as draft, av.open(str(draft), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=Fraction(fps).limit_denominator(1001), options=options)
        for number, frame in enumerate(frames):
            if not number:
                encoder = stream.codec_context
                encoder.height, encoder.width = (side + side % 2 for side in frame.shape[:2])  # as 4:2:0 needs
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
