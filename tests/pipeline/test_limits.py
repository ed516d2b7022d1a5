"""Input past a limit is refused quickly, and a file's stamps cannot make more work than its content."""

import resource
from fractions import Fraction

import av
import numpy as np
import pytest
import tifffile
from helpers import SMALL_ARGS, ffmpeg, msf, read_csv
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from msf.pipeline import Store
from msf.pipeline.datasets.synthetic import CLASSES, draw_clip
from msf.pipeline.media.sampling import FrameSpan, Sampling
from msf.pipeline.media.segment import Segment

MEMORY_BYTES, CPU_S, HOUR_S = 2 << 30, 40, 3600


def capped(*words, status):
    """Each process of the command has both caps. CPU time does not depend on what else the machine runs."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))

    return msf(*words, "--workers", 1, "--device", "cpu", status=status, preexec_fn=cap).stderr


def write_frames(path, frames, times_s):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=25, width=frames[0].shape[1], height=frames[0].shape[0])
        stream.codec_context.options = {"bf": "0", "crf": "10"}
        for pixels, time_s in zip(frames, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(time_s * 25), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def hundred_hours(tmp_path_factory):
    frames = [np.full((48, 64, 3), grey, np.uint8) for grey in (0, 100, 200)]
    return write_frames(tmp_path_factory.mktemp("sparse") / "a.mkv", frames, [0, 50 * HOUR_S, 100 * HOUR_S])


def test_too_many_pixels(tmp_path):
    (folder := tmp_path / "huge").mkdir()
    Image.new("1", (16_000, 12_000)).save(folder / "photo.png")
    tifffile.imwrite(folder / "stack.tif", shape=(2, 12_000, 12_000), dtype=np.uint8)  # a sparse file
    small = ffmpeg("-f", "lavfi", "-i", "color=size=64x48:duration=0.04", tmp_path / "small.y4m")
    (folder / "video.y4m").write_bytes(small.read_bytes().replace(b"W64 H48", b"W16000 H12000"))
    (tmp_path / "m.csv").write_text("path\n" + "".join(f"huge/{file.name}\n" for file in folder.iterdir()))
    errors = capped("extract", tmp_path / "m.csv", "-o", tmp_path / "store", *SMALL_ARGS, status=3)
    assert errors.count("past the limit of 128,000,000 pixels") == 3


def test_too_many_steps(tmp_path):
    long = ffmpeg("-f", "lavfi", "-i", "color=size=16x16:rate=1000:duration=101", tmp_path / "long.y4m")
    errors = capped("extract", long, "-o", tmp_path / "store", "--rate", 1000, *SMALL_ARGS, status=3)
    assert "steps are past the limit of 100,000" in errors


def test_too_many_windows(run, tmp_path):
    frames = [np.zeros((16, 16, 3), np.uint8)] * 20
    sparse = write_frames(tmp_path / "a.mkv", frames, np.arange(20) * 2 * HOUR_S)
    options = ("--timeline", "--window", HOUR_S, "--stride", 0.01, "-o", tmp_path / "out.csv")
    assert "past the limit of 5,000,000" in capped("predict", run.path, sparse, *options, status=3)


def test_a_rate_takes_each_of_a_few_frames_once(hundred_hours, tmp_path):
    capped("extract", hundred_hours, "-o", tmp_path / "store", "--rate", 1000, *SMALL_ARGS, status=0)
    store = Store(tmp_path / "store")
    assert store.index("rgb").read(store.clips[0].key).times_s.tolist() == [0, 50 * HOUR_S, 100 * HOUR_S]


def test_a_timeline_of_three_frames_in_a_hundred_hours(run, hundred_hours, tmp_path):
    capped("predict", run.path, hundred_hours, "--timeline", "-o", tmp_path / "out.csv", status=0)
    rows = read_csv(tmp_path / "out.csv")
    assert (float(rows[0]["start_s"]), float(rows[-1]["end_s"])) == pytest.approx((0, 100 * HOUR_S), abs=1)


def test_what_follows_a_long_pause_keeps_its_time(run, tmp_path):
    left, up = (draw_clip(CLASSES[label], np.random.default_rng(0))[0] for label in ("disc_left", "disc_up"))
    times_s = np.append(np.arange(len(left)) / 25, HOUR_S + np.arange(len(up)) / 25)
    path = write_frames(tmp_path / "a.mkv", [*left, *up], times_s)
    capped("predict", run.path, path, "--timeline", "-o", tmp_path / "out.csv", status=0)
    first, *_, last = read_csv(tmp_path / "out.csv")
    assert (first["label"], last["label"]) == ("disc_left", "disc_up")
    assert float(last["start_s"]) == pytest.approx(HOUR_S, abs=1) and float(last["end_s"]) > HOUR_S + 1


def test_a_few_packets_of_sound_do_not_become_days_of_silence(tmp_path):
    source = "sine=sample_rate=8000:samples_per_frame=80:duration=1,asetpts=N/80*3000/TB"
    sparse = ffmpeg("-f", "lavfi", "-i", source, "-c:a", "pcm_s16le", tmp_path / "a.mka")
    assert "over an hour of gaps" in capped("extract", sparse, "-o", tmp_path / "store", status=3)


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=30), st.floats(0.1, 200), st.floats(0, 0.9))
def test_sampling_by_frames_equals_sampling_by_steps(gaps_ms, rate_hz, start):
    *times_s, end_s = np.cumsum(gaps_ms) / 1000
    span = FrameSpan.of(Segment(start * end_s), np.array(times_s), end_s)
    length_s = span.end_s - span.start_s
    steps_s = (np.arange(max(1, round(length_s * rate_hz))) + 0.5) * min(length_s, 1 / rate_hz)
    expected = np.unique(span.shown_at(span.start_s + steps_s))
    assert Sampling("rate", rate_hz=rate_hz).frames(span).tolist() == expected.tolist()
