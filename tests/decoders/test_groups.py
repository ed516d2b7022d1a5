"""Finding which clips come from one recording."""

import shutil
from dataclasses import replace
from itertools import groupby

import av
import numpy as np
import pytest
from helpers import SMALL, ffmpeg, real_data, toy_clips, write_store
from PIL import Image

from msf.decoders.data.examples import Examples, labelled_clips
from msf.decoders.splits.groups import find_groups
from msf.decoders.splits.similarity import numbered
from msf.pipeline import Store, extract
from msf.pipeline.media.signature import Signature, read_signature
from msf.pipeline.media.writing import write_video
from msf.pipeline.store.signatures import read_signatures, write_signatures


def examples_in(path):
    store = Store(path)
    return Examples.of(store, labelled_clips(store, store.streams))


def anonymous(examples):
    """With file names that say nothing."""
    order = np.random.default_rng(0).permutation(len(examples.clips))
    clips = [replace(c, clip=replace(c.clip, file=f"{at}.mp4")) for c, at in zip(examples.clips, order, strict=True)]
    return replace(examples, clips=clips)


def recording_of(clip):
    """Files here are named `class/recording-take`."""
    return clip.id.rpartition("-")[0]


def assert_same_groups(found, true):
    assert numbered(found.tolist()).tolist() == numbered(true).tolist()


def scenes_of_all_classes(*, scenes=6, takes=1, scene=1.5):
    random = np.random.default_rng(0)
    classes = random.standard_normal((3, 256))
    for number, shared in enumerate(scene * random.standard_normal((scenes, 256))):
        for (clip, _), centre in zip(toy_clips(groups=1, clips=1, named=False), classes, strict=True):
            for take in range(takes):
                file = f"{clip.labels[0]}/s{number}-{take}.mp4"
                yield replace(clip, file=file), {"rgb": centre + shared + random.standard_normal((4, 256))}


def ucf_videos(recordings):
    """Of four classes, the first clip of some recordings."""
    for label in ("Biking", "JumpRope", "PullUps", "WallPushups"):
        yield from ((label, path) for path in sorted(real_data("ucf12").glob(f"{label}/*_c01.mp4"))[:recordings])


