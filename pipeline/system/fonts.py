"""The fonts in which Matplotlib can draw users' labels. Its own has no Chinese, Japanese, Korean or Indic letters."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from msf.pipeline.system.log import log


def font_families(text: str) -> list[str]:
    """The usual font, and then installed ones for the characters that it lacks."""
    usual = font_manager.FontProperties()
    font = font_manager.get_font(font_manager.findfont(usual))
    lacking = frozenset(letter for letter in text if letter.isprintable() and not font.get_char_index(ord(letter)))
    families, is_complete = _installed_with(lacking) if lacking else ((), True)
    if not is_complete:
        log.warning(
            "no installed font has all the characters of the labels, so videos and PDF figures show boxes for some. "
            "Noto has a font for every script."
        )
    return [*usual.get_family(), *families]


@contextmanager
def missing_glyphs_ignored() -> Iterator[None]:
    """Matplotlib warns of each one, and `font_families` once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@cache
def _installed_with(letters: frozenset[str]) -> tuple[tuple[str, ...], bool]:
    """Few families that have these letters, and whether they have all. Matplotlib's own list lacks newer fonts."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # one that FreeType cannot open
            font = FT2Font(path)
            if font.scalable and "lastresort" not in font.family_name.lower().replace(" ", ""):  # which has only boxes
                has = {letter for letter in letters if font.get_char_index(ord(letter))}
                fonts.append((has, font.style_name == "Regular", "Sans" in font.family_name, font.family_name, path))
    families, lacking = [], set(letters)
    for has, _, _, family, path in sorted(fonts, key=lambda font: (len(font[0]), *font[1:3]), reverse=True):
        if has & lacking:
            font_manager.fontManager.addfont(path)
            families.append(family)
            lacking -= has
    return tuple(families), not lacking
