"""docs/decoders.md gives each decoder's real defaults."""

import re
from dataclasses import asdict

import numpy as np
import pytest
from helpers import ROOT

from msf.decoders.catalogue import DECODERS, configure
from msf.decoders.config import SETTINGS
from msf.pipeline import Store
from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.features import Features
from msf.pipeline.presets import PRESETS
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.writer import StoreWriter


def table(header):
    """Its rows' cells, and in place of the first cell the names in it."""
    lines = (ROOT / "docs/decoders.md").read_text().partition(header)[2].partition("\n\n")[0].splitlines()[2:]
    rows = [line.split("|")[1:] for line in lines]
    return [(re.findall(r"`(.+?)`", names), *cells) for names, *cells in rows]


def plain(value):
    text = str(value).strip().lower()
    return float(text) if text[0].isdigit() else text


@pytest.mark.parametrize(("preset", "column"), [("paper", 0), ("default", 1)])
def test_the_tables_of_settings(tmp_path, preset, column):
    recipes = PRESETS[preset]
    with StoreWriter(tmp_path, list(recipes.values()), {"preset": preset}, overwrite=False) as writer:
        writer.add_fingerprints({"clip": "clip"})
        source = Source(tmp_path / "videos", tmp_path, [Clip("clip.mp4")])
        writer.add_listing(Listing(source, {"clip.mp4": Stamp("clip", 0)}, list(recipes)))
        writer.add("clip", dict.fromkeys(recipes, Features(np.ones((1, 4), np.float16), np.zeros(1), 1)))
    shared = {
        name: value
        for names, *cells in table("| Setting | Paper")
        for name, value in zip(names, cells[column].split(","), strict=True)
    }
    by_decoder = {name: text for names, text, _ in table("| Decoder | Its own") for name in names}
    assert by_decoder.keys() == DECODERS.keys() and shared.keys() == set(SETTINGS)
    for decoder, text in by_decoder.items():
        if preset == "paper" and DECODERS[decoder].kind.reads_images:
            continue
        documented = shared | dict(re.findall(r"`(\w+)=(.+?)`", text))
        real = asdict(configure(Store(tmp_path), decoder, [], {}))
        assert {name: plain(real[name]) for name in SETTINGS} == {k: plain(v) for k, v in documented.items()}, decoder
