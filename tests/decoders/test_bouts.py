import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ffmpeg, read_csv
from hypothesis import given
from hypothesis import strategies as st

from msf.decoders.bouts.ethogram import Ethogram
from msf.decoders.bouts.files import BoutOptions, bout_files, write_bout_files
from msf.decoders.bouts.formats import FORMATS
from msf.decoders.bouts.summaries import MEASURES, bin_rows
from msf.pipeline import MsfError
from msf.pipeline.datasets.sources import list_source
from msf.pipeline.recordings.bouts import Bout

CLASSES = ["groom", "rear <é> & co", "never"]
GROOM, REAR, _ = CLASSES
BOUTS = [(GROOM, 1, 3), (REAR, 2.5, 4), (GROOM, 4.25, 6.25), (GROOM, 6.25, 9.25)]


@pytest.fixture
def predicted(tmp_path):
    (folder := tmp_path / "my media").mkdir()
    a, b = (
        Ethogram(name, ffmpeg("-f", "lavfi", "-i", "sine=d=10:r=8000", folder / name), 10.0, [])
        for name in ("a.wav", "b.wav")
    )
    rows = [{"path": "a.wav", "label": label, "start_s": start_s, "end_s": end_s} for label, start_s, end_s in BOUTS]
    return [a.with_rows(reversed(rows)), b]


def cells(path, *columns):
    return [[row[column] for column in columns] for row in read_csv(path)]


def test_the_summaries(predicted, tmp_path):
    options, output = BoutOptions.of(6, list(FORMATS)), tmp_path / "out.csv"
    files = write_bout_files(output, predicted, CLASSES, options)
    assert files == bout_files(output, ["a.wav", "b.wav"], options)
    assert all(file.is_file() for file in files)
    nothing = ["0", "0.0", "", "", "0.0"]
    assert cells(tmp_path / "out.summary.csv", *MEASURES) == [
        ["3", "7.0", "2.3333", "1.0", "0.7"],
        ["1", "1.5", "1.5", "2.5", "0.15"],
        *[nothing] * 4,
    ]
    assert cells(tmp_path / "out.bins.csv", "bin_end_s", *MEASURES)[0:4:3] == [
        ["6.0", "2", "3.75", "2.0", "1.0", "0.625"],
        ["10.0", "1", "3.25", "3.0", "0.25", "0.8125"],
    ]
    assert cells(tmp_path / "out.transitions.csv", "from", "to", "count", "probability") == [
        [GROOM, GROOM, "1", "0.5"],
        [GROOM, REAR, "1", "0.5"],
        [REAR, GROOM, "1", "1.0"],
    ]


@given(st.lists(st.integers(0, 1000), unique=True).map(sorted), st.floats(0.1, 200))
def test_bins_add_up_to_the_whole(edges, bin_s):
    bouts = [Bout("a", start / 10, end / 10) for start, end in zip(edges[::2], edges[1::2], strict=False)]
    rows = list(bin_rows(Ethogram("f", Path("f"), 100, bouts), ["a"], bin_s))
    assert sum(row["count"] for row in rows) == len(bouts)
    assert sum(row["total_s"] for row in rows) == pytest.approx(sum(bout.duration_s for bout in bouts), abs=0.05)
    assert all(0 <= row["share"] <= 1 for row in rows)
    assert rows[-1]["bin_end_s"] == pytest.approx(100, abs=1e-3)


def test_annotation_files_stay_in_their_folder_and_apart(tmp_path):
    names = ["day1/a.wav", "day2/a.wav", "../../a.wav", "/a.wav", "A.mp4", "deep/b.c.wav"]
    files = bout_files(tmp_path / "out.csv", names, BoutOptions.of(None, "Audacity"))[2:]
    assert [str(file.resolve().relative_to(tmp_path / "out.audacity")) for file in files] == [
        "day1/a.wav.txt",
        "day2/a.wav.txt",
        "a.wav.txt",
        "4/a.wav.txt",
        "A.mp4.txt",
        "b.c.txt",
    ]


@pytest.mark.parametrize("tool", FORMATS)
def test_annotations_are_read_back(predicted, tmp_path, tool):
    write_bout_files(tmp_path / "out.csv", predicted, CLASSES, BoutOptions.of(None, tool))
    source = list_source(tmp_path / f"out.{tool}", root=tmp_path / "my media" if tool == "audacity" else None)
    rows = [clip for clip in source.clips if clip.labels]
    assert {source.root / row.file for row in rows} == {predicted[0].media}
    assert sorted((*row.labels, row.segment.start_s, row.segment.end_s) for row in rows) == sorted(BOUTS)


def test_a_boris_project_describes_its_media(predicted, tmp_path):
    write_bout_files(tmp_path / "out.csv", predicted, CLASSES, BoutOptions.of(None, "boris"))
    observation = json.loads((tmp_path / "out.boris").read_text())["observations"]["a.wav"]
    (media,) = observation["file"]["1"]
    assert [observation["media_info"][fact][media] for fact in ("length", "hasVideo", "hasAudio")] == [10, False, True]


@pytest.mark.parametrize(("bins", "tools", "message"), [(0, None, "--bins is 0"), (None, "ravn", 'mean "raven"')])
def test_bad_options_are_refused(bins, tools, message):
    with pytest.raises(MsfError, match=message):
        BoutOptions.of(bins, tools)


def test_no_torch_is_imported():
    code = "import sys, msf.decoders.bouts.files; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
