"""Networks of timm and transformers, of all three kinds, as named streams. They are tiny, with random weights."""

import json
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
import timm
import torch
import transformers as hf
from helpers import SMALL, cosine, features_of, ffmpeg, make_clip
from safetensors.torch import save_file

from msf.decoders import explain, train_decoder
from msf.decoders.xnn.heatmaps import heat
from msf.pipeline import MsfError, Store, extract
from msf.pipeline.backbones.configuration import own_encoding
from msf.pipeline.backbones.loading import load_network
from msf.pipeline.backbones.tracing import Tracer
from msf.pipeline.live.feed import Feed
from msf.pipeline.live.whole import add_whole_sound, adding_frames, whole_clip
from msf.pipeline.presets import PRESETS, RecipeOptions
from msf.pipeline.recipes import Recipe
from msf.pipeline.recordings.features import RecordingStream
from msf.pipeline.recordings.listed import listed_recordings
from msf.pipeline.streams import stream_of
from msf.pipeline.streams.exposure import exposed
from msf.pipeline.streams.subject import around_subject
from msf.pipeline.streams.video import evenly, stacks_of
from msf.pipeline.weights import Backbone

TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
PATCHES = TINY | {"image_size": 64, "patch_size": 16}
MIT = {f"mit_{name}": value for name, value in (TINY | {"hidden_size": 16}).items()}
WHISPER = {f"{part}_{name}": 2 for part in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")}
TEXT = TINY | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
MODELS = {
    "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(**PATCHES)),
    "dinov2": lambda: hf.Dinov2Model(hf.Dinov2Config(**PATCHES)),
    "clip": lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=PATCHES, text_config=TEXT, projection_dim=16)),
    "resnet": lambda: hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])),
    "xclip": lambda: hf.XCLIPModel(
        hf.XCLIPConfig(vision_config=PATCHES | MIT | {"num_frames": 4}, text_config=TEXT, projection_dim=16)
    ),
    "videomae": lambda: hf.VideoMAEForVideoClassification(hf.VideoMAEConfig(**PATCHES, num_frames=4)),
    "vjepa2": lambda: hf.VJEPA2Model(
        hf.VJEPA2Config(**TINY, crop_size=64, frames_per_clip=4, pred_hidden_size=24, pred_num_hidden_layers=1)
    ),
    "whisper": lambda: hf.WhisperModel(hf.WhisperConfig(d_model=16, **WHISPER)),
    "wav2vec2": lambda: hf.Wav2Vec2Model(hf.Wav2Vec2Config(**TINY, conv_dim=[4] * 7)),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("networks")
    torch.manual_seed(0)
    for name, build in MODELS.items():
        build().save_pretrained(root / name)
    return root


def network_in(folder):
    encoding = own_encoding(Backbone.named(folder))
    return encoding, load_network(encoding)


@torch.no_grad()
def test_features_are_the_librarys_own(folders):
    images, stacks = torch.randn(2, 3, 64, 64), torch.randn(2, 4, 3, 64, 64)
    vit, dino, clip, xclip = (hf.AutoModel.from_pretrained(folders / n) for n in ("vit", "dinov2", "clip", "xclip"))
    torch.testing.assert_close(network_in(folders / "dinov2")[1](images), dino(images).pooler_output)
    torch.testing.assert_close(network_in(folders / "vit")[1](images), vit(images).last_hidden_state[:, 0])
    torch.testing.assert_close(network_in(folders / "clip")[1](images), clip.get_image_features(images).pooler_output)
    embedding = network_in(folders / "xclip")[1](stacks)[..., :16].mean(1)
    torch.testing.assert_close(embedding, xclip.get_video_features(stacks).pooler_output)


def test_whisper_hears_the_librarys_spectrogram(folders):
    samples = np.random.default_rng(0).normal(0, 0.1, 80_000).astype(np.float32)
    theirs = hf.WhisperFeatureExtractor()(samples, sampling_rate=16_000, max_length=80_000).input_features
    ours = network_in(folders / "whisper")[1].log_mel(torch.from_numpy(samples)[None])
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_size_and_normalisation_are_the_preprocessors(folders, tmp_path):
    folder = shutil.copytree(folders / "dinov2", tmp_path / "dinov2")
    settings = {"size": {"shortest_edge": 56}, "crop_size": {"height": 48, "width": 32}, "image_mean": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    encoding, network = network_in(folder)
    assert (encoding.height_px, encoding.width_px, network.mean) == (48, 32, [0.5] * 3)
    assert encoding.backbone != Backbone.named(folders / "dinov2")


def test_timms_names_bring_their_size_projection_and_repository(monkeypatch):
    dino, clip = (
        own_encoding(Backbone.named(n)) for n in ("vit_small_patch14_dinov2", "timm/eva02_base_patch16_clip_224")
    )
    assert (dino.height_px, dino.projected, clip.height_px, clip.projected) == (518, False, 224, True)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, file: repository)
    assert str(Backbone.named("rdnet_small.nv_in1k").locate()) == "naver-ai/rdnet_small.nv_in1k"


