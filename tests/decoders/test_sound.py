import shutil

import numpy as np
import pytest
from helpers import SMALL, features_of, ffmpeg, make_clip, msf_here, read_csv
from scipy.io import wavfile
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

from msf.decoders import ablate, predict, train_decoder
from msf.decoders.data.alignment import align
from msf.pipeline import MsfError, Store, extract, inspect
from msf.pipeline.features import Features
from msf.pipeline.recipes import Spectrogram
from msf.pipeline.streams.spectrogram import log_mel, mel_filters

RECIPE = Spectrogram()


def tone(path, hz, *, seconds=1.0, rate=16_000, seed=0):
    random, times_s = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = 0.3 * np.sin(2 * np.pi * hz * times_s) + 0.01 * random.standard_normal(len(times_s))
    wavfile.write(path, rate, samples.astype(np.float32))
    return path


def spectrogram_of(path):
    return features_of(path, ["spectrogram"])["spectrogram"]


def test_the_spectrogram_equals_a_reference_however_the_samples_arrive():
    samples = np.random.default_rng(0).standard_normal(400_000).astype(np.float32)
    ours = np.concatenate(list(log_mel(np.array_split(samples, 977), RECIPE)))
    window, filters = window_function(1024), mel_filter_bank(513, 64, 50, 16_000, 32_000)
    theirs = spectrogram(np.pad(samples, (192, 0)), window, 1024, 640, power=2, center=False, mel_filters=filters).T
    assert ours[: len(theirs)] == pytest.approx(10 * np.log10(theirs * (2 / window.sum()) ** 2), abs=0.05)


@pytest.mark.parametrize(
    "words",
    [
        "a.wav -ar 8000",
        "a.flac -ar 96000 -ac 2",
        "a.ogg -ar 44100 -ac 2",
        "a.mp3 -ar 22050",
        "a.m4a -ar 48000",
        "a.WAV -ac 6",
    ],
)
def test_any_format_rate_and_channel_count_gives_the_same_pitch_and_length(tmp_path, words):
    name, *options = words.split()
    found = spectrogram_of(ffmpeg("-i", tone(tmp_path / "in.wav", 1000), *options, tmp_path / name))
    assert np.median(found.values.argmax(1)) == mel_filters(RECIPE)[32].argmax()  # bin 32 is 1 kHz
    assert found.duration_s == pytest.approx(1, abs=0.06) and not found.damage


def test_odd_sounds_give_no_nan_and_files_without_sound_are_listed(tmp_path):
    for at, samples in enumerate([np.zeros(8000), np.full(8000, 0.5), np.ones(3), np.full(900, np.nan), np.zeros(0)]):
        wavfile.write(tmp_path / f"{at}.wav", 8000, samples.astype(np.float32))
    wavfile.write(tmp_path / "twelve.wav", 8000, np.full((800, 12), 0.1, np.float32))
    make_clip(tmp_path / "mute.mp4")
    result = msf_here("extract", tmp_path, "-o", tmp_path / ".store", status=3)
    assert "mute.mp4: it has no sound" in result.stderr
    assert {fault.path for fault in inspect(tmp_path / ".store").failed} == {"4.wav", "mute.mp4"}
    index = Store(tmp_path / ".store").index("spectrogram")
    assert len(index.places) == 5 and all(np.isfinite(index.read(key).values).all() for key in index.places)
    msf_here("shape-filters", tmp_path / ".store", "-o", tmp_path / ".shapes")
    assert "NaN" not in (tmp_path / ".shapes/shapes.json").read_text()


def test_a_late_soundtrack_keeps_its_time_and_a_segment_its_own_part(tmp_path):
    video, beep = make_clip(tmp_path / "v.mp4"), tone(tmp_path / "t.wav", 2000, seconds=0.4)
    found = spectrogram_of(
        ffmpeg("-i", video, "-itsoffset", 0.6, "-i", beep, "-c:v", "copy", "-c:a", "flac", tmp_path / "late.mkv")
    )
    assert found.times_s[found.values.max(1) > -20][[0, -1]] == pytest.approx([0.6, 1.0], abs=0.03)
    (tmp_path / "m.csv").write_text("path,start_s,end_s\nlate.mkv,0,0.5\nlate.mkv,0.7,0.9\nlate.mkv,5,6\n")
    assert len(extract(tmp_path / "m.csv", tmp_path / "store", streams="spectrogram").failed) == 1
    store = Store(tmp_path / "store")
    quiet, loud = (store.index("spectrogram").read(clip.key).values for clip in store.clips[:2])
    assert quiet.max() < -90 and loud.max(1).min() > -20 and len(loud) == 10


