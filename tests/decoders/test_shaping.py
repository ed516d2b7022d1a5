import json

import numpy as np
import pytest
import torch
from helpers import msf_here, real_data, write_store
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from torch.nn import functional as F

from msf.decoders import ShapedConv2d, learn_shapes, train_decoder
from msf.decoders.shaping.correlation import RADIUS, correlate
from msf.decoders.shaping.lasso import SQUARE, shape_layers
from msf.pipeline import extract
from msf.pipeline.datasets.clips import Clip


def as_set(taps):
    return set(map(tuple, np.asarray(taps).tolist()))


def streaks(step, count=6, seed=0, size=64):
    noise = np.random.default_rng(seed).standard_normal((count, size, size))
    return sum(np.roll(noise, np.multiply(step, at), (1, 2)) for at in range(12))


def test_the_correlation_image_equals_pearsons_r_over_images_of_any_size():
    random = np.random.default_rng(0)
    images = [ndimage.uniform_filter(random.random(shape), (3, 5)) + 7 for shape in ((30, 70), (55, 20), (1, 9))]
    found = correlate(images)
    for row, column in ((0, 1), (2, -3), (25, 4)):
        pairs = [
            (x[i, j], x[i + row, j + column])
            for x in (image - image.mean() for image in images)
            for i in range(len(x) - row)
            for j in range(max(0, -column), x.shape[1] - max(0, column))
        ]
        assert found.image[RADIUS + row, RADIUS + column] == pytest.approx(np.corrcoef(np.array(pairs).T)[0, 1])


@pytest.mark.parametrize("step", [(0, 1), (1, 0), (1, 1), (1, -1), (1, 2)])
def test_streaks_give_a_line_at_their_angle(step):
    correlation = correlate(streaks(step))
    (layer,) = shape_layers(correlation, layers=1, taps=9, pool=1)
    assert as_set(layer.taps) == as_set(np.outer(range(-4, 5), step))
    assert layer.bound(correlation) < layer.bound(correlation, SQUARE)


@pytest.mark.parametrize("spacing", [3, 5])
def test_harmonic_stacks_give_taps_at_their_spacing(spacing):
    notes = np.random.default_rng(0).random((8, 80, 96)) < 0.01
    stacks = sum(np.roll(notes, spacing * harmonic, 2) for harmonic in range(6))
    taps = as_set(learn_shapes(ndimage.uniform_filter1d(stacks.astype(float), 2, axis=1), layers=1)[0])
    assert {(0, spacing), (0, 2 * spacing), (0, -spacing)} <= taps
    assert all(band % spacing == 0 for _, band in taps)


@pytest.mark.parametrize("image", [np.zeros((40, 40)), np.full((40, 40), 0.1), np.ones((1, 64)), np.eye(2)])
def test_data_without_structure_gives_nine_taps_and_no_nan(image):
    correlation = correlate([image])
    layers = shape_layers(correlation, layers=5, taps=9, pool=2)
    assert all(len(as_set(layer.taps)) == 9 and np.isfinite(layer.bound(correlation)) for layer in layers)
    assert image.std() > 1e-9 or all(as_set(layer.taps) == as_set(SQUARE) for layer in layers)


def test_photographs_give_the_square(tmp_path):
    (tmp_path / "photos").mkdir()
    for file in sorted(real_data("cub10").glob("*/*.jpg"))[::20]:
        Image.open(file).save(tmp_path / "photos" / file.name)
    extract(tmp_path / "photos", tmp_path / "store", backbone="resnet18.a1_in1k", size=64)
    msf_here("shape-filters", tmp_path / "store", "-o", tmp_path / "out")
    assert as_set(json.loads((tmp_path / "out/shapes.json").read_text())["layers"][0]["taps"]) == as_set(SQUARE)
    assert "The receptive field" in (tmp_path / "out/report.html").read_text()
    assert (
        "--source"
        in msf_here("shape-filters", tmp_path / "store", "-o", tmp_path / "b", "--source", ".", status=1).stderr
    )


CROSS = [(-2, 0), (-1, 0), (0, -6), (0, -3), (0, 0), (0, 3), (0, 6), (1, 0), (2, 0)]
OFFSETS = st.tuples(st.integers(-14, 14), st.integers(-14, 14))


@given(
    st.one_of(
        st.sampled_from([SQUARE.tolist(), (3 * SQUARE).tolist(), CROSS]),
        st.lists(OFFSETS, min_size=1, max_size=9, unique=True),
    ),
    st.sampled_from([1, 3, 6]),
    st.booleans(),
    st.booleans(),
)
def test_a_shaped_layer_equals_a_masked_dense_one(taps, channels, bias, channels_last):
    torch.manual_seed(0)
    layer = ShapedConv2d(channels, 4, taps, bias=bias).double()
    x = torch.randn(3, channels, 9, 20, dtype=torch.float64)
    x = (x.to(memory_format=torch.channels_last) if channels_last else x).requires_grad_()
    dense = torch.zeros(4, channels, 29, 29, dtype=torch.float64)
    dense[:, :, layer.taps[:, 0] + 14, layer.taps[:, 1] + 14] = layer.weight
    ours, theirs = layer(x), F.conv2d(x, dense, layer.bias, padding=14)
    torch.testing.assert_close(ours, theirs)
    inputs, upstream = [x, *layer.parameters()], torch.randn_like(theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(theirs, inputs, upstream)
    )


@pytest.mark.parametrize("channels", [2, 8])
def test_a_shaped_layer_drops_into_a_model(channels, monkeypatch):
    monkeypatch.setattr("msf.decoders.shaping.convolution.CACHED_BYTES", 1)
    layer, other = (ShapedConv2d(channels, 5, [(0, 0), (0, far), (-far, 1)]) for far in (7, 4))
    other.load_state_dict(layer.state_dict())
    x = torch.randn(3, channels, 16, 16)
    torch.testing.assert_close(other(x[1]), layer(x)[1])
    with torch.autocast("cpu", torch.bfloat16):
        (y := layer(x)).sum().backward()
    torch.testing.assert_close(y.float(), other(x), atol=0.05, rtol=0.05)
    assert layer.weight.grad.dtype == torch.float32 and other(x).view(3, -1).shape == (3, 5 * 256)
    with pytest.raises(ValueError, match="distinct"):
        ShapedConv2d(1, 1, [(0, 0), (0, 0)])


def test_shapes_come_from_training_clips_only_and_cost_no_parameters(tmp_path, no_reports):
    clips = [
        (Clip(f"{split}{at}", labels=("ab"[at % 2],), group=f"{split}{at}", split=split), {"x": image})
        for split, step, count in (("train", (1, 1), 6), ("val", (1, -1), 12), ("test", (1, -1), 12))
        for at, image in enumerate(streaks(step, count))
    ]
    store, options = write_store(tmp_path / "store", clips), {"epochs": 1, "settings": {"retrain": False}}
    shaped, square = (
        train_decoder(store, tmp_path / name, decoder=f"{name}-cnn", **options) for name in ("shaped", "square")
    )
    assert as_set(shaped.classifier.decoder.blocks[0].taps[0]) == {(at, at) for at in range(-4, 5)}
    assert as_set(square.classifier.decoder.blocks[0].taps[0]) == as_set(SQUARE)
    assert shaped.metrics["parameters"] == square.metrics["parameters"]
