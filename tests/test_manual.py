"""The `msf` commands of the main pages, run as they are written, but for those that run until they are stopped.

It takes minutes, so only `pytest -m manual` selects it.
"""

import re
import shlex
import shutil

import pandas as pd
import pytest
from helpers import ROOT, ffmpeg, msf, real_data

from msf.pipeline.datasets.synthetic import render_dataset
from msf.pipeline.recordings.synthetic import render_recordings

PAGES = ["README.md", "data/README.md", *(f"docs/{name}.md" for name in ("commands", "explaining", "sound"))]
PAGES += [f"docs/{name}.md" for name in ("inputs", "recordings", "tracking", "results")]
NEEDS_A_RUN = "extract videos -o store", "train-decoder store -o run"
FIRST = {
    "docs/commands.md": ["extract new-videos -o other-store"],
    "docs/explaining.md": NEEDS_A_RUN,
    "docs/sound.md": NEEDS_A_RUN[:1],
    "docs/inputs.md": [
        "extract videos -o store --streams rgb",
        "export store -o my-features",
        "extract corrections.csv -o store",
    ],
}


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Small stand-ins for all that the manual names."""
    folder = tmp_path_factory.mktemp("desk")
    render_dataset(folder / "videos", 8)
    render_dataset(folder / "new-videos", 1, seed=1)
    render_recordings(folder / "recordings", 6)
    render_recordings(folder / "new-recordings", 1, seed=1)
    (folder / "new-recordings/manifest.csv").unlink()
    ffmpeg("-stream_loop", 3, "-i", folder / "new-videos/disc_up/disc_up_00.mp4", folder / "recording.mp4")
    (folder / "segments.csv").write_text("path,label,start_s,end_s\nrecording.mp4,disc_up,0,3\n")
    (folder / "corrections.csv").write_text("path,label\nvideos/disc_up/disc_up_00.mp4,disc_down\n")
    sheet = {"Video": ["recording.mp4"], "Verhalten": ["disc_up"], "Von": [0], "Bis": [3000]}
    pd.DataFrame(sheet).to_excel(folder / "sheet.xlsx", index=False)
    (folder / "bats").mkdir()
    ffmpeg("-f", "lavfi", "-i", "sine=frequency=40000:sample_rate=250000:duration=1", folder / "bats/call.wav")
    for path in sorted(real_data("esc10").glob("[bc]*/*.ogg"))[::4]:
        link(folder / "sounds" / path.parent.name / path.name, path)
    rows = ["path,group,split"]
    for number, path in enumerate(sorted(real_data("ucf12").glob("[BJ]*/*_g?[159]_c01*"))):
        label, name = path.parent.name, f"clip{number}.avi"
        for copy in ("ucf12", "data/UCF-101"):
            link(folder / copy / label / path.name, path)
        link(folder / "data/hmdb51" / label / name, path)
        (lists := folder / "data/testTrainMulti_7030_splits").mkdir(exist_ok=True)
        with (lists / f"{label}_test_split1.txt").open("a") as file:
            file.write(f"{name} {1 + (number % 4 == 0)} \n")
        rows.append(f"ucf12/{label}/{path.name},{number},{'train' if number % 4 else 'test'}")
    (folder / "random-split.csv").write_text("\n".join(rows))
    for name in ("ucf-lists", "data/ucfTrainTestlist"):
        link(folder / name, real_data("ucf-lists"))
    for name in ("TUD-Campus", "TUD-Stadtmitte"):
        link(folder / "MOT17/train" / name, real_data("mot") / name)
    link(folder / "MOT17-11", street := real_data("mot") / "KITTI-17")
    link(folder / "street.mp4", next(street.glob("*.mp4")))
    link(folder / "det.txt", street / "det/det.txt")
    return folder


@pytest.mark.manual
@pytest.mark.parametrize("page", PAGES)
def test_every_command_runs(page, desk, tmp_path):
    folder = shutil.copytree(desk, tmp_path / "desk", symlinks=True)
    lines = re.findall(r"^(?:    )?msf (?!review|.*--live)([^\[\n]*)$", (ROOT / page).read_text(), re.MULTILINE)
    assert lines
    for line in (*FIRST.get(page, ()), *lines):
        assert msf(*shlex.split(line, comments=True), cwd=folder, timeout=900).stdout
