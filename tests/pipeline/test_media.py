"""The network sees what a player shows."""

import os
import shutil

import av
import cv2
import numpy as np
import pytest
from helpers import STREAMS, cosine, features_of, ffmpeg, make_clip, real_data
from PIL import Image

from msf.pipeline.media.probing import kind_of_file
from msf.pipeline.media.sampling import FrameSpan, Sampling
from msf.pipeline.media.segment import Segment
from msf.pipeline.media.video import Video
from msf.pipeline.presets import PRESETS
from msf.pipeline.reader.decode import read_job
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.system.kinds import kind_of

TO_SDR = (
    "zscale=t=linear:npl=100,format=gbrpf32le,zscale=p=bt709,tonemap=hable:desat=0,"
    "zscale=t=bt709:m=bt709:r=tv,format=yuv420p"
)
PATTERN = ("-f", "lavfi", "-i", "testsrc2=size=320x240:rate=25:duration=2")
ODD = [
    "awesome_widescreen.mov", "bbb_176x144_128kbps_15fps_h263.3gp",
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4", "dolbyVision-hdr.MOV", "h265_10bits.mp4",
    "iibbibb_editlist_videoonly.mp4", "input_3sec.mp4", "input_3sec_rotation_90deg.mp4", "input_hdr.mov",
    "long_1080p_videoonly_lowbitrate.mp4", "sample.flv", "sampleMKV.mkv", "sample_android_slow_motion.mp4",
    "sample_av1.mp4", "sample_fragmented.mp4", "sample_rotate_and_reflect.mp4",
]  # fmt: skip


def open_video(path):
    return Video(path, pulse=lambda: None)


def frames(path, indices=(0,), size=(80, 60)):
    return np.array([picture.rgb(*size) for picture in open_video(path).pictures(indices)], float)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return ffmpeg(*PATTERN, "-crf", 10, "-pix_fmt", "yuv420p", tmp_path_factory.mktemp("media") / "plain.mp4")


@pytest.mark.parametrize("name", ODD)
def test_odd_videos_match_a_copy_that_ffmpeg_made_plain(name, tmp_path):
    path = real_data("odd-videos") / name
    filters = ([TO_SDR] if "hdr" in name else []) + ["scale=iw*sar:ih", "setsar=1"]
    options = ("-an", "-vf", ",".join(filters), "-fps_mode", "passthrough", "-frames:v", 4, "-pix_fmt", "yuv444p")
    copy = ffmpeg("-i", path, *options, "-c:v", "ffv1", tmp_path / "copy.mkv")
    recipe = {"preset": "paper", "backbone": None, "size": None, "steps": 4}
    ours, theirs = (features_of(file, ["rgb"], **recipe)["rgb"] for file in (path, copy))
    assert cosine(ours.values, theirs.values) > 0.97
    assert not ours.damage
    (shown,), (copied,) = (open_video(file).pictures([0]) for file in (path, copy))
    assert shown.size == pytest.approx(copied.size, abs=1)


@pytest.mark.parametrize("name", ["iibbibb_editlist_videoonly.mp4", "sample.flv", "sample_fragmented.mp4"])
def test_the_index_counts_the_frames_that_decode(name):
    path = real_data("odd-videos") / name
    with av.open(path) as container:
        times_s = [frame.time for frame in container.decode(video=0)]
    video = open_video(path)
    assert np.diff(video.times_s) == pytest.approx(np.diff(times_s))
    assert video.end_s < times_s[-1] + 2


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_orientation_tags(plain, tmp_path, degrees, mirrored):
    tagged = tmp_path / "tagged.mp4"
    with av.open(tagged, "w") as container:
        stream = container.add_stream("libx264", rate=25, width=320, height=240)
        stream.set_display_rotation(degrees, hflip=mirrored)
        picture = frames(plain, size=(320, 240))[0].astype(np.uint8)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)) + stream.encode())
    upright = np.rot90(frames(plain, size=(60, 60))[0], degrees // 90)
    assert np.abs(frames(tagged, size=(60, 60))[0] - (upright[:, ::-1] if mirrored else upright)).mean() < 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("full.mkv", "-vf scale=out_range=pc -color_range pc -c:v ffv1"),
        ("709.mp4", "-vf scale=out_color_matrix=bt709 -colorspace bt709"),
        ("untagged-hd.mp4", "-vf scale=1280:720:out_color_matrix=bt709"),
        ("601-hd.mp4", "-vf scale=1280:720 -colorspace smpte170m"),
        ("10bit.mp4", "-pix_fmt yuv420p10le"),
        ("8k.mp4", "-vf scale=7680:4320 -colorspace smpte170m -preset ultrafast"),
        ("a.MOV", ""), ("a.Avi", "-q:v 2"), ("a.mkv", ""), ("a.webm", "-b:v 2M -deadline realtime"),
        ("a.TS", "-c:v libx264"), ("a.flv", "-q:v 2"),
    ],
)  # fmt: skip
def test_colours_and_containers(plain, tmp_path, name, options):
    other = ffmpeg("-i", plain, "-frames:v", 1, *options.split(), tmp_path / name)
    assert np.abs(frames(other) - frames(plain)).mean() < 3.5  # the wrong matrix or range gives 7 or more


