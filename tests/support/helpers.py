"""What many tests share: the command, ffmpeg, small media, and stores of generated features."""

import csv
import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from msf import cli
from msf.pipeline import Store
from msf.pipeline.datasets.clips import Clip, Source
from msf.pipeline.datasets.synthetic import CLASSES, draw_clip
from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.features import Features
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.writing import write_video
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recipes import Recipe
from msf.pipeline.store.fingerprints import Stamp
from msf.pipeline.store.listings import Listing
from msf.pipeline.store.writer import StoreWriter

ROOT = Path(__file__).parents[2]
MSF = str(Path(sys.executable).with_name("msf"))
SMALL = {"preset": "fast", "backbone": "resnet18.a1_in1k", "size": 112}
SMALL_ARGS = [word for name, value in SMALL.items() for word in (f"--{name}", str(value))]
STREAMS = ("rgb", "flow_x", "flow_y")


def require(present, why):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def real_data(name):
    folder = Path(os.environ.get("MSF_TEST_DATA", ROOT.parent / "shared" / "data"), name)
    require(folder.exists(), f"no {name} under MSF_TEST_DATA (see data/README.md)")
    return folder


def msf(*words, status=0, timeout=300, **options):
    result = subprocess.run([MSF, *map(str, words)], capture_output=True, text=True, timeout=timeout, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def msf_here(*words, status=0):
    """The command in this process, which spares the seconds that importing torch takes."""
    with (
        patch("sys.argv", ["msf", *map(str, words)]),
        patch("msf.cli.signal"),
        patch("msf.cli.gc"),
        patch("sys.unraisablehook"),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    assert ended.value.code == status, errors.getvalue()
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


def ffmpeg(*words):
    require(shutil.which("ffmpeg"), "ffmpeg is not installed")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], check=True)
    return words[-1]


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def watch_progress(monkeypatch, module):
    """A list that gets each amount by which the module's progress bar moves."""
    amounts = []
    monkeypatch.setattr(f"{module}.progress", lambda *_: nullcontext(amounts.append))
    monkeypatch.setattr("msf.pipeline.cluster.reporting.REPORT_EVERY_S", 0)
    return amounts


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def cosine(a, b):
    """The lowest over the rows."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    assert a.shape == b.shape
    return ((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min()


def make_clip(path, label="disc_right", seed=0):
    write_video(path, draw_clip(CLASSES[label], np.random.default_rng(seed))[0])
    return path


def features_of(path, streams=STREAMS, *, device="cpu", timeout_s=60, precision="auto", **options):
    """One file through stage one: its features by stream, or why it has none."""
    recipes = tuple(RecipeOptions(**SMALL | options).recipes(streams))
    return encode_task(WorkerTask((FileJob(Path(path), (Segment(),), recipes),), device, timeout_s, precision))[0][0]


def stored_features(path):
    store = Store(path)
    return {(clip.id, name): store.index(name).read(clip.key).values for clip in store.clips for name in store.recipes}


def assert_same_features(path, reference):
    ours, theirs = stored_features(path), stored_features(reference)
    assert ours.keys() == theirs.keys()
    assert min(cosine(ours[key], theirs[key]) for key in ours) > 0.9999


def write_store(path, clips, *, source="generated"):
    """`clips` pairs each `Clip` with its arrays (steps, dim) by stream."""
    clips = list(clips)
    streams = list(dict.fromkeys(name for _, arrays in clips for name in arrays))
    stamps = {clip.file: Stamp(f"{source}{number:024x}", 0) for number, (clip, _) in enumerate(clips)}
    with StoreWriter(path, [Recipe(name, "imported") for name in streams], {}, overwrite=False) as writer:
        writer.add_fingerprints({stamp.token: stamp.token for stamp in stamps.values()})
        writer.add_listing(Listing(Source(path / source, path, [clip for clip, _ in clips]), stamps, streams))
        for clip, arrays in clips:
            values = {name: np.asarray(arrays.get(name, np.empty((0, 0))), np.float16) for name in streams}
            features = {name: Features(v, np.arange(len(v), dtype=float), len(v)) for name, v in values.items()}
            writer.add(stamps[clip.file].token + clip.segment.key, features)
    return path


def toy_clips(*, classes=("a", "b", "c"), groups=8, clips=3, signal=1.0, scene=0.0, dim=24, seed=0, named=True):
    """The class shows in both streams; `scene` is what the clips of one group share. Lengths vary."""
    random = np.random.default_rng(seed)
    for label in classes:
        centre = signal * random.standard_normal((2, dim))
        for group in range(groups[label] if isinstance(groups, dict) else groups):
            shared = scene * random.standard_normal((2, dim))
            for clip in range(clips):
                values = centre + shared + random.standard_normal((random.integers(3, 7), 2, dim))
                name = f"{label}-{group}"
                yield (
                    Clip(f"{label}/{group}-{clip}.mp4", labels=(label,), group=name if named else None),
                    {"rgb": values[:, 0], "motion": values[:, 1]},
                )
