import numpy as np
import pytest
from scipy.stats import binomtest

from msf.decoders.scores.intervals import GroupBootstrap


def interval_of(right, sizes, limits=(0, 1)):
    bootstrap = GroupBootstrap(sizes)
    weights = np.concatenate(list(bootstrap.weights()))
    return bootstrap.interval(np.sum(right) / np.sum(sizes), weights @ right / (weights @ sizes), limits)


@pytest.mark.parametrize(("right", "clips"), [(100, 100), (80, 100), (3, 5), (0, 12)])
def test_independent_clips_get_the_exact_binomial_interval(right, clips):
    exact = binomtest(right, clips).proportion_ci()
    assert interval_of(np.arange(clips) < right, np.ones(clips)).bounds == pytest.approx(exact, abs=0.02)


def test_clips_of_one_group_are_not_independent_evidence():
    by_group, by_clip = interval_of([20, 0] * 10, [20] * 20), interval_of([1, 0] * 200, [1] * 400)
    assert np.ptp(by_group.bounds) > 4 * np.ptp(by_clip.bounds)


@pytest.mark.parametrize("sizes", [[20], [18, 2], [18, 1, 1], [0, 7, 0]])
def test_one_recording_gives_no_interval(sizes):
    assert interval_of(sizes, sizes).bounds is None
    assert "one group" in GroupBootstrap(sizes).why_no_interval


def test_ten_groups_always_give_an_interval():
    assert interval_of([90] + [1] * 9, [100] + [1] * 9).bounds


@pytest.mark.parametrize("groups", [2, 5, 10, 30])
def test_intervals_cover_the_truth_when_one_person_in_ten_is_always_wrong(groups):
    random, covered = np.random.default_rng(groups), []
    for _ in range(150):
        right = random.binomial(20, np.where(random.random(groups) < 0.1, 0, 0.95))
        low, high = interval_of(right, [20] * groups).bounds
        covered.append(low <= 0.9 * 0.95 <= high)
    assert np.mean(covered) >= 0.93


def test_one_clip_of_difference_is_within_noise_and_ten_are_not():
    one, ten = (interval_of(np.arange(100) < ahead, np.ones(100), (-1, 1)) for ahead in (1, 10))
    assert one.spans_zero and not ten.spans_zero