def test_all_kinds_are_streams_of_one_file(folders, tmp_path):
    tone = ("-f", "lavfi", "-i", "sine=440:d=5.5")
    video = ffmpeg(
        "-i", make_clip(tmp_path / "mute.mp4"), *tone, "-c:v", "copy", "-c:a", "pcm_s16le", tmp_path / "a.mov"
    )
    streams = [f"{name}={folders / name}" for name in ("videomae", "vjepa2", "resnet", "whisper", "wav2vec2")]
    found = features_of(video, streams, steps=6)
    assert {name: features.values.shape for name, features in found.items()} == {
        "videomae": (6, 32),
        "vjepa2": (6, 32),
        "resnet": (6, 16),
        "whisper": (55, 16),
        "wav2vec2": (55, 32),
    }
    assert np.array_equal(found["videomae"].times_s, found["resnet"].times_s)
    feed = Feed(RecipeOptions(**SMALL, steps=6).recipes(streams), torch.device("cpu"))
    with av.open(str(video)) as container:
        add_whole_sound(feed, np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)]), 44_100)
    with av.open(str(video)) as container:
        frames = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
        in_memory = whole_clip(feed, adding_frames(feed, frames, 25))
    assert min(cosine(in_memory[name].values, features.values) for name, features in found.items()) > 0.999
    assert not len(features_of(tmp_path / "mute.mp4", streams[2:4])["whisper"].values)


@pytest.mark.parametrize("steps", range(1, 20))
def test_each_step_is_read_from_its_own_place_in_a_stack(steps):
    stacks = stacks_of(steps, 8)
    assert len(stacks) == -(-steps // 8) and {len(stack) for stack in stacks} == {8}
    assert [step for stack in stacks for step in stack[evenly(len(set(stack)), 8)]] == list(range(steps))


def test_only_dark_or_faint_stacks_are_exposed():
    stack = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    assert np.array_equal(exposed(stack), stack)
    for poor in (stack // 12, 200 + stack // 8):
        assert exposed(poor).std() > 35 and np.corrcoef(exposed(poor).ravel(), stack.ravel())[0, 1] > 0.95
    assert not exposed(0 * stack).any()


def test_a_stack_is_cropped_only_to_a_small_subject_in_a_still_frame():
    scene = np.random.default_rng(0).integers(0, 100, (720, 1280, 3), np.uint8)

    def moving(height, width, stride):
        stack = np.stack([scene] * 8)
        for time, frame in enumerate(stack):
            frame[500 : 500 + height, 100 + time * stride :][:, :width] = 255
        return stack

    small = moving(90, 40, 20)
    cropped = around_subject(small)
    assert cropped[0].size < scene.size / 8 and (cropped == 255).sum() == (small == 255).sum()
    for whole in (moving(90, 40, 0), moving(90, 40, 130), moving(16, 20, 20)):  # still, far-ranging, a clock
        assert around_subject(whole).shape == whole.shape
    video = PRESETS["accurate"]["video"]
    assert stream_of(video).picture(video, list(moving(90, 40, 130))).shape == (8, 224, 224, 3)


def timm_folder(name, folder, **arguments):
    folder.mkdir()
    save_file(timm.create_model(name, **arguments).state_dict(), folder / "model.safetensors")
    config = {"architecture": name, "model_args": arguments, "pretrained_cfg": {"input_size": [3, 64, 64]}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("name", ["vit", "clip", "resnet", "xclip", "videomae", "timm-vit", "timm-swin"])
def test_heat_lies_where_the_picture_differs(folders, tmp_path, name):
    torch.manual_seed(0)
    folder, small = folders / name, {"img_size": 64, "embed_dim": 24}
    if name == "timm-vit":
        folder = timm_folder("vit_tiny_patch16_224", tmp_path / name, **small, depth=2)
    elif name == "timm-swin":
        folder = timm_folder("swin_tiny_patch4_window7_224", tmp_path / name, **small, depths=[1, 1], num_heads=[1, 1])
    encoding, network = network_in(folder)
    pictures = np.full((3, 64, 64, 3), 128, np.uint8)
    pictures[:, :16, 48:] = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3))  # at the top right
    size = (3, encoding.height_px, encoding.width_px)
    dim = network(torch.zeros(1, *[encoding.frames] * bool(encoding.frames), *size)).shape[-1]
    heats = heat(encoding, pictures, torch.randn(3, 16, dim), [0, 2]).sum(1)
    for heatmap in heats:
        row, column = divmod(int(heatmap.argmax()), heatmap.shape[1])
        assert row < len(heatmap) / 3 and column >= 2 * len(heatmap) / 3


def test_one_pass_through_clips_pool_gives_every_targets_slopes():
    torch.manual_seed(0)
    tracer = Tracer(replace(PRESETS["default"]["rgb"].encoding, height_px=64, width_px=64))
    pictures, gradients = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8), torch.randn(2, 3, 1024)
    together = tracer.maps_and_slopes(pictures, gradients)[1]
    tracer.network.has_clip_pool = False  # timm's own pool, and a pass for each target
    in_turn = tracer.maps_and_slopes(pictures, gradients)[1]
    assert torch.cosine_similarity(together.flatten(2), in_turn.flatten(2), dim=2).min() > 0.99