def frames_of(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture(scope="module")
def cut_videos(tmp_path_factory):
    """Two real recordings a class, each cut into three files."""
    folder = tmp_path_factory.mktemp("cut")
    for label, path in ucf_videos(2):
        for take, frames in enumerate(np.array_split(np.array(frames_of(path)), 3)):
            write_video(folder / "videos" / label / f"{path.stem}-{take}.mp4", frames)
    extract(folder / "videos", folder / "store", streams="rgb", **SMALL)
    return examples_in(folder / "store")


@pytest.mark.parametrize(("signal", "block"), [(0.3, 1000), (3, 1000), (1, 32)])
def test_recordings_are_found_without_chaining_classes(tmp_path, monkeypatch, signal, block):
    monkeypatch.setattr("msf.decoders.splits.clustering.BLOCK", block)
    clips = toy_clips(signal=signal, scene=1.5, dim=256, groups=12, clips=4, named=False)
    examples = examples_in(write_store(tmp_path, clips))
    found, true = find_groups(anonymous(examples)).groups, numbered(map(recording_of, examples.clips))
    together, truly = found[:, None] == found, true[:, None] == true
    assert together[truly].mean() > 0.95
    assert together[~truly].mean() < 0.01


@pytest.mark.parametrize(("scenes", "takes"), [(6, 1), (2, 1), (3, 8)])
def test_a_scene_that_feeds_several_classes_is_one_group(tmp_path, scenes, takes):
    examples = examples_in(write_store(tmp_path, scenes_of_all_classes(scenes=scenes, takes=takes)))
    grouping = find_groups(anonymous(examples))
    assert_same_groups(grouping.groups, [recording_of(clip)[2:] for clip in examples.clips])
    assert not grouping.no_score_reason


def test_two_recordings_a_class_stay_whole(cut_videos):
    grouping = find_groups(anonymous(cut_videos))
    assert_same_groups(grouping.groups, map(recording_of, cut_videos.clips))
    assert not grouping.no_score_reason


def test_one_recording_a_class_gets_no_score(cut_videos):
    store = cut_videos.store
    firsts = [clip for _, clips in groupby(store.clips, lambda clip: clip.clip.labels) for clip in list(clips)[:3]]
    assert "look like one recording each" in find_groups(anonymous(Examples.of(store, firsts))).no_score_reason


def test_a_store_without_signatures_is_grouped_by_its_features(tmp_path):
    for label, path in ucf_videos(1):
        for take, file in enumerate(sorted(path.parent.glob(path.name.replace("c01", "*")))):
            (folder := tmp_path / "videos" / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / f"{take}.mp4")
    extract(tmp_path / "videos", tmp_path / "store", streams="rgb", **SMALL)
    shutil.rmtree(tmp_path / "store" / "signatures")
    assert find_groups(anonymous(examples_in(tmp_path / "store"))).no_score_reason


def test_frames_saved_as_photographs_are_grouped_by_video(tmp_path):
    for label, path in ucf_videos(3):
        (folder := tmp_path / "photographs" / label).mkdir(parents=True, exist_ok=True)
        for take, frame in enumerate(frames_of(path)[:100:20]):
            Image.fromarray(frame).save(folder / f"{path.stem}-{take}.jpg")
    extract(tmp_path / "photographs", tmp_path / "store", **SMALL)
    examples = examples_in(tmp_path / "store")
    assert_same_groups(find_groups(anonymous(examples)).groups, map(recording_of, examples.clips))


def test_independent_clips_keep_their_score(store):
    grouping = find_groups(examples_in(store))
    assert grouping.groups.max() + 1 > 0.8 * len(grouping.groups)
    assert (grouping.no_score_reason, grouping.hint) == ("", "")


def test_a_fixed_camera_is_not_one_recording(tmp_path):
    cameras = 5 * np.random.default_rng(1).standard_normal((2, 256))
    clips = toy_clips(signal=0.3, dim=256, groups=20, clips=1, named=False)
    clips = [(clip, {"rgb": arrays["rgb"] + cameras[at % 2]}) for at, (clip, arrays) in enumerate(clips)]
    grouping = find_groups(examples_in(write_store(tmp_path, clips)))
    assert np.bincount(grouping.groups).max() <= 3
    assert "fixed camera" in grouping.describe()


def test_seven_black_videos_are_one_group(videos, tmp_path):
    source = shutil.copytree(videos, tmp_path / "videos", ignore=shutil.ignore_patterns("*_0[2-9].mp4"))
    for number in range(7):
        write_video(source / "disc_up" / f"black{number}.mp4", np.zeros((10 + number, 64, 64, 3), np.uint8))
    extract(source, tmp_path / "store", streams="rgb", **SMALL)
    examples = examples_in(tmp_path / "store")
    groups, is_black = find_groups(examples).groups, np.array(["black" in clip.id for clip in examples.clips])
    assert len(set(groups[is_black])) == 1
    assert not set(groups[is_black]) & set(groups[~is_black])


def test_unnamed_clips_join_named_groups_which_stay_apart(tmp_path):
    def name(clip):  # the groups "twin0" and "twin1" show one scene
        scene, take = clip.file[3], clip.file[5]
        return None if take == "2" else f"twin{take}" if scene == "0" else scene

    clips = [(replace(clip, group=name(clip)), arrays) for clip, arrays in scenes_of_all_classes(takes=3)]
    examples = examples_in(write_store(tmp_path, clips))
    groups = dict(zip((clip.id for clip in examples.clips), find_groups(anonymous(examples)).groups, strict=True))
    assert groups["a/s0-0.mp4"] != groups["a/s0-1.mp4"]
    assert groups["a/s0-2.mp4"] in (groups["a/s0-0.mp4"], groups["a/s0-1.mp4"])
    assert groups["b/s3-2.mp4"] == groups["a/s3-0.mp4"]
    assert len(set(groups.values())) == 7


@pytest.mark.parametrize("source", ["file names", "creation times", "formats"])
def test_a_hint_settles_what_the_features_only_suggest(tmp_path, source):
    examples = examples_in(write_store(tmp_path, scenes_of_all_classes(takes=2, scene=0.3), source="s"))
    scenes = [int(clip.id[3]) for clip in examples.clips]
    assert find_groups(anonymous(examples)).groups.max() > 20
    if source != "file names":
        signatures = [
            Signature(str(scene)) if source == "formats" else Signature(created_at=1e9 + 9000 * scene + 5 * at)
            for at, scene in enumerate(scenes)
        ]
        write_signatures(tmp_path, dict(zip(examples.labels.keys, signatures, strict=True)))
        examples = anonymous(examples)
    grouping = find_groups(examples)
    assert grouping.hint == source
    assert_same_groups(grouping.groups, scenes)


def test_names_that_the_footage_does_not_bear_out_are_no_hint(tmp_path):
    grouping = find_groups(examples_in(write_store(tmp_path, toy_clips(dim=256, named=False))))
    assert (grouping.hint, grouping.groups.max() + 1) == ("", 72)


def test_sounds_of_one_source_are_grouped(tmp_path):
    for label in ("chainsaw", "rooster"):
        shutil.copytree(real_data("esc10") / label, tmp_path / "sounds" / label)
    extract(tmp_path / "sounds", tmp_path / "store", workers=1)
    examples = examples_in(tmp_path / "store")
    grouping, true = find_groups(examples), numbered(map(recording_of, examples.clips))
    truly = (true[:, None] == true) & ~np.eye(len(true), dtype=bool)
    assert (grouping.groups[:, None] == grouping.groups)[truly].mean() > 0.9
    assert grouping.groups.max() > true.max() / 2


def test_a_signature_has_the_background_without_what_moves(tmp_path):
    frames = np.full((100, 64, 64, 3), 60, np.uint8)
    for number, frame in enumerate(frames):
        frame[:, number // 2 : number // 2 + 8] = 250
    write_video(tmp_path / "plain.mp4", frames, fps=2)
    path = ffmpeg(
        "-i", tmp_path / "plain.mp4", "-g", 4, "-metadata", "creation_time=2020-01-01T00:00:00Z", tmp_path / "a.mp4"
    )
    signature = read_signature(path)
    assert signature.background.max() < 70 < 240 < signature.first_frame.max()
    assert (signature.created_at, signature.duration_s, signature.format[:7]) == (1577836800, 50, "64x64 2")


def test_a_rerun_of_extract_fills_in_missing_and_damaged_signatures(videos, tmp_path):
    source = shutil.copytree(videos / "disc_up", tmp_path / "videos")
    for shard in ("1/2", "2/2"):
        extract(source, tmp_path / "store", streams="rgb", shard=shard, **SMALL)
    before = read_signatures(tmp_path / "store")
    assert before.keys() == {clip.fingerprint for clip in Store(tmp_path / "store").clips}
    next((tmp_path / "store" / "signatures").iterdir()).write_bytes(b"damaged")
    assert len(read_signatures(tmp_path / "store")) < len(before)
    assert extract(source, tmp_path / "store", streams="rgb", **SMALL).computed == 0
    after = read_signatures(tmp_path / "store")
    assert all(np.array_equal(after[key].background, signature.background) for key, signature in before.items())
