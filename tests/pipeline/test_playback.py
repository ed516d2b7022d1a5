"""Reels show what `extract` reads, and a quick seek finds the same frames as an index."""

import cv2
import numpy as np
import pytest
import tifffile
from helpers import ffmpeg, real_data
from individuals import COLOURS, write_scene

from msf.pipeline.datasets.boxes.tracks import read_tracks
from msf.pipeline.media.region import Region
from msf.pipeline.playback import seeking
from msf.pipeline.playback.projector import Projector, spectrogram_of
from msf.pipeline.playback.readers import ReelReaders
from msf.pipeline.playback.reel import ReelJob, SpectrogramJob
from msf.pipeline.recipes import Spectrogram
from msf.pipeline.system.errors import UnreadableError

LENGTH_S = 24
ENCODINGS = {
    "h264.mp4": "-preset veryfast -g 60",
    "b-frames.avi": "-c:v mpeg4 -bf 2",
    "broadcast.ts": "-c:v libx264 -preset veryfast -g 60",
}


def reel_of(path, start_s=0, end_s=0.5, step_s=0, **options):
    return Projector().reel(ReelJob(path, start_s, end_s, step_s, 64, **options))


def pixels(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB).astype(int)


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_quick_seek_finds_the_frames_of_the_index(name, tmp_path, monkeypatch):
    source = f"-f lavfi -i testsrc=s=64x48:r=25:d={LENGTH_S} -pix_fmt yuv420p"
    path = ffmpeg(*f"{source} {ENCODINGS[name]}".split(), tmp_path / name)
    spans_s = [(17.01, 17.5), (17.5, 18), (0, 0.5), (23.7, 24.2), (3.3, 3.3)]

    def reels():
        projector = Projector()
        return [projector.reel(ReelJob(path, *span_s, 0, 64, length_s=LENGTH_S)) for span_s in spans_s]

    indexed = reels()
    monkeypatch.setattr(seeking, "LONG_S", 10)
    monkeypatch.setattr("msf.pipeline.playback.projector.open_footage", None)
    assert [len(reel.frames) for reel in indexed] == [13, 13, 13, 8, 1]
    for quick, exact in zip(reels(), indexed, strict=True):
        assert quick.frames == exact.frames
        assert quick.times_s == pytest.approx(exact.times_s)
    assert reel_of(path, 0, 20, 10, length_s=LENGTH_S).times_s == pytest.approx([0, 10])


def test_a_rotated_video_is_upright():
    folder = real_data("odd-videos")
    plain, rotated = (
        pixels(reel_of(folder / f"input_3sec{end}.mp4", 0, 0).frames[0]) for end in ("", "_rotation_90deg")
    )
    assert min(np.abs(np.rot90(plain, turns) - rotated).mean() for turns in (1, 3)) < 5


def test_stacks_folders_and_photographs(tmp_path):
    frames = np.arange(0, 250, 50, dtype=np.uint8)[:, None, None] * np.ones((16, 24), np.uint8)
    tifffile.imwrite(tmp_path / "stack.tif", frames, photometric="minisblack")
    (tmp_path / "folder").mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(tmp_path / f"folder/{number}.png", frame)
    for name in ("stack.tif", "folder"):
        reel = reel_of(tmp_path / name, 0.05, 1, sound_hz=32000)
        assert [pixels(frame).mean() for frame in reel.frames] == pytest.approx([50, 100, 150, 200], abs=1)
    assert [pixels(frame).shape for frame in reel_of(tmp_path / "folder/2.png", 0, 0).frames] == [(16, 24, 3)]


def test_ultrasound_keeps_its_pitch_for_slow_playing(tmp_path):
    path = ffmpeg("-f", "lavfi", "-i", "sine=f=60000:r=250000:d=2", tmp_path / "bat.wav")
    reel = reel_of(path, 1.5, 1.625, sound_hz=256_000)
    samples = np.frombuffer(reel.samples, "<i2")
    assert (reel.frames, len(samples), np.abs(np.fft.rfft(samples)).argmax()) == ([], 32000, 60000 / 8)


def test_a_spectrogram_is_in_its_place(tmp_path):
    path = ffmpeg("-f", "lavfi", "-i", "aevalsrc='sin(6000*t)*between(t,3,3.5)':d=5", tmp_path / "tone.wav")
    features = spectrogram_of(SpectrogramJob(path, 2.5, 4, Spectrogram()))
    assert features.times_s[features.values.max(1) > -10][[0, -1]] == pytest.approx([3, 3.5], abs=0.02)


def test_an_individual_fills_the_picture(tmp_path):
    write_scene(tmp_path, seconds=2)
    video = tmp_path / "scene.mp4"
    for name, track in read_tracks(tmp_path / "scene.txt", str(video)).items():
        for frame in reel_of(video, 0, 2, 0.5, individual=track).frames:
            assert pixels(frame).mean((0, 1)).argmax() == np.argmax(COLOURS[int(name)])
            assert pixels(frame).mean((0, 1)).max() > 130
    assert pixels(reel_of(video, individual=Region(0, 0, 30, 20)).frames[0]).shape == (20, 30, 3)


def test_a_reader_outlasts_a_broken_file_and_a_crash(tmp_path):
    readers, good = ReelReaders(1), real_data("odd-videos") / "h265_10bits.mp4"
    with pytest.raises(UnreadableError, match="moov atom"):
        readers.read(ReelJob(good.with_name("broken.mp4"), 0, 0, 0, 64))
    readers._children[0].stop()
    assert len(readers.read(ReelJob(good, 0, 0, 0, 64)).frames) == 1
    readers.close()