def test_gif(plain, tmp_path):
    gif = ffmpeg("-i", plain, "-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse", tmp_path / "a.GIF")
    assert np.abs(frames(gif, [0, 30], (320, 240)) - frames(plain, [0, 30], (320, 240))).mean() < 6


def test_pq_is_tone_mapped(plain, tmp_path):
    to_pq = "zscale=min=bt709:pin=bt709:tin=bt709:m=bt2020nc:p=bt2020:t=smpte2084:npl=400,format=yuv420p10le"
    tags = ("-color_trc", "smpte2084", "-color_primaries", "bt2020", "-colorspace", "bt2020nc")
    hdr = ffmpeg("-i", plain, "-frames:v", 1, "-vf", to_pq, *tags, "-crf", 5, tmp_path / "pq.mp4")
    sdr = ffmpeg("-i", hdr, "-vf", TO_SDR.replace("desat=0", "desat=0:peak=10"), "-crf", 5, tmp_path / "sdr.mp4")
    assert np.abs(frames(hdr) - frames(sdr)).mean() < 8


@pytest.mark.parametrize("tags", ["", "-color_trc arib-std-b67 -colorspace bt2020nc"], ids=["sdr", "hdr"])
@pytest.mark.parametrize("form", ["yuv420p", "yuv420p10le", "yuv422p10le"])
def test_colours_hold_whichever_side_is_scaled(plain, tmp_path, form, tags):
    path = ffmpeg("-i", plain, "-frames:v", 1, "-pix_fmt", form, *tags.split(), "-c:v", "ffv1", tmp_path / "a.mkv")
    (whole,) = frames(path, size=(320, 240))
    for size in ((160, 240), (224, 240), (320, 120), (224, 224), (160, 120)):
        assert np.abs(frames(path, size=size)[0] - cv2.resize(whole, size, interpolation=cv2.INTER_AREA)).mean() < 5


def test_interlaced_frames_show_one_moment(tmp_path):
    flashing = "color=size=320x240:rate=50:duration=0.4,geq=lum='if(mod(N,2),235,16)':cb=128:cr=128,interlace=lowpass=0"
    path = ffmpeg("-f", "lavfi", "-i", flashing, "-flags", "+ildct+ilme", "-c:v", "libx264", tmp_path / "i.ts")
    assert frames(path).max() < 10


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.mp4", "-g 30 -bf 3"), ("open.mkv", "-x264-params open-gop=1:keyint=30"), ("b.ts", "-c:v libx264 -g 30"),
        ("b.flv", "-c:v libx264 -g 30"), ("b.avi", "-c:v libx264 -g 30"), ("p.avi", "-g 30"), ("x.avi", "-bf 2"),
        ("b.mpg", "-c:v mpeg2video -bf 2"), ("b.webm", "-g 30 -deadline realtime"),
        ("h.mp4", "-c:v libx265 -preset ultrafast -x265-params keyint=30:log-level=none"),
    ],
)  # fmt: skip
def test_seeking_and_skipping_give_the_frames_of_a_full_decode(tmp_path, name, options):
    path = ffmpeg("-f", "lavfi", "-i", "testsrc2=size=128x96:rate=25:duration=8", *options.split(), tmp_path / name)
    with av.open(path) as container:
        full = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)], float)
    wanted, video = [3, 59, 60, 61, 118, 150, 199], open_video(path)
    assert len(video.times_s) == 200
    assert np.abs([picture.rgb(128, 96) for picture in video.pictures(wanted)] - full[wanted]).max() <= 1
    assert video.damage is None


