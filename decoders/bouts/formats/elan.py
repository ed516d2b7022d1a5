"""An ELAN document. Annotations of one tier may not overlap, so each class has a tier."""

import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.formats.common import one_line
from msf.pipeline.system.files import atomic
from msf.pipeline.system.kinds import kind_of


def write_elan(path: Path, ethograms: Sequence[Ethogram], classes: Sequence[str]) -> None:
    from pympi import Eaf

    (ethogram,) = ethograms
    media, document = ethogram.media.absolute(), Eaf(author="msf")
    kind = mimetypes.guess_type(media.name)[0] or ("audio/*" if kind_of(media.name) == "sound" else "video/*")
    document.add_linked_file(media.as_uri(), one_line(f"./{os.path.relpath(media, path.parent)}"), kind)
    document.remove_tier("default")
    for label in classes:
        document.add_tier(one_line(label))
    for bout in ethogram.bouts:
        start_ms, label = round(1000 * bout.start_s), one_line(bout.label)
        document.add_annotation(label, start_ms, max(start_ms + 1, round(1000 * bout.end_s)), label)
    with atomic(path) as draft:
        document.to_file(str(draft))
