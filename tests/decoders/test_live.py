"""Frames and sound in memory, whole and live, against the files that they come from."""

import itertools
import json
import socket
import subprocess
import threading
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import MSF, SMALL, ffmpeg
from PIL import Image
from scipy.io import wavfile
from toy_recordings import QUICK

from msf.decoders import predict, predict_live, train_decoder
from msf.decoders.segmentation.excerpts import Excerpt
from msf.pipeline import MsfError, Store, extract
from msf.pipeline.live import feed, frames, pace
from msf.pipeline.live.capture import Clock
from msf.pipeline.live.sound import as_samples
from msf.pipeline.live.source import without_secrets
from msf.pipeline.media.writing import write_video
from msf.pipeline.recordings.stored import stored_recordings
from msf.pipeline.recordings.synthetic import FPS, render_recordings
from msf.pipeline.streams import motion

RATE = 16_000


def decoded(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def farthest(label, row):
    return max(abs(value - row[f"p_{name}"]) for name, value in label["probabilities"].items())


def pushed(live, pieces):
    """Each label once."""
    return list({label["time_s"]: label for label in map(live.push, pieces) if label}.values())


def train_quickly(store, folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("msf.decoders.commands.train.write_run_report", lambda *arguments: None)
        patch.setattr("msf.decoders.commands.recordings.train.write_recording_report", lambda *arguments: None)
        return train_decoder(store, folder, device="cpu", **options)


@pytest.fixture(scope="module")
def film(videos, run, tmp_path_factory):
    """Two clips of different classes, one after the other."""
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    write_video(path, np.concatenate([decoded(min((videos / name).iterdir())) for name in run.classes[:2]]))
    return path


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    """A causal run on 24 s of low and high notes, with its store and its samples."""
    folder, random = tmp_path_factory.mktemp("song"), np.random.default_rng(0)
    samples, rows = 0.01 * random.standard_normal(24 * RATE), ["path,label,start_s,end_s"]
    for start_s in np.arange(0.2, 23.5, 0.5):
        label, hz = [("low", 500), ("high", 3000)][random.integers(2)]
        samples[round(start_s * RATE) :][: RATE // 4] += 0.3 * np.sin(2 * np.pi * hz * np.arange(RATE // 4) / RATE)
        rows.append(f"song.wav,{label},{start_s},{start_s + 0.25}")
    wavfile.write(folder / "song.wav", RATE, samples.astype(np.float32))
    (folder / "manifest.csv").write_text("\n".join(rows))
    extract(folder, folder / ".store", recordings=True, rate=50)
    run = train_quickly(folder / ".store", folder / ".run", settings=QUICK | {"causal": True, "epochs": 10})
    return SimpleNamespace(run=run, samples=samples, path=folder / "song.wav", store=folder / ".store")


def test_frames_give_their_files_label_in_any_container(run, videos):
    path = min((videos / run.classes[0]).iterdir())
    (row,), pixels = predict(run, path, probabilities=True).rows, decoded(path)
    label = run.predict_frames(pixels, fps=25)
    assert (label["label"], list(label["probabilities"])) == (row["label"], run.classes) and farthest(label, row) < 1e-3

    def one_buffer(buffer):
        for frame in pixels:
            buffer[:] = frame
            yield buffer

    for same in (list(pixels), one_buffer(pixels[0].copy()), (Image.fromarray(x).convert("RGBA") for x in pixels)):
        assert run.predict_frames(same, fps=np.int64(25)) == label
    assert run.predict_frames(pd.Series(list(pixels)), fps=Fraction(25)) == label


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((48, 64, 3), np.uint8), r"\(frames, height, width, 3\).*not an array of shape \(48, 64, 3\)"),
        (np.zeros((5, 3, 48, 64), np.uint8), r"\(height, width, 3\), not an array of shape \(3, 48, 64\)"),
        (np.zeros((5, 48, 64, 3)), "uint8.*not float64"),
        ([np.zeros((48, 64, 3), np.uint8), np.zeros((40, 64, 3), np.uint8)], r"the first had \(48, 64, 3\)"),
        ([np.zeros((48, 64), np.uint8)], "For a grey one"),
        (torch.zeros(5, 48, 64, 3, requires_grad=True), "cannot be made an array"),
        ([None], "not None"),
        ([], "no frames"),
        ("clip.mp4", "not 'clip.mp4'"),
        (0, "frames must be an array, a list or an iterator, not 0"),
    ],
)
def test_wrong_frames_get_a_clear_line(run, given, message):
    with pytest.raises(MsfError, match=message):
        run.predict_frames(given)


