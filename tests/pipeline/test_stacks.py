"""Stacks of pages are videos, and frames of more than 8 bits keep their contrast."""

import time

import av
import cv2
import numpy as np
import pytest
import tifffile
from helpers import SMALL, cosine, features_of, ffmpeg, real_data
from PIL import Image

from msf.pipeline import Store, extract
from msf.pipeline.media.probing import kind_of_file
from msf.pipeline.reader.decode import open_footage

FRAMES, HEIGHT, WIDTH = 12, 48, 64
DEPTHS = {
    "10 bit": lambda x: x.astype(np.uint16) * 4,
    "12 bit": lambda x: x.astype(np.uint16) * 16,
    "16 bit": lambda x: x.astype(np.uint16) * 257,
    "thermal": lambda x: 29_000 + x.astype(np.uint16) * 2,
    "signed": lambda x: x.astype(np.int16) * 8 - 1000,
    "32 bit": lambda x: x.astype(np.uint32) * 1000 + 10**6,
    "float": lambda x: x.astype(np.float32) / 255,
    "celsius": lambda x: 20 + x.astype(np.float64) / 50,
    "half": lambda x: x.astype(np.float16),
}


@pytest.fixture(scope="module")
def scene():
    """(frames, height, width): a ramp from black to white that moves, and dims to half by the end."""
    ramp = np.tile(np.linspace(-20, 275, WIDTH).clip(0, 255), (HEIGHT, 1))
    ramp[10:20, 20:30] = 255
    return np.array([np.roll(ramp, at, axis=0) * (1 - at / 2 / FRAMES) for at in range(FRAMES)]).astype(np.uint8)


def shown(path, indices=None):
    footage = open_footage(path)
    pictures = footage.pictures(indices or range(len(footage.times_s)))
    return np.array([picture.rgb(*picture.size) for picture in pictures], float)


def assert_shows(path, expected, within=2):
    pixels = shown(path)
    assert pixels.shape[:3] == expected.shape[:3]
    assert np.abs(pixels - expected.reshape(*expected.shape[:3], -1)).max() <= within


def write_video(path, frames, form, stored_as=None):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=WIDTH, height=HEIGHT, pix_fmt=stored_as or form)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=form)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_stacks_folders_and_photographs_keep_their_contrast_with_one_scale(scene, tmp_path, depth):
    values = DEPTHS[depth](scene)
    tifffile.imwrite(tmp_path / "stack.tif", values)
    assert_shows(tmp_path / "stack.tif", scene)
    assert np.array_equal(shown(tmp_path / "stack.tif", [11]), shown(tmp_path / "stack.tif")[11:])
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(values):
        tifffile.imwrite(tmp_path / f"frames/{number}.tif", frame, compression="lzw")
    assert_shows(tmp_path / "frames", scene)
    assert_shows(tmp_path / "frames/0.tif", scene[:1])


@pytest.mark.parametrize("name", ["a.png", "a.ppm", "a.tif", "a.pam", "a.pfm", "grey.png", "grey.pgm", "grey.jp2"])
def test_deep_photographs_in_other_formats(scene, tmp_path, name):
    picture = scene[0] if "grey" in name else np.dstack([scene[0], scene[0, ::-1], scene[0, :, ::-1]])
    values = DEPTHS["float" if name == "a.pfm" else "12 bit"](picture)
    if name == "a.pam":
        ffmpeg("-i", cv2.imwrite(tmp_path / "a.png", values[..., ::-1]) and tmp_path / "a.png", tmp_path / name)
    elif name == "grey.jp2":
        Image.fromarray(values).save(tmp_path / name)
    else:
        cv2.imwrite(tmp_path / name, values if "grey" in name else values[..., ::-1])
    assert_shows(tmp_path / name, picture[None])


@pytest.mark.parametrize("precision", ["half", "float"])
def test_openexr(scene, tmp_path, precision):
    Image.fromarray(picture := np.dstack([scene[0], scene[0, ::-1], scene[0, :, ::-1]])).save(tmp_path / "a.png")
    assert_shows(ffmpeg("-i", tmp_path / "a.png", "-format", precision, tmp_path / "a.exr"), picture[None], within=3)


@pytest.mark.parametrize(
    ("depth", "form", "stored_as"),
    [
        ("10 bit", "gray10le", None), ("10 bit", "gray12le", None), ("12 bit", "gray16le", None),
        ("16 bit", "gray16le", None), ("thermal", "gray16le", None), ("12 bit", "rgb48le", "gbrp16le"),
        ("12 bit", "gray16le", "yuv420p16le"), ("thermal", "gray16le", "yuv444p16le"),
    ],
)  # fmt: skip
def test_deep_videos_keep_their_contrast_with_one_scale(scene, tmp_path, depth, form, stored_as):
    values = DEPTHS[depth](scene)
    path = write_video(tmp_path / "a.mkv", np.stack([values] * 3, -1) if "rgb" in form else values, form, stored_as)
    assert_shows(path, scene, within=4)
    assert np.array_equal(shown(path, [11]), shown(path)[11:])


