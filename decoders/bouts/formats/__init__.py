"""Files for annotation tools. A new tool is a file here and a line in `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.formats.audacity import write_audacity
from msf.decoders.bouts.formats.boris import write_boris
from msf.decoders.bouts.formats.elan import write_elan
from msf.decoders.bouts.formats.raven import write_raven


@dataclass(frozen=True)
class AnnotationFormat:
    write: Callable[[Path, Sequence[Ethogram], Sequence[str]], None]  # takes the file, its recordings and the classes
    suffix: str
    is_project: bool = False  # one file holds all the recordings; otherwise each has its own


FORMATS = {
    "boris": AnnotationFormat(write_boris, ".boris", is_project=True),
    "raven": AnnotationFormat(write_raven, ".Table.1.selections.txt"),
    "audacity": AnnotationFormat(write_audacity, ".txt"),
    "elan": AnnotationFormat(write_elan, ".eaf"),
}
