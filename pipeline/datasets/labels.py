"""Cells with several labels, and labels that are spelt in several ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from msf.pipeline.system.errors import preview
from msf.pipeline.system.log import log

BRACKETED = re.compile(r"[\[{]\s*(.*?)\s*[\]}]")
QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
INVISIBLE = dict.fromkeys([0x00, 0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF])


def split_label_cells(cells: Iterable[str], *, at_commas: bool = False) -> dict[str, tuple[str, ...]]:
    """The labels in each distinct cell: separated by `;` or `|`, or written as a list such as `['run', 'jump']`.

    A comma may be part of a name ("tench, Tinca tinca"), so outside a list it separates only with `at_commas`.
    """
    distinct = set(cells)
    all_bracketed = all(BRACKETED.fullmatch(cell) for cell in distinct if cell)
    labels = {}
    for cell in distinct:
        match = BRACKETED.fullmatch(cell)
        if match and (all_bracketed or QUOTED.match(match[1]) or not match[1]):  # "[noise]" alone is a name
            quoted = [single or double for single, double in QUOTED.findall(match[1])]
            labels[cell] = tuple(dict.fromkeys(filter(None, map(str.strip, quoted)))) or _split(match[1], "[;|,]")
        else:
            labels[cell] = _split(cell, "[;|,]" if at_commas else "[;|]")
    return labels


def comma_lists(labels: Iterable[str]) -> tuple[list[str], list[str]]:
    """Labels that may be lists: those whose parts are all labels too, and those whose parts all recur in others."""
    parts = {label: _split(label, ",") for label in set(labels)}
    uses = Counter(part for names in parts.values() for part in names)
    recurring = sorted(label for label, names in parts.items() if len(names) > 1 and all(uses[n] > 1 for n in names))
    return [label for label in recurring if all(name in parts for name in parts[label])], recurring


def plain_spelling(label: str) -> str:
    """The label without case, spacing, or the invisible characters that come with pasted text."""
    return " ".join(unicodedata.normalize("NFC", label).translate(INVISIBLE).casefold().split())


def is_background(label: str) -> bool:
    """Whether, on a recording, it says that nothing happens."""
    return plain_spelling(label) in ("background", "none")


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
