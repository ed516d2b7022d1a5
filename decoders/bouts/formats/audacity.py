"""An Audacity label track, for File > Import > Labels."""

from collections.abc import Sequence
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.formats.common import one_line
from msf.pipeline.system.files import write_text


def write_audacity(path: Path, ethograms: Sequence[Ethogram], classes: Sequence[str]) -> None:
    (ethogram,) = ethograms
    lines = (f"{bout.start_s:.6f}\t{bout.end_s:.6f}\t{one_line(bout.label)}\n" for bout in ethogram.bouts)
    write_text(path, "".join(lines))