def test_an_endless_iterator_is_refused(run, monkeypatch):
    monkeypatch.setattr(frames, "MAX_HELD_BYTES", 1e6)
    with pytest.raises(MsfError, match="past the limit"):
        run.predict_frames(itertools.repeat(np.zeros((48, 64, 3), np.uint8)))


def test_live_windows_are_the_files_segments_and_share_their_steps(run, film, monkeypatch):
    live, computed, encode = run.live(25, window=1.6, stride=0.4, drop=False), [], feed.encode_footage

    def counting(footage, clip, batchers):
        computed.append(sum(map(len, clip.steps.values())))
        return encode(footage, clip, batchers)

    monkeypatch.setattr(feed, "encode_footage", counting)
    labels = pushed(live, pixels := decoded(film))
    assert [label["time_s"] for label in labels] == pytest.approx(np.arange(1.6, len(pixels) / 25 + 0.01, 0.4))
    windows = [{"path": film, "start_s": round(x["time_s"] - 1.6, 3), "end_s": x["time_s"]} for x in labels]
    assert max(map(farthest, labels, predict(run, windows, probabilities=True).rows, strict=True)) < 1e-3
    steps_a_window = sum(recipe.sampling.steps for recipe in run.recipes)
    assert sum(computed) < len(labels) * steps_a_window and computed[-1] <= 2 and not live.dropped_s


def test_a_long_window_holds_few_frames_and_gives_the_same_label(run, film):
    pixels, live = (
        np.concatenate([decoded(film)[:, ::2, ::2]] * 20)[:1000],
        run.live(25, window=40, stride=40, drop=False),
    )
    assert not pushed(live, pixels[:-1]) and len(live._labeller.feed.frames.frames) < 200
    assert live.push(pixels[-1])["probabilities"] == pytest.approx(
        run.predict_frames(pixels)["probabilities"], abs=2e-3
    )


def test_a_long_window_keeps_the_frames_that_flow_reads_at_a_low_rate(run, film):
    pixels, live = np.concatenate([decoded(film)[:, ::2, ::2]] * 2)[:90], run.live(1, window=90, stride=90, drop=False)
    (label,) = pushed(live, pixels)
    assert label["probabilities"] == pytest.approx(run.predict_frames(pixels, 1)["probabilities"], abs=2e-3)