def test_sound_follows_the_frames_in_time():
    frames = Features(np.zeros((3, 1), np.float16), np.array([1.0, 2, 3]), 10)
    times_s = np.arange(0.05, 10, 0.1)
    sound = Features(times_s[:, None].astype(np.float16), times_s, 10)
    aligned = align([frames, sound], max_steps=256, is_audio=[False, True])
    assert aligned.values[1][:, 0].tolist() == pytest.approx([0.75, 2, 3.25], abs=0.01)


def test_a_folder_of_sounds_needs_no_option(tmp_path):
    for label, hz in (("low", 300), ("high", 3000)):
        for at in range(10):
            tone(tmp_path / f"sounds/{label}/{at}.wav", hz * (1 + at / 20), seconds=0.3 + at / 10, seed=at)
    extract(tmp_path / "sounds", tmp_path / "store")
    result = ablate(tmp_path / "store", tmp_path / "ablation", epochs=2, folds=2, workers=1)
    assert {row["decoder"] for row in result.results} == {"linear", "ridge", "square-cnn", "shaped-cnn"}
    run = train_decoder(tmp_path / "store", tmp_path / "run", epochs=15, settings={"batch_size": 4, "layers": 2})
    assert (run.config.decoder, run.metrics["accuracy"]) == ("shaped-cnn", 1)
    together = {row["path"].partition("sounds/")[2]: row for row in predict(run, tmp_path / "sounds").rows}
    for row in predict(run, tmp_path / "store").rows:  # there, clips of all lengths share a batch
        assert row["confidence"] == pytest.approx(together[row["path"]]["confidence"], abs=1e-4)
    low, high = (tone(tmp_path / f"{hz}.wav", hz, seconds=3) for hz in (350, 3500))
    both = ffmpeg("-i", low, "-i", high, "-filter_complex", "concat=v=0:a=1", tmp_path / "both.flac")
    assert [row["label"] for row in predict(run, both, timeline=True).rows] == ["low", "high"]


def test_fusion_uses_the_sound_where_pictures_are_alike(videos, tmp_path):
    for label, looks, hz in (("hum", "still_square", 300), ("whistle", "still_square", 3000), ("mute", "disc_up", 0)):
        (tmp_path / "clips" / label).mkdir(parents=True)
        for at in range(12):
            video, path = make_clip(tmp_path / "v.mp4", looks, seed=hz + at), tmp_path / f"clips/{label}/{at}.mp4"
            if hz:
                ffmpeg("-i", video, "-i", tone(tmp_path / "t.wav", hz * (1 + at / 50), seed=at), "-c:v", "copy", path)
            else:
                shutil.copy(video, path)
    extract(tmp_path / "clips", store := tmp_path / "store", streams="rgb", **SMALL)
    assert not extract(tmp_path / "clips", store, streams="spectrogram").failed
    assert inspect(store).streams["spectrogram"]["clips"] == 24
    result = ablate(
        store, tmp_path / "ablation", decoder="anchored", streams=["rgb", "rgb,spectrogram"], folds=3, workers=1
    )
    visual, both = (row.score.value for row in result.comparison.rows)
    assert both > 0.95 and visual < 0.85
    worth = (tmp_path / "ablation/tables/streams.md").read_text().splitlines()
    lost = {line.split("|")[1].strip(): float(line.split("|")[-2]) for line in worth[2:]}
    assert lost["spectrogram"] > 25
    assert len(read_csv(tmp_path / "ablation/predictions.csv")) == 72


def test_a_stream_that_no_clip_has_is_left_out(videos, store, tmp_path, no_reports):
    extract(videos, silent := shutil.copytree(store, tmp_path / "store"), streams="spectrogram")
    assert "spectrogram" not in train_decoder(silent, tmp_path / "run", epochs=1).config.streams
    with pytest.raises(MsfError, match=r"no clip in .* has spectrogram"):
        train_decoder(silent, tmp_path / "other", streams="rgb,spectrogram")
