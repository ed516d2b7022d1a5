import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from msf.decoders.reports.page.figures import Figure
from msf.pipeline.sequences.drawing import _label
from msf.pipeline.system.log import collected_warnings

FILLED, ABSENT = "\N{CJK UNIFIED IDEOGRAPH-8D70}", "\N{CJK UNIFIED IDEOGRAPH-8DD1}"


@pytest.fixture(autouse=True)
def installed_font(tmp_path, monkeypatch):
    """The machine's only font has one character, a filled square."""
    pen, font = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font.setupGlyphOrder([".notdef", "square"])
    font.setupCharacterMap({ord(FILLED): "square"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    font.setupHorizontalMetrics(dict.fromkeys([".notdef", "square"], (1000, 0)))
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "squares.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "squares.ttf")])


def test_videos_and_figures_draw_a_label_in_any_installed_font():
    def black_pixels(text):
        _label(pixels := np.full((40, 80, 3), 255, np.uint8), text, 70, 0, [255, 255, 0], line=2)
        return (pixels.max(2) == 0).sum()

    with collected_warnings() as warnings:
        assert black_pixels(f"7 {FILLED}") - black_pixels("7") == pytest.approx((0.9 * 21) ** 2, rel=0.2)
        with (figure := Figure("name", "")).axes(1) as (axes,):
            axes.set_yticks([0], [FILLED])
        assert b"Squares" in figure.pdf and FILLED in figure.svg and not warnings
        black_pixels(ABSENT)
    assert "no installed font" in warnings[0]
