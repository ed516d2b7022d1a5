"""What a store keeps of its sources."""

import json
import shutil
from pathlib import Path

from helpers import SMALL, make_clip, toy_clips, write_store

from msf.decoders import StoreDataset, train_decoder
from msf.pipeline import Store, extract, inspect
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.store.registration import register_source
from msf.pipeline.store.writer import StoreWriter


def test_recordings_keep_every_row_and_are_no_clips(tmp_path):
    (tmp_path / "a.mp4").write_text("a")
    rows = ["a.mp4,run,1,2,ann,,", "a.mp4,sit,1,2,bob,,", "a.mp4,,,,,0:10,60", "a.mp4,,,,,120,"]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,start_s,end_s,subject,scored_from_s,scored_to_s", *rows]))
    source = list_source(tmp_path / "m.csv")
    for recordings, labels in ((True, []), (False, [("run", "sit")])):
        with StoreWriter(tmp_path / "store", [], {}, overwrite=False) as writer:
            register_source(source, [], writer, lambda file: True, recordings=recordings)
        assert [clip.clip.labels for clip in Store(tmp_path / "store").clips] == labels
    (listing,) = (listing for listing in Store(tmp_path / "store").listings if listing.recordings)
    assert [(row.subject, row.scored_from_s, row.scored_to_s) for row in listing.source.clips] == [
        ("ann", None, None), ("bob", None, None), (None, 10, 60), (None, 120, None)
    ]  # fmt: skip


def test_a_store_of_format_1_is_added_to(tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "released/c0e923b/store", tmp_path / "store")
    assert inspect(store).format_version == 1
    extract(make_clip(tmp_path / "more/disc_right/0.mp4").parents[1], store, **SMALL)
    assert inspect(store).classes == {"disc_left": 4, "disc_right": 1, "disc_up": 4}
    assert json.loads((store / "store.json").read_text())["format_version"] == 2


def test_keep_case_keeps_classes_apart(tmp_path, no_reports):
    store = write_store(tmp_path / "store", toy_clips(classes=("Run", "run", "sit"), groups=5, clips=1))
    assert len(StoreDataset(store).classes) == 2
    assert train_decoder(store, tmp_path / "run", decoder="linear", keep_case=True).classes == ["Run", "run", "sit"]
