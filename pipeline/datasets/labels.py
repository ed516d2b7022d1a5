"""Cells with several labels, and labels that are spelt in several ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import log

INVISIBLE = dict.fromkeys([0x00, 0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF])


def split_label_cells(cells: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The labels in each distinct cell. `;` and `|` separate labels.

    A comma may be part of a name ("tench, Tinca tinca"), so it separates only where all the parts of some cell turn
    up in other cells too.
    """
    distinct = set(cells)
    parts = {cell: _split(cell, "[;|,]") for cell in distinct}
    uses = Counter(part for labels in parts.values() for part in labels)
    if any("," in cell and all(uses[part] > 1 for part in labels) for cell, labels in parts.items()):
        return parts
    return {cell: _split(cell, "[;|]") for cell in distinct}


def plain_spelling(label: str) -> str:
    """Without case, spacing, or the invisible characters that come with pasted text."""
    return " ".join(unicodedata.normalize("NFC", label).translate(INVISIBLE).casefold().split())


def merge_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to the most common of those that differ from it only by case or spacing."""
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings[plain_spelling(label)].append(label)
    if merged := [" = ".join(f'"{name}"' for name in names) for names in spellings.values() if len(names) > 1]:
        log.warning(
            f"labels that differ only by case count as one class: {preview(merged)} (--keep-case keeps them apart)."
        )
    return {name: names[0] for names in spellings.values() for name in names}


def _split(cell: str, separators: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.strip() for part in re.split(separators, cell) if part.strip()))
