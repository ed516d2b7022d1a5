"""A fixed region of the picture."""

import numpy as np
import pytest
from helpers import SMALL, cosine, features_of, ffmpeg, make_clip

from msf.pipeline import MsfError, Store, extract
from msf.pipeline.encoder.task import WorkerTask, encode_task
from msf.pipeline.media.segment import Segment
from msf.pipeline.presets import RecipeOptions
from msf.pipeline.reader.protocol import FileJob
from msf.pipeline.recipes import Recipe


def test_a_region_of_a_turned_video_is_that_of_its_upright_picture(tmp_path):
    pattern = ffmpeg("-f", "lavfi", "-i", "testsrc2=size=320x240:duration=1", tmp_path / "plain.mp4")
    turned = ffmpeg("-i", pattern, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    cut = ffmpeg("-i", turned, "-vf", "format=rgb24,crop=96:181:33:120", "-c:v", "png", tmp_path / "cut.mkv")
    ours, theirs = features_of(turned, region="33, 120, 96, 181"), features_of(cut)
    assert min(cosine(ours[name].values, theirs[name].values) for name in theirs) > 0.99
    assert "reaches outside the picture of 240x320" in features_of(turned, region=(0, 0, 320, 240))


def test_streams_with_different_regions_share_a_job(tmp_path):
    clip, region = make_clip(tmp_path / "clip.mp4"), (4, 4, 50, 40)
    recipes = (*RecipeOptions(**SMALL, region=region).recipes(["flow_x"]), *RecipeOptions(**SMALL).recipes(["flow_y"]))
    ((both,),) = encode_task(WorkerTask((FileJob(clip, (Segment(),), recipes),), "cpu", 60))
    assert np.array_equal(both["flow_x"].values, features_of(clip, ["flow_x"], region=region)["flow_x"].values)
    assert np.array_equal(both["flow_y"].values, features_of(clip, ["flow_y"])["flow_y"].values)


def test_a_store_keeps_its_region(tmp_path):
    extract(clip := make_clip(tmp_path / "clip.mp4"), store := tmp_path / "store", region=[4, 4, 50, 40], **SMALL)
    recipe = Store(store).recipes["rgb"]
    assert str(recipe.region) == "4,4,50,40" and Recipe.from_dict(recipe.to_dict()) == recipe
    with pytest.raises(MsfError, match=r"region is 4,4,50,40, not the whole picture.*--region 4,4,50,40"):
        extract(clip, store, **SMALL)
    assert not any("region" in key for key in RecipeOptions().recipes(["rgb"])[0].identity())


@pytest.mark.parametrize("region", ["1,2,3", "0,0,0,5", "-1,0,5,5", "0.1,0.1,0.5,0.5", ""])
def test_what_is_no_region_is_refused(region):
    with pytest.raises(MsfError, match="X,Y,W,H in whole pixels"):
        RecipeOptions(region=region).recipes(["rgb"])