def test_a_dim_scene_from_a_ten_bit_camera_stays_dim(scene, tmp_path):
    assert_shows(write_video(tmp_path / "a.mkv", scene // 4, "gray", "yuv420p10le"), scene // 4, within=3)


def test_hot_pixels_and_what_is_no_number_do_not_set_the_scale(scene, tmp_path):
    for depth, odd in (("thermal", (65_535, 0)), ("celsius", (np.inf, np.nan))):
        values = DEPTHS[depth](scene)
        values[:, 30, 30], values[:, 40, 40] = odd
        tifffile.imwrite(tmp_path / "a.tif", values)
        assert np.abs(shown(tmp_path / "a.tif")[..., 0] - scene)[:, :, :30].max() <= 2


@pytest.mark.parametrize("value", [0, 700, np.nan])
def test_blank_frames(tmp_path, value):
    tifffile.imwrite(tmp_path / "a.tif", np.full((5, HEIGHT, WIDTH), value, np.float32))
    assert np.ptp(shown(tmp_path / "a.tif")) == 0


@pytest.mark.parametrize(
    "options",
    [
        {}, {"bigtiff": True}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16)}, {"metadata": None},
        {"imagej": True}, {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "TYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}}, {"ome": True, "metadata": {"axes": "TYX"}},
    ],
    ids=str,
)  # fmt: skip
def test_stacks_as_tools_write_them(scene, tmp_path, options):
    for values in (scene, DEPTHS["12 bit"](scene)):
        tifffile.imwrite(tmp_path / "a.TIFF", values, **options)
        assert_shows(tmp_path / "a.TIFF", scene)
        assert kind_of_file(tmp_path / "a.TIFF") == "video"


def test_appended_pages_palettes_inverted_greys_and_turned_stacks(scene, tmp_path):
    for frame in scene:
        tifffile.imwrite(tmp_path / "appended.tif", frame, append=True)
    tifffile.imwrite(tmp_path / "appended.tif", scene[0, ::4, ::4], append=True)  # a thumbnail
    tifffile.imwrite(tmp_path / "inverted.tif", ~scene, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "palette.tif", ~scene, colormap=np.tile(np.arange(255, -1, -1, "u2") * 257, (3, 1)))
    tifffile.imwrite(tmp_path / "turned.tif", np.rot90(scene, axes=(1, 2)), extratags=[(274, "H", 1, 6)])
    for path in tmp_path.iterdir():
        assert_shows(path, scene, within=0)


def test_channels_and_depth_are_not_time(scene, tmp_path):
    colours = np.stack([scene, scene[:, ::-1], np.zeros_like(scene)], axis=-1)
    channels = np.moveaxis(colours, -1, 1)
    tifffile.imwrite(tmp_path / "rgb.tif", colours)
    tifffile.imwrite(tmp_path / "planar.tif", channels, photometric="rgb", planarconfig="separate")
    tifffile.imwrite(tmp_path / "two.tif", channels[:, :2], imagej=True, metadata={"axes": "TCYX"})
    volumes = np.stack([channels // 2, channels], axis=1)
    tifffile.imwrite(tmp_path / "depth.tif", volumes, imagej=True, metadata={"axes": "TZCYX"})
    for path in tmp_path.iterdir():
        assert_shows(path, colours, within=0)
    tifffile.imwrite(tmp_path / "photo.tif", channels[0, :2], imagej=True, metadata={"axes": "CYX"})
    assert_shows(tmp_path / "photo.tif", colours[:1], within=0)
    assert kind_of_file(tmp_path / "photo.tif") == "image"


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp"])
def test_pillows_stacks_and_animations(scene, tmp_path, name):
    first, *others = map(Image.fromarray, scene)
    first.save(tmp_path / name, save_all=True, append_images=others, lossless=True)
    assert_shows(tmp_path / name, scene, within=0)


def test_a_folder_of_stacks_is_one_recording(scene, tmp_path):
    tifffile.imwrite(tmp_path / "part1.tif", scene[:7])
    tifffile.imwrite(tmp_path / "part2.tif", scene[7:])
    assert_shows(tmp_path, scene, within=0)


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True}, {"compression": "zlib"}], ids=str)
def test_a_truncated_stack_is_partial(scene, tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", scene, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert features_of(path)["rgb"].damage


def test_stacks_get_flow_by_default(scene, tmp_path):
    (tmp_path / "videos/swim").mkdir(parents=True)
    tifffile.imwrite(tmp_path / "videos/swim/larva.tif", scene)
    extract(tmp_path / "videos", tmp_path / "store", **SMALL)
    store = Store(tmp_path / "store")
    flow = store.index("flow_x").read(store.clips[0].key)
    assert (len(flow.values), flow.duration_s) == (4, FRAMES / 25)


def test_the_reported_deep_frames_give_the_features_of_their_8_bit_twin():
    folder = real_data("reported") / "deep-frames/videos/swim"
    expected = features_of(folder / "8bit", ["rgb"], precision="float32")["rgb"].values
    for name in ("10bit", "12bit", "float", "thermal"):
        assert cosine(features_of(folder / name, ["rgb"], precision="float32")["rgb"].values, expected) > 0.98


def test_many_appended_frames_are_listed_in_linear_time(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for _ in range(10_000):
            writer.write(np.zeros((8, 8), np.uint8))
    started = time.process_time()
    assert len(open_footage(tmp_path / "a.tif").times_s) == 10_000
    assert time.process_time() - started < 5