def test_slow_work_is_dropped_and_said(run, film, monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    live, encode = run.live(25, window=0.8, stride=0.2), feed.encode_footage

    def slowly(*arguments):
        clock.now += 0.7
        return encode(*arguments)

    monkeypatch.setattr(pace, "time", clock)
    monkeypatch.setattr(feed, "encode_footage", slowly)
    labels = pushed(live, pixels := decoded(film))
    assert clock.now < len(pixels) / 25 + 0.2 + 0.7 and labels[-1]["time_s"] > len(pixels) / 25 - 0.8
    assert live.dropped_s == pytest.approx(labels[-1]["time_s"] - 0.6 - 0.2 * len(labels))
    assert "cannot keep up, and dropped" in capsys.readouterr().err


def test_pushed_frames_may_bring_their_own_times(run, film):
    live = run.live(25, window=0.8, drop=False)
    labels = [live.push(frame, 1000 + number / 12.5) for number, frame in enumerate(decoded(film)[:22:2])]
    assert labels[-2] is None and labels[-1]["time_s"] == 1000.8
    with pytest.raises(MsfError, match="later than"):
        live.push(decoded(film)[0], 999)
    with pytest.raises(MsfError, match="no sound"):
        live.push_sound(np.zeros(10))


def test_samples_give_their_files_label(tmp_path):
    random = np.random.default_rng(0)
    for (label, hz), number in itertools.product({"low": 400, "high": 3000}.items(), range(5)):
        tone = np.sin(2 * np.pi * hz * (1 + number / 10) * np.arange(RATE) / RATE)[:, None] * [0.3, -0.3]
        samples = (32767 * (tone + 0.05 * random.standard_normal((RATE, 2)))).astype(np.int16)
        (tmp_path / label).mkdir(exist_ok=True)
        wavfile.write(path := tmp_path / label / f"{number}.wav", RATE, samples)
    extract(tmp_path, tmp_path / ".store")
    run = train_quickly(tmp_path / ".store", tmp_path / ".run", decoder="linear")
    (row,) = predict(run, path, probabilities=True).rows
    (live_label,) = pushed(run.live(rate=RATE), [*np.array_split(samples, 7), np.zeros((100, 2))])
    for label in (run.predict_sound(samples, RATE), run.predict_sound(samples.T / 32768, RATE), live_label):
        assert label["label"] == row["label"] and farthest(label, row) < 1e-3
    for wrong, message in (
        (np.zeros((20, 20)), "channels"),
        (np.zeros(9, np.int64), "int16"),
        ([], "no samples"),
        ([np.nan], "NaN"),
    ):
        with pytest.raises(MsfError, match=message):
            run.predict_sound(wrong, RATE)
    with pytest.raises(MsfError, match="predict_sound"):
        run.predict_frames([])


def test_a_recording_in_memory_gives_its_files_bouts(song):
    rows, bouts = predict(song.run, song.store).rows, song.run.predict_sound(song.samples, RATE)
    assert len(rows) > 30 and bouts == [pytest.approx({k: row[k] for k in bouts[0]}, abs=1e-3) for row in rows]


def test_a_causal_run_says_live_what_it_says_of_the_file(song):
    (recording,) = stored_recordings(Store(song.store))
    of_file = {round(t + 0.01, 3): p for t, p in song.run.segmenter.class_probabilities(Excerpt.whole(recording))}
    labels = list(predict_live(song.run, song.path, every_label=True, stride=0.3))
    assert [label["time_s"] for label in labels] == list(of_file)[: len(labels)] and len(labels) > len(of_file) - 3
    assert max(np.abs(of_file[x["time_s"]] - list(x["probabilities"].values())).max() for x in labels) < 0.02
    assert {label["label"] for label in labels} == {"", "low", "high"}


def test_long_blocks_of_sound_lose_no_step(song):
    live, (recording,) = song.run.live(rate=RATE, drop=False), stored_recordings(Store(song.store))
    assert live.push(song.samples[: 3 * RATE])["time_s"] > 2.8
    (heard,) = live._labeller.arriving.streams.values()
    np.testing.assert_allclose(heard.values, recording.read("spectrogram").values[: heard.steps], atol=0.1)


def test_live_bouts_are_those_of_the_file_and_strange_ones_are_marked(song):
    assert song.run.segmenter.evidence_weight
    labels = song.run.live(rate=RATE, drop=False).add_sound(as_samples(song.samples[: 8 * RATE]), RATE)
    ends = [list(bout)[-1] for name, bout in itertools.groupby(labels, lambda label: label["label"]) if name][:-1]
    rows = predict(song.run, song.store).rows[: len(ends)]
    assert len(ends) > 12 and [(x["label"], x["time_s"]) for x in ends] == [(x["label"], x["end_s"]) for x in rows]
    assert np.median([abs(x["confidence"] - row["confidence"]) for x, row in zip(ends, rows, strict=True)]) < 0.01
    assert np.mean([label["unfamiliar"] for label in labels]) < 0.2

    hum = 0.05 * np.sin(2 * np.pi * np.arange(3 * RATE)[:, None] * [120, 6000, 7000] / RATE).sum(1)
    strange = as_samples(song.samples[: 3 * RATE] + hum)
    *_, last = (x for x in song.run.live(rate=RATE, drop=False).add_sound(strange, RATE) if x["label"])
    assert last["unfamiliar"] and last["confidence"] < 0.5
    later = song.run.live(rate=RATE, min_confidence=0.5, drop=False).add_sound(strange, RATE)[75:]
    assert not any(label["label"] for label in later) and any(label["unfamiliar"] for label in later)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    render_recordings(folder := tmp_path_factory.mktemp("filmed"), 1)
    extract(folder, folder / ".store", recordings=True, rate=5, region="8,8,128,96", **SMALL)
    (recording,) = stored_recordings(Store(folder / ".store"))
    return recording


def test_a_run_on_filmed_recordings_reads_the_features_of_the_file(filmed, tmp_path):
    run = train_quickly(filmed.store.path, tmp_path, settings=QUICK | {"epochs": 1})
    live = run.live(FPS, stride=1, drop=False)
    assert pushed(live, pixels := decoded(filmed.path))[-1]["time_s"] > 10
    arriving = live._labeller.arriving
    for name, stream in arriving.streams.items():
        stored, complete = filmed.read(name).values, arriving.complete[name]
        assert (
            complete > 10 and np.abs(stream.values[:complete] - stored[:complete]).max() < 0.03 * np.abs(stored).max()
        )
    assert arriving.streams["flow_x"].steps > arriving.complete["flow_x"]  # the latest is a draft
    assert len(live._labeller.feed.frames.frames) < 5 * FPS
    rows = predict(run, filmed.store.path).rows
    assert [x["label"] for x in run.predict_frames(iter(pixels), FPS)] == [row["label"] for row in rows]


def test_a_causal_label_does_not_wait_for_the_context_of_its_flow(filmed, tmp_path, monkeypatch):
    run = train_quickly(filmed.store.path, tmp_path, settings=QUICK | {"epochs": 3, "causal": True})
    of_file = {round(t + 0.1, 3): p for t, p in run.segmenter.class_probabilities(Excerpt.whole(filmed))}
    live, waits_s, fields, estimate = run.live(FPS, drop=False), {}, [], motion.opencv_flow
    monkeypatch.setattr(motion, "opencv_flow", lambda *given: fields.append(1) or estimate(*given))
    for number, frame in enumerate(decoded(filmed.path)[: 3 * FPS]):
        if label := live.push(frame):
            waits_s.setdefault(label["time_s"], (number + 1) / FPS - label["time_s"])
            assert list(label["probabilities"].values()) == pytest.approx(of_file[label["time_s"]], abs=0.01)
    assert list(waits_s) == list(of_file)[:15] and max(waits_s.values()) == pytest.approx(0)
    assert len(fields) <= len(waits_s) + 1  # each is computed once


def test_a_pipe_gives_a_json_line_for_each_change(run, film, tmp_path):
    with ffmpeg("-i", film, "-c", "copy", tmp_path / "film.ts").open("rb") as pipe:
        done = subprocess.run([MSF, "predict", run.path, "--live", "-"], stdin=pipe, capture_output=True, check=True)
    labels = [json.loads(line)["label"] for line in done.stdout.splitlines()]
    assert (labels[0], labels[-1]) == tuple(run.classes[:2]) and all(a != b for a, b in itertools.pairwise(labels))


def test_a_stream_is_reconnected_and_its_password_kept(run, film, tmp_path, capsys):
    content = ffmpeg("-i", film, "-c", "copy", tmp_path / "film.ts").read_bytes()
    server = socket.create_server(("127.0.0.1", 0))

    def serve():
        """The film twice, and then a refusal. It keeps its port, so that nothing else is ever reached."""
        for reply in (*[b"HTTP/1.0 200 OK\r\n\r\n" + content] * 2, b"HTTP/1.0 404 Not Found\r\n\r\n"):
            with server.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(reply)

    threading.Thread(target=serve, daemon=True).start()
    url = f"http://me:secret@127.0.0.1:{server.getsockname()[1]}/cam?key=secret"
    with server:
        with closing(predict_live(run, url, every_label=True, give_up=5)) as labels:
            assert any(label["time_s"] > 3 * run.clip_s for label in labels)
        with pytest.raises(MsfError, match=r"cannot read http://127.0.0.1:\d+: .*404") as raised:
            next(predict_live(run, url))
    said = capsys.readouterr().err
    assert "lost http://127" in said and "Reconnected" in said
    assert "secret" not in said + str(raised.value)


def test_absent_sources_get_a_clear_line(run, song, tmp_path):
    for source, message in ((987, "no camera"), (tmp_path / "absent", "no file"), (song.path, "it has no video")):
        with pytest.raises(MsfError, match=message):
            next(predict_live(run, source))


@pytest.mark.parametrize("url", ["rtsp://a:pw@h/x", "rtsp://a:p@w/pw@h", "rtsp://h/user=a&password=pw", "a:pw@h/x"])
def test_no_spelling_of_a_password_is_shown(url):
    assert "pw" not in without_secrets(url)


def test_time_goes_on_where_stamps_fail():
    clock = Clock(100)
    placed = [clock.place(stamp_s, 1) for stamp_s in (100, 101, 103, None, 0, 1, 5000, 5002)]
    assert placed == [0, 1, 3, 4, 5, 6, 7, 9]