def test_a_long_video_is_mostly_skipped():
    path = real_data("odd-videos") / "long_1080p_videoonly_lowbitrate.mp4"
    *_, ended = read_job(FileJob(path, (Segment(),), tuple(PRESETS["default"][name] for name in STREAMS)))
    assert 0 < ended.frames_decoded < len(open_video(path).times_s) / 5


def test_size_changes_midstream(plain, tmp_path):
    parts = [
        ffmpeg("-i", plain, "-s", size, "-c:v", "libx264", tmp_path / f"{size}.ts") for size in ("320x240", "160x120")
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert open_video(tmp_path / "joined.ts").end_s == pytest.approx(4)
    assert np.abs(frames(tmp_path / "joined.ts", [10, 60]) - frames(plain, [10])).mean() < 6
    assert not features_of(tmp_path / "joined.ts")["flow_x"].damage


def test_cover_art_second_streams_and_bad_tags(plain, tmp_path):
    cover = ffmpeg("-f", "lavfi", "-i", "color=red:size=640x480", "-frames:v", 1, tmp_path / "cover.png")
    inputs = ("-i", cover, "-f", "lavfi", "-i", "color=blue:size=64x48:duration=2", "-i", plain)
    maps = "-map 0 -map 1 -map 2 -c:v:0 png -disposition:v:0 attached_pic -disposition:v:1 0 -disposition:v:2 default"
    path = ffmpeg(*inputs, *maps.split(), "-metadata", "title=caf\udce9", tmp_path / "many.mp4")
    assert np.abs(frames(path) - frames(plain)).mean() < 3


def test_a_variable_frame_rate_is_sampled_by_time(plain, tmp_path):
    path = ffmpeg("-i", plain, "-vf", r"select='lt(n\,25)+not(mod(n\,5))'", "-fps_mode", "vfr", tmp_path / "vfr.mkv")
    times_s = features_of(path, ["rgb"], steps=4)["rgb"].times_s
    assert times_s == pytest.approx([0.2, 0.68, 1.0, 1.6], abs=0.05)  # the frames on screen at even times


def test_the_same_motion_gives_the_same_features_at_any_rate_and_size(tmp_path):
    photo = next(real_data("cub10").glob("Cardinal/*.jpg"))

    def pan(fps, width, speed=75):
        crop = f"scale=2400:1200,format=rgb24,crop=1280:960:x='round(t*{4 * speed})':y=0,scale={width}:-2"
        options = ("-t", 1.6, "-vf", crop, "-crf", 12, "-preset", "ultrafast", "-pix_fmt", "yuv420p")
        path = ffmpeg("-loop", 1, "-framerate", fps, "-i", photo, *options, tmp_path / f"{fps}-{speed}.mp4")
        return features_of(path, ["flow_x"])["flow_x"].values.astype(float)

    reference, same, slower = pan(25, 320), pan(60, 640), pan(25, 320, speed=25)
    assert cosine(reference, same) > 0.96
    assert np.linalg.norm(reference.mean(0) - same.mean(0)) < 0.5 * np.linalg.norm(reference.mean(0) - slower.mean(0))


@pytest.mark.parametrize(("count", "flow_steps"), [(1, 0), (2, 2)])
def test_clips_of_one_or_two_frames(plain, tmp_path, count, flow_steps):
    features = features_of(ffmpeg("-i", plain, "-frames:v", count, tmp_path / "short.mp4"), steps=8)
    assert [len(stream.values) for stream in features.values()] == [count, flow_steps, flow_steps]


def test_a_folder_of_frames_is_read_in_natural_order(tmp_path):
    video = make_clip(tmp_path / "clip.mp4")
    (tmp_path / "frames").mkdir()
    ffmpeg("-i", video, tmp_path / "frames" / "frame%d.PNG")
    shutil.copy(tmp_path / "frames" / "frame9.PNG", tmp_path / "frames" / "._frame1.PNG")
    folder, film = features_of(tmp_path / "frames"), features_of(video)
    assert min(cosine(folder[name].values, film[name].values) for name in film) > 0.99


def test_frames_of_different_sizes(tmp_path):
    for number in range(12):
        Image.new("RGB", (60 + 9 * number, 50), (20 * number, 0, 0)).save(tmp_path / f"{number}.png")
    assert len(features_of(tmp_path)["flow_x"].values) == 4


def test_exif_orientation(plain, tmp_path):
    image = Image.fromarray(frames(plain, size=(200, 150))[0].astype(np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    image.save(tmp_path / "upright.png")
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    upright, turned = (features_of(tmp_path / name) for name in ("upright.png", "turned.png"))
    assert np.array_equal(upright["rgb"].values, turned["rgb"].values)
    assert not len(upright["flow_x"].values)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", "-movflags +faststart"), ("a.mkv", ""), ("a.avi", "")])
def test_a_truncated_file_is_partial(plain, tmp_path, name, options):
    path = ffmpeg("-i", plain, *options.split(), tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    features = features_of(path)["flow_x"]
    assert features.damage
    assert len(features.values) == 4
    assert features.duration_s < 1.6


def test_a_corrupt_file_is_partial(plain, tmp_path):
    content = bytearray(plain.read_bytes())
    middle = len(content) // 3
    content[middle : middle + 9000] = np.random.default_rng(0).bytes(9000)
    (tmp_path / "corrupt.mp4").write_bytes(content)
    assert features_of(tmp_path / "corrupt.mp4")["rgb"].damage


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling("spread", 2), [37, 62]),
        (Sampling("first", 3), [25, 26, 27]),
        (Sampling("rate", rate_hz=2), [31, 43, 56, 68]),
        (Sampling("spread", 500), list(range(25, 75))),
    ],
)
def test_sampling_stays_within_the_segment(sampling, expected):
    assert sampling.frames(FrameSpan.of(Segment(1, 3), np.arange(100) / 25, 4)).tolist() == expected


def test_hevc_pictures_that_only_a_higher_layer_refers_to_are_decoded(plain, tmp_path):
    layered, marked = tmp_path / "layered.mp4", tmp_path / "marked.mp4"
    with av.open(plain) as source, av.open(layered, "w") as target:
        options = {"x265-params": "temporal-layers=3:log-level=none"}
        stream = target.add_stream("libx265", rate=25, width=320, height=240, options=options)
        for frame in source.decode(video=0):
            target.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), format="rgb24")))
        target.mux(stream.encode())
    with av.open(layered) as source, av.open(marked, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            content = bytearray(bytes(packet))
            content[4] = 2 << 1 if content[4] >> 1 == 3 else content[4]  # TSA_R to TSA_N, as the standard allows
            packet.update(bytes(content))
            packet.stream = stream
            target.mux(packet)
    assert marked.read_bytes() != layered.read_bytes()
    assert np.array_equal(frames(marked, range(1, 50, 7)), frames(layered, range(50))[1::7])


def test_colours_that_ffmpeg_cannot_convert_are_named(plain, tmp_path):
    tagged = ffmpeg("-i", plain, "-c", "copy", "-bsf:v", "h264_metadata=matrix_coefficients=8", tmp_path / "a.ts")
    assert "YCgCo" in features_of(tagged)


@pytest.mark.parametrize(
    "words",
    ["a.h264", "a.264 -f h264", "a.HEVC -x265-params log-level=none", "a.mjpeg -q:v 2", "a.m2v -q:v 2", "a.nut -q:v 2"],
)
def test_raw_streams_are_videos(plain, tmp_path, words):
    name, *options = words.split()
    path = ffmpeg("-i", plain, *options, tmp_path / name)
    assert kind_of(name) == "video" and open_video(path).end_s == pytest.approx(2, abs=0.05)
    assert np.abs(frames(path, [0, 20, 49]) - frames(plain, [0, 20, 49])).mean() < 3.5


def test_ffmpeg_decides_about_unknown_suffixes(plain, tmp_path):
    for name in ("camera.insv", "no_suffix", "proxy.LRV"):
        shutil.copy(plain, tmp_path / name)
    ffmpeg("-f", "lavfi", "-i", "sine=duration=1", "-f", "wav", tmp_path / "tone.rec")
    (tmp_path / "notes.nfo").write_text("FFmpeg would play this as a video of text.\n" * 50)
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile camera.insv\n")
    (tmp_path / "noise.bin").write_bytes(np.random.default_rng(0).bytes(100_000))
    os.mkfifo(tmp_path / "pipe")
    kinds = {file.name: kind for file in tmp_path.iterdir() if (kind := kind_of_file(file))}
    assert kinds == {"camera.insv": "video", "no_suffix": "video", "tone.rec": "sound"}
