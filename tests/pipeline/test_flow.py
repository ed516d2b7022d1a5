from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from helpers import cosine, features_of, ffmpeg, make_clip

from msf.pipeline.datasets.synthetic import CLASSES, draw_clip
from msf.pipeline.encoder.pictures import pictures_of
from msf.pipeline.flow import OPENCV_METHODS
from msf.pipeline.flow.batched import torch_flow
from msf.pipeline.flow.opencv import opencv_flow
from msf.pipeline.media.sampling import FrameSpan
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.streams.motion import FlowAxis

CPU = torch.device("cpu")


def shifted_pair(dx, dy):
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((96, 128)), (0, 0), 2)
    before = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    return np.stack([before, np.roll(before, (dy, dx), (0, 1))])


def flow(method, pair):
    return opencv_flow(method, *pair) if method in OPENCV_METHODS else torch_flow(method, CPU, [pair])[0]


@pytest.mark.parametrize("method", [*OPENCV_METHODS, "tvl1-torch"])
@pytest.mark.parametrize("shift", [(3, 0), (0, -2), (-4, 3)])
def test_a_known_shift_is_recovered_with_its_signs(method, shift):
    assert flow(method, shifted_pair(*shift))[16:-16, 16:-16].mean((0, 1)) == pytest.approx(shift, abs=0.15)


def test_torch_tvl1_agrees_with_opencv_and_ignores_its_batch():
    frames, _ = draw_clip(CLASSES["disc_down"], np.random.default_rng(0))
    pair = np.stack([cv2.resize(cv2.cvtColor(frames[at], cv2.COLOR_RGB2GRAY), (128, 96)) for at in (10, 13)])
    ours, theirs = flow("tvl1-torch", pair), flow("tvl1", pair)
    assert np.linalg.norm(ours - theirs, axis=-1).mean() < 0.25 * np.linalg.norm(theirs, axis=-1).mean()
    assert np.allclose(torch_flow("tvl1-torch", CPU, [shifted_pair(3, 0), pair])[1], ours, atol=1e-3)


def test_raft_gets_frames_that_it_accepts(monkeypatch):
    """With random weights: this checks the padding and the layout, not the flow."""
    from torchvision.models.optical_flow import raft_large

    monkeypatch.setattr("msf.pipeline.flow.raft.load_raft", lambda device: raft_large().eval())
    field = flow("raft", shifted_pair(1, 0)[:, :90, :125])
    assert field.shape == (90, 125, 2)
    assert np.isfinite(field).all()


def test_two_threads_get_their_own_raft_flow(monkeypatch):
    from torchvision.models.optical_flow import raft_large

    model = raft_large().eval()
    monkeypatch.setattr("msf.pipeline.flow.raft.load_raft", lambda device: model)
    pairs = [shifted_pair(1, 0)[:, :90, :125], 255 - shifted_pair(0, 3)[:, :90, :125]]
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda pair: flow("raft", pair), pairs))
    assert np.allclose(together, [flow("raft", pair) for pair in pairs], atol=1e-3)


@pytest.mark.parametrize("method", ["dis", "dis-shared", "tvl1-torch"])
@pytest.mark.parametrize(
    ("label", "moving", "still", "sign"), [("disc_right", "flow_x", "flow_y", 1), ("disc_up", "flow_y", "flow_x", -1)]
)
def test_each_stream_draws_its_own_axis(tmp_path, method, label, moving, still, sign):
    recipes = RecipeOptions(preset="fast", flow=method, steps=1).recipes([moving, still])
    pictures = pictures_of(make_clip(tmp_path / "clip.mp4", label), Segment(), recipes)
    along, across = (pictures[name][1][0] - 128.0 for name in (moving, still))
    assert sign * along.mean() > 4 * abs(across.mean())


def test_a_mirrored_view_equals_a_mirrored_video(tmp_path):
    from msf.pipeline import Store, extract

    clip = make_clip(tmp_path / "data" / "clip.mp4")
    extract(clip, tmp_path / "store", preset="fast", backbone="resnet18.a1_in1k", size=112, views="mirror")
    store, mirrored = (
        Store(tmp_path / "store"),
        features_of(ffmpeg("-i", clip, "-vf", "hflip", "-crf", 0, tmp_path / "m.mp4")),
    )
    for name, features in mirrored.items():
        view, plain = (store.index(stream).read(store.clips[0].key).values for stream in (f"{name}.mirror", name))
        assert cosine(view, features.values) > 0.9
        assert name == "flow_y" or cosine(view, features.values) > cosine(plain, features.values)


@pytest.mark.parametrize(("length_s", "most_fields"), [(1, 25), (2, 23), (5, 17), (7, 31), (60, 45)])
def test_shared_fields_are_few_and_lie_near_the_context(length_s, most_fields):
    (recipe,) = RecipeOptions(flow="dis-shared").recipes(["flow_x"])
    span = FrameSpan.of(Segment(), np.arange(30 * length_s) / 30, length_s)
    steps = FlowAxis(0).parts(recipe, span, recipe.sampling.frames(span))
    assert len({field for step in steps for field in step}) <= most_fields
    starts_s = np.array(steps)[..., 0] / 30  # (steps, channels)
    inner = (starts_s[:, 1] > 0.36) & (starts_s[:, 1] < length_s - 0.44)
    assert np.abs(np.diff(starts_s[inner]) - recipe.flow.context_s).max() <= recipe.flow.context_s / 2
