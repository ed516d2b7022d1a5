"""The spectrogram's band and step, and sound with several channels."""

import numpy as np
import pytest
from helpers import features_of, ffmpeg, make_clip, msf_here
from scipy.io import wavfile

from msf.decoders import predict, train_decoder
from msf.pipeline import MsfError, Store, extract
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.recipes import Spectrogram
from msf.pipeline.streams.spectrogram import log_mel, mel_filters


def calls(path, hz, rate, *, seed=0, gains=(1,)):
    """A quarter of a second of noise and hum, with 10 ms of a tone at -12 dB in every 50."""
    times_s, random = np.arange(rate // 4) / rate, np.random.default_rng(seed)
    samples = 0.25 * np.sin(2 * np.pi * hz * times_s) * np.sin(np.pi * (times_s % 0.05 / 0.01).clip(max=1)) ** 0.5
    samples += 0.001 * random.standard_normal(len(times_s)) + 0.01 * np.sin(2 * np.pi * 200 * times_s)
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, rate, np.outer(samples, gains).astype(np.float32))
    return path


def loudest(store):
    """For each clip, its loudest band's frequency and level."""
    store = Store(store)
    centres_hz = store.recipes["spectrogram"].sound.edges_hz()[1:-1]
    peaks = [store.index("spectrogram").read(clip.key).values.max(0) for clip in store.clips]
    return [(centres_hz[peak.argmax()], peak.max()) for peak in peaks]


@pytest.mark.parametrize("gains", [(1, -1), (1, 1), (1, -1, 1, -1, 1, -1)])
def test_channels_in_any_phase_sound_like_one(tmp_path, gains):
    one, many = (features_of(calls(tmp_path / "a.wav", 2000, 44_100, gains=g), ["spectrogram"]) for g in ((1,), gains))
    assert many["spectrogram"].values == pytest.approx(one["spectrogram"].values, abs=0.1)


def test_the_number_of_channels_may_change():
    samples = np.random.default_rng(0).standard_normal(40_000).astype(np.float32)
    blocks = [samples[:9000], np.outer(samples[9000:30_000], np.float32([1, 1])), samples[30_000:, None]]
    ours, mono = (np.concatenate(list(log_mel(each, Spectrogram()))) for each in (blocks, [samples]))
    assert ours == pytest.approx(mono, abs=0.05)


@pytest.mark.parametrize(
    ("rate", "pitches_hz"),
    [(250_000, (22e3, 46e3)), (384_000, (3e3, 110e3)), (96_000, (5e3, 3e4)), (48_000, (18e3, 22e3))],
)
def test_ultrasonic_calls_show_by_default(tmp_path, rate, pitches_hz):
    for at, hz in enumerate(pitches_hz):
        calls(tmp_path / f"sounds/{at}/a.WAV", hz, rate)
    extract(tmp_path / "sounds", tmp_path / "store")
    found_hz, levels_db = zip(*loudest(tmp_path / "store"), strict=True)
    assert found_hz == pytest.approx(pitches_hz, rel=0.08) and min(levels_db) > -25


def test_ordinary_sound_keeps_the_usual_band_though_one_file_has_a_high_rate(tmp_path):
    for at, rate in enumerate((44_100, 48_000, 96_000)):
        calls(tmp_path / f"sounds/{at}.wav", 9000, rate)
    wavfile.write(tmp_path / "sounds/hiss.wav", 48_000, np.random.default_rng(0).normal(0, 0.2, 48_000).astype("f4"))
    extract(tmp_path / "sounds", tmp_path / "store")
    assert Store(tmp_path / "store").recipes["spectrogram"].sound == Spectrogram() == Spectrogram.of_band(50, 16_000)


def test_a_rerun_and_predict_keep_the_stored_band(tmp_path, no_reports):
    for label, hz in (("noctule", 22_000), ("pipistrelle", 46_000)):
        for at in range(6):
            calls(tmp_path / f"bats/{label}/{at}.wav", hz * (1 + at / 100), 250_000, seed=at)
    extract(tmp_path / "bats", store := tmp_path / "store")
    first = Store(store).recipes
    other = calls(tmp_path / "other.wav", 46_000, 384_000)
    run = train_decoder(store, tmp_path / "run", decoder="linear")
    assert [row["label"] for row in predict(run, other).rows] == ["pipistrelle"]
    assert extract(other, store).computed == 1 and Store(store).recipes == first


def test_ultrasound_added_to_a_store_of_ordinary_sound_is_reported(tmp_path):
    extract(calls(tmp_path / "bird.wav", 3000, 44_100), store := tmp_path / "store")
    assert (
        "--band 50,125000 --overwrite"
        in msf_here("extract", calls(tmp_path / "bat.wav", 46e3, 250_000), "-o", store).stderr
    )


def test_band_and_step_are_options_that_a_rerun_need_not_repeat(tmp_path):
    bat, store = calls(tmp_path / "bat.wav", 46_000, 250_000), tmp_path / "store"
    msf_here("extract", bat, "-o", store, "--band", "40k,60k", "--sound-step", 0.001)
    assert loudest(store)[0][0] == pytest.approx(46_000, rel=0.01)
    assert Store(store).index("spectrogram").steps(Store(store).clips[0].key) == 250
    assert extract(bat, store).computed == extract(bat, store, band=(40_000, 60_000)).computed == 0
    with pytest.raises(MsfError, match="another recipe"):
        extract(bat, store, sound_step=0.002)


@pytest.mark.parametrize("band", [(0, 100), (5, 250), (500, 8000), (50, 500_000), (450_000, 500_000)])
@pytest.mark.parametrize("step_s", [None, 0.0005, 1])
def test_every_band_holds_a_frequency_and_every_sample_is_in_a_window(band, step_s):
    sound = Spectrogram.of_band(*band, step_s)
    assert mel_filters(sound).max(0).min() > 0 and sound.window > sound.hop
    steps = np.concatenate(list(log_mel([np.ones(3 * sound.hop, np.float32)], sound)))
    assert len(steps) >= 3 and np.isfinite(steps).all()


@pytest.mark.parametrize("band", ["9000", "9000,100", "a,b", "0,900000", "-5,100"])
def test_what_is_no_band_is_refused(band):
    with pytest.raises(MsfError, match="must be LOW,HIGH in Hz"):
        RecipeOptions(band=band).recipes(["spectrogram"])


def test_a_band_without_a_spectrogram_is_refused(tmp_path):
    with pytest.raises(MsfError, match="add it to --streams"):
        extract(make_clip(tmp_path / "a.mp4"), tmp_path / "store", band="1k,8k")


@pytest.mark.parametrize("name", ["a.caf", "a.W64", "a.au", "a.mka", "a.wv", "a.ac3", "a.aifc"])
def test_further_sound_formats_are_listed_and_read(tmp_path, name):
    (tmp_path / "sounds").mkdir()
    ffmpeg("-i", calls(tmp_path / "in.wav", 2000, 48_000), tmp_path / "sounds" / name)
    extract(tmp_path / "sounds", tmp_path / "store")
    assert loudest(tmp_path / "store")[0][0] == pytest.approx(2000, rel=0.05)
