"""What a store promises: plain files, one recipe a stream, and nothing lost to damage or a full disk."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import ROOT, SMALL, assert_same_features, make_clip, stored_features, toy_clips, write_store

from msf.decoders import StoreDataset, train_decoder
from msf.pipeline import MsfError, Store, extract, inspect
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.store.registration import register_source
from msf.pipeline.store.writer import StoreWriter


def test_shards_are_plain_hdf5(store):
    opened = Store(store)
    with h5py.File(next(store.glob("streams/flow_x/*.h5"))) as file:
        assert file.attrs["format_version"] == 2
        assert file["features"].dtype == np.float16
        start, stop = file["offsets"][3:5]
        read = opened.index("flow_x").read(file["keys"][3].decode())
        assert np.array_equal(file["features"][start:stop], read.values)
        assert np.array_equal(file["times_s"][start:stop], read.times_s)


def test_two_recipes_never_mix(few, tmp_path):
    extract(few, tmp_path / "store", views="mirror", **SMALL)
    before = stored_features(tmp_path / "store")
    with pytest.raises(MsfError, match=r"flow method is dis, not farneback.*--preset fast"):
        extract(few, tmp_path / "store", flow="farneback", **SMALL)
    extract(few, tmp_path / "store", flow="farneback", overwrite=True, **SMALL)
    assert {
        name
        for (clip, name), values in stored_features(tmp_path / "store").items()
        if (values == before[clip, name]).all()
    } == {"rgb", "rgb.mirror"}
    assert list(Store(tmp_path / "store").recipes) == ["rgb", "rgb.mirror", "flow_x", "flow_y"]


@pytest.mark.parametrize(
    "harm", [lambda data: data[:-100], lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]]
)
def test_a_damaged_shard_is_named_refused_and_redone(few, tmp_path, harm):
    store = tmp_path / "store"
    extract(few, store, shard="1/2", **SMALL)
    assert 0 < inspect(store).pending < 4
    (shard,) = store.glob("streams/rgb/*.h5")
    lost = inspect(store).clips
    extract(few, store, shard="2/2", **SMALL)
    shutil.copytree(store, tmp_path / "whole")
    shard.write_bytes(harm(shard.read_bytes()))
    assert inspect(store).damaged_shards == [str(shard)]
    with pytest.raises(MsfError, match=shard.name):
        train_decoder(store, tmp_path / "run")
    assert extract(few, store, **SMALL).computed == lost
    assert_same_features(store, tmp_path / "whole")


FILL_AND_FREE = """
import os, shutil, sys
from pathlib import Path
from helpers import SMALL
from msf.pipeline import MsfError, extract, inspect

media, store = Path(sys.argv[1]), Path(sys.argv[2], "store")
extract(media / "disc_left", store, workers=1, **SMALL)
for free_bytes in (0, 16_384):  # first the table fails, then a shard
    filler = store.with_name("filler")
    filler.unlink(missing_ok=True)
    filler.write_bytes(bytes(shutil.disk_usage(store).free - free_bytes))
    try:
        extract(media / "disc_up", store, workers=1, **SMALL)
    except MsfError as error:
        summary = inspect(store)
        print(str(error).rpartition(": ")[2], summary.clips, summary.pending, summary.damaged_shards)
filler.unlink()
print(extract(media / "disc_up", store, workers=1, **SMALL).computed, inspect(store).clips, list(store.rglob(".*")))
"""


def test_a_full_disk_loses_nothing(few, tmp_path):
    """On a file system of 512 kB that only the child sees."""
    (disk := tmp_path / "disk").mkdir()
    mount = ["unshare", "-Urm", "sh", "-c", f'mount -t tmpfs -o size=512k none {disk} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs in a user namespace")
    script = [sys.executable, "-c", FILL_AND_FREE, few, disk]
    result = subprocess.run([*mount, *script], capture_output=True, text=True, cwd=ROOT / "tests/support")
    assert result.stdout.splitlines() == [
        "No space left on device. 2 0 []", "No space left on device. 2 2 []", "2 4 []"
    ], result.stderr  # fmt: skip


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
