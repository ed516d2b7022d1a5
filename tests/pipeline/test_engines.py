"""Each engine gives the features of the plain float32 network."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import ROOT, cosine, make_clip, real_data
from stand_in import stand_in_gpu
from tiny_blueprints import SIDE, tiny_blueprint

from msf.pipeline.backbones.engines import compiled, preparation
from msf.pipeline.backbones.engines.choice import engine_for
from msf.pipeline.backbones.engines.integer_layers import Inputs, IntegerStem
from msf.pipeline.backbones.engines.quantisation import replaced
from msf.pipeline.backbones.engines.samples import sample_inputs
from msf.pipeline.backbones.runner import blueprint_of, resize, runner_of
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
FASTEST = "int8" if compiled.has_integers() else str(compiled.fastest_floats()).removeprefix("torch.")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(preparation, "LEAST_WORK", 0)
    return tmp_path


@pytest.mark.parametrize("kind", ["cnn", "transformer"])
def test_a_network_is_prepared_once_and_keeps_its_features_in_any_batch(kind, cache):
    blueprint = tiny_blueprint(kind)
    pictures = sample_inputs(blueprint, pictures=5, seed=9)
    engine, expected = engine_for(blueprint, CPU), blueprint.build()(pictures)
    features = engine(pictures)
    assert engine.precision == FASTEST and 0.995 < cosine(features, expected) < 1 - 1e-9
    later = engine_for(replace(blueprint, build=None), CPU)
    assert torch.equal(later(pictures[[3, 1]]), features[[3, 1]])


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(7, 2, 3), (3, 2, 1), (8, 8, 0), (7, 4, 2)])
def test_a_first_convolution_in_integers_fits_pictures_of_any_size(kernel, stride, padding):
    torch.manual_seed(0)
    stem = torch.nn.Sequential(torch.nn.Conv2d(3, 16, kernel, stride, padding)).requires_grad_(False)
    images = torch.randint(256, (1, 3, 35, 42)) / 127.5 - 1
    with replaced([IntegerStem(stem[0], Inputs(-torch.ones(3), torch.ones(3), torch.zeros(3)))]):
        graph = compiled.convert(stem, images)
    engine = compiled.CompiledEngine(compiled.compile_graph(graph, torch.float32), torch.float32, "int8")
    torch.testing.assert_close(engine(images), stem(images), atol=0.04, rtol=0)


def test_float32_can_be_asked_for_and_a_damaged_cache_is_made_anew(cache):
    blueprint = tiny_blueprint("cnn")
    pictures = sample_inputs(blueprint, pictures=2, seed=9)[..., :1]  # grey
    for _ in range(2):
        engine = engine_for(blueprint, CPU, "float32")
        assert engine.precision == "float32"
        torch.testing.assert_close(engine(pictures), blueprint.build()(pictures), atol=1e-4, rtol=1e-4)
        del engine
        (file,) = cache.iterdir()
        file.write_bytes(file.read_bytes()[:-99])
    assert sys.modules["openvino_telemetry"] is None and "openvino_telemetry.main" not in sys.modules


def test_a_network_that_openvino_cannot_convert_runs_in_torch(cache):
    class Odd(torch.nn.Module):
        def forward(self, pixels):
            return torch.special.zeta(pixels.float().mean((1, 2)) + 2, 1.0)

    blueprint = replace(tiny_blueprint("cnn"), build=Odd)
    pictures = torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8)
    torch.testing.assert_close(engine_for(blueprint, CPU)(pictures), Odd()(pictures))


def test_products_do_not_saturate_without_vnni(tmp_path):
    """The weights are all alike, so neighbouring products are as large as they can be."""
    script = "import tiny_blueprints; print(*tiny_blueprints.integers_against_floats())"
    held = {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join([str(ROOT / "tests/support"), *sys.path])}
    result = subprocess.run([sys.executable, "-c", script], env=os.environ | held, capture_output=True, text=True)
    ours, plain = map(float, result.stdout.split())
    assert ours == pytest.approx(plain, rel=0.01), result.stderr


def test_a_gpu_redoes_in_float32_what_overflows():
    blueprint = tiny_blueprint("cnn", gain=1e5)
    pictures = sample_inputs(blueprint, pictures=2, seed=9)
    with stand_in_gpu():
        engine = engine_for(blueprint, GPU)
        features = engine(pictures)
    assert engine.precision == "float16" and cosine(features, blueprint.build()(pictures)) > 0.99999


@pytest.mark.parametrize("stream", ["rgb", "flow_x"])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_presets_keep_their_features_on_all_kinds_of_picture(preset, stream, tmp_path):
    (recipe,) = RecipeOptions(preset=preset, sampling="spread", steps=1).recipes([stream])
    clips = [make_clip(tmp_path / "clip.mp4"), *sorted(real_data("ucf12").glob("*/*"))[::300]]
    clips += sorted(real_data("dark").rglob("*.mp4"))[::200]
    pictures = [pictures_of(clip, Segment(), [recipe])[stream][1][0] for clip in clips]
    if stream == "rgb":
        pictures += [cv2.imread(str(path)) for path in sorted(real_data("cub10").glob("*/*"))[::300]]
        pictures += [np.zeros((9, 9, 3), np.uint8), np.random.default_rng(0).integers(0, 2, (224, 224, 3), "u1") * 255]
        pictures.append(cv2.putText(np.full((224, 224, 3), 255, np.uint8), "Some text", (9, 99), 0, 1, (0, 0, 0), 2))
    expected = blueprint_of(recipe.encoding).build()(resize(pictures, recipe.encoding))
    runner = runner_of(recipe, CPU)
    assert runner.precision == FASTEST and cosine(runner(pictures), expected) > 0.995
    with stand_in_gpu():
        halves = engine_for(blueprint_of(recipe.encoding), GPU)(resize(pictures[1:2], recipe.encoding))
    assert cosine(halves, expected[1:2]) > 0.995
