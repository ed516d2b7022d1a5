"""A Raven selection table, for File > Open Selection Table. Each selection spans all frequencies."""

from collections.abc import Sequence
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.formats.common import one_line, read_header
from msf.pipeline.system.files import write_text

COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin Path",
    "File Offset (s)",
    "Annotation",
)


def write_raven(path: Path, ethograms: Sequence[Ethogram], classes: Sequence[str]) -> None:
    (ethogram,) = ethograms
    highest_hz, media = read_header(ethogram.media).sample_rate_hz / 2, str(ethogram.media.absolute())
    rows = [COLUMNS]
    for number, bout in enumerate(ethogram.bouts, 1):
        start, end = f"{bout.start_s:.6f}", f"{bout.end_s:.6f}"
        rows.append(
            (
                str(number),
                "Spectrogram 1",
                "1",
                start,
                end,
                "0.0",
                f"{highest_hz:.1f}",
                media,
                start,
                one_line(bout.label),
            )
        )
    write_text(path, "".join("\t".join(row) + "\n" for row in rows))
