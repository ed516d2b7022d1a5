from dataclasses import replace

import numpy as np
import pytest
from helpers import toy_clips, write_store
from hypothesis import given
from hypothesis import strategies as st

from msf.decoders.data.examples import Examples, Labels, labelled_clips
from msf.decoders.splits.folds import deal
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline import MsfError, Store


def examples_of(path, clips):
    store = Store(write_store(path, clips))
    return Examples.of(store, labelled_clips(store, store.streams))


def true_groups(examples):
    return np.unique([clip.id.rpartition("-")[0] for clip in examples.clips], return_inverse=True)[1]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1), st.integers(2, 6))
def test_dealing_never_parts_a_group(clips, parts):
    groups = np.array([group for _, group in clips])
    dealt = deal(Labels([], list("abcd"), [(label,) for label, _ in clips]), groups, np.arange(len(clips)), parts)
    assert all(len(set(dealt[groups == group])) == 1 for group in groups)


def test_folds_are_grouped_stratified_and_cover_every_clip(tmp_path):
    examples = examples_of(tmp_path, toy_clips(groups={"a": 20, "b": 10, "c": 5}))
    splits, groups = EvaluationPlan.of(examples).splits, true_groups(examples)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(105))
    for split in splits:
        assert examples.labels.targets(split.test).sum(0).tolist() == [12, 6, 3]
        assert len(split.val)
        assert sum(len(set(groups[side])) for side in (split.train, split.val, split.test)) == 35


def test_a_given_split_is_kept_and_its_near_duplicates_are_shown(tmp_path):
    def side(clip):
        return "test" if "/0-" in clip.file or clip.file == "a/1-0.mp4" else "train"

    clips = toy_clips(scene=3, dim=128, named=False)
    plan = EvaluationPlan.of(examples_of(tmp_path, [(replace(clip, split=side(clip)), x) for clip, x in clips]))
    assert len(plan.splits[0].test) == 10
    assert [(leak.test, leak.train[:4]) for leak in plan.leaks] == [("a/1-0.mp4", "a/1-")]


def test_a_class_of_one_group_is_trained_on_but_not_tested(tmp_path):
    examples = examples_of(tmp_path, toy_clips(groups={"a": 9, "b": 2, "c": 1}))
    for split in EvaluationPlan.of(examples).splits:
        assert examples.labels.targets(split.train).any(0).all()
        assert not examples.labels.targets(split.test)[:, 2].any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda clip: {"group": "all"}, "all clips are in one group"),
        (lambda clip: {"split": "test" if clip.labels == ("c",) else "train"}, '"c" only among its test clips'),
        (lambda clip: {"split": "test"}, "leaves none to train on"),
        (lambda clip: {"labels": ("a",)}, "two classes or more"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(tmp_path, change, cause):
    with pytest.raises(MsfError, match=cause):
        EvaluationPlan.of(examples_of(tmp_path, [(replace(clip, **change(clip)), x) for clip, x in toy_clips()]))