def test_a_store_of_named_streams_reruns_trains_and_explains(folders, videos, tmp_path):
    source, store = shutil.copytree(videos, tmp_path / "k400"), tmp_path / "store"
    extract(source, store, streams=f"video={folders / 'xclip'}")
    extract(source, store, streams=f"dino={folders / 'dinov2'}", steps=2)
    make_clip(source / "disc_right" / "new.mp4", seed=99)
    assert extract(source, store).computed == 1
    opened = Store(store)
    assert opened.streams == ["dino", "video"]
    assert {(opened.index("dino").steps(c.key), opened.index("video").steps(c.key)) for c in opened.clips} == {(2, 4)}
    with pytest.raises(MsfError, match="holds dino with another recipe"):
        extract(source, store, streams=f"dino={folders / 'vit'}")

    run = train_decoder(store, tmp_path / "run", epochs=1)
    assert run.metrics["test_clips_from_pretraining"] == run.metrics["test_clips"]
    assert "local/xclip learned from Kinetics-400" in (run.path / "report.html").read_text()
    explained = explain(
        run, tmp_path / "why", settings={"epochs": 2, "measured": 1, "shown": 1, "examples": 1, "x_features": 2}
    )
    assert "data:image" in (explained.path / "report.html").read_text()


def test_accurate_is_the_default_and_one_stream_more():
    options = RecipeOptions(preset="accurate")
    *default, video = options.recipes(options.streams_for("video"))
    assert default == RecipeOptions().recipes(RecipeOptions().streams_for("video")) and video.kind == "stacks"
    for recipe in PRESETS["accurate"].values():
        assert Recipe.from_dict(json.loads(json.dumps(recipe.to_dict()))) == recipe
    assert not {"encoding frames", "encoding projected"} & set(default[0].identity())


def rewritten(folder, to, **changes):
    shutil.copytree(folder, to)
    (to / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    return to


def test_bad_networks_are_refused_before_any_work(folders, videos, tmp_path):
    pickled = rewritten(folders / "vit", tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    remote = {"model_type": "custom", "auto_map": {"AutoModel": "code.Model"}}
    for streams, reason in {
        f"a={rewritten(folders / 'vit', tmp_path / 'deeper', num_hidden_layers=3)}": "do not fit its config.json",
        f"a={rewritten(folders / 'vit', tmp_path / 'wider', hidden_size=64)}": "do not fit its config.json",
        f"a={rewritten(folders / 'vit', tmp_path / 'text', model_type='bert')}": 'of the type "bert"',
        f"a={rewritten(folders / 'vit', tmp_path / 'remote', **remote)}": 'of the type "custom"',
        f"a={pickled}": "pickles",
        f"a={tmp_path / 'absent'}": "is no folder with a config.json",
        "../a=resnet18": "needs NAME=NETWORK",
        "flow_x=resnet18": "built-in stream",
        "a=resnet18,a=resnet50": "names a twice",
        "facebook/dinov2-small": "needs a name of yours",
    }.items():
        with pytest.raises(MsfError, match=reason):
            extract(videos, tmp_path / "store", streams=streams)
    with pytest.raises(MsfError, match="is a network for pictures"):
        extract(videos, tmp_path / "store", backbone=str(folders / "xclip"))
    assert not (tmp_path / "store").exists()


def test_a_recording_has_a_step_of_each_network_at_every_moment(folders, tmp_path):
    (source := tmp_path / "source").mkdir()
    pictures, tone = "testsrc=s=64x48:r=5:d=22", "sine=440:d=22:r=16000,volume=0:enable='lt(t,21)'"
    ffmpeg("-f", "lavfi", "-i", pictures, "-f", "lavfi", "-i", tone, "-c:a", "pcm_s16le", source / "a.mov")
    streams = f"video={folders / 'xclip'},sound={folders / 'whisper'}"
    extract(source, tmp_path / "store", streams=streams, recordings=True, rate=2.5)
    (recording,) = listed_recordings(store := Store(tmp_path / "store"))
    video, sound = (RecordingStream(store.index(n), recording.clip.fingerprint, 22).read() for n in ("video", "sound"))
    assert (len(video.values), len(sound.values)) == (55, 1100)
    assert len(np.unique(video.values, axis=0)) == 55
    over_silence = sound.values[1000:].astype(np.float32) - sound.values[:100]  # at the same places in a window
    changes = np.abs(np.diff(over_silence[10:-10], axis=0)).sum(1)
    assert sound.times_s[1010 + changes.argmax()] == pytest.approx(21, abs=0.1)
