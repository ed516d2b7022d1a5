import numpy as np
import pytest

from msf.decoders.labelling.holdout import Holdout, Label
from msf.decoders.labelling.learner import ClipLearner
from msf.decoders.labelling.pool import ClipPool
from msf.pipeline import Store


@pytest.fixture(scope="module")
def pool(unlabelled):
    return ClipPool(Store(unlabelled))


def answer(pool, position):
    return (pool.clips[position].id.partition("/")[0],)


def label_suggestions(pool, rounds, number=15):
    labels = {}
    for _ in range(rounds):
        asked = ClipLearner(pool, labels).suggest(number)
        assert len({each.position for each in asked} - labels.keys()) == number
        labels |= pool.holdout.edit(labels, {each.position: answer(pool, each.position) for each in asked})
        assert [labels[each.position].split for each in asked] == [each.split for each in asked]
    return labels


def test_the_loop_learns_and_scores_on_other_groups(pool):
    learner = ClipLearner(pool, label_suggestions(pool, 4))
    assert np.mean([learner.guess(at) == answer(pool, at) for at in range(len(pool))]) > 0.9
    assert learner.score.tested == 9 and learner.score.trained == 51 and learner.curve[-1] == learner.score
    assert not set(pool.groups[learner.test]) & set(pool.groups[[*learner.train, *learner.tested_model.unlabelled]])
    assert len(learner.mistakes) == round(9 * (1 - learner.score.interval.value))


def test_test_labels_steer_neither_the_suggestions_nor_the_scored_model(pool):
    labels = label_suggestions(pool, 2)
    wrong = {at: Label(("rear" if "rear" not in each.classes else "walk",), "test") for at, each in labels.items()}
    honest = ClipLearner(pool, labels)
    misled = ClipLearner(pool, labels | {at: wrong[at] for at in honest.test})
    assert honest.suggest(10) == misled.suggest(10)
    assert np.array_equal(honest.tested_model.logits(), misled.tested_model.logits())
    assert misled.score.interval.value < 0.5 < honest.score.interval.value


def test_picking_easy_clips_makes_no_test():
    holdout = Holdout([str(n) for n in range(400)], np.arange(400) // 4, [None] * 400)
    queue = holdout.queue({}).tolist()
    labels = holdout.edit({}, dict.fromkeys(queue[3::2], ("a",)))
    assert len(queue) == 60 and {label.split for label in labels.values()} == {"unused"}
    assert len(set(holdout.groups[queue[:15]])) == 15
    changed = holdout.edit(labels, dict.fromkeys(queue[:3], ("a",)))
    assert changed == dict.fromkeys(queue[:4], Label(("a",), "test"))


def test_a_group_with_a_training_label_is_never_tested():
    holdout = Holdout([str(n) for n in range(400)], np.arange(400) // 4, [None] * 400)
    first = int(holdout.queue({})[0])
    train, test = holdout.sides({first: Label(("a",), "test"), first ^ 1: Label(("a",))})
    assert train.tolist() == [first ^ 1] and not len(test)


def test_a_store_with_its_own_split_keeps_it():
    splits = ["test"] * 8 + ["train"] * 32
    assert sorted(Holdout([str(n) for n in range(40)], np.arange(40) // 4, splits).queue({})) == list(range(8))


def test_a_scene_of_many_copies_is_asked_for_once_or_twice(make_store):
    pool = ClipPool(Store(make_store((12, 12, 12), clips=1)))
    copies = ClipPool(pool.store, clips=[*pool.clips, *pool.clips[:1] * 60])
    asked = [copies.clips[each.position].id for each in ClipLearner(copies, {}).suggest(20)]
    assert 1 <= asked.count(pool.clips[0].id) <= 2


def test_a_rare_class_is_found_early(make_store):
    pool = ClipPool(Store(make_store((60, 60, 4), clips=1, signal=3)))
    found = [label.classes for label in label_suggestions(pool, 3, 8).values()]
    assert found.count(("walk",)) >= 2  # at random, 0.8


def test_flipped_labels_are_doubted_most(pool):
    labels = {at: Label(answer(pool, at)) for at in range(len(pool))}
    doubts = ClipLearner(pool, labels | dict.fromkeys([5, 70], Label(("walk",)))).doubts
    assert {(d.position, d.instead) for d in doubts if d.is_likely} == {(5, ("groom",)), (70, ("rear",))}


@pytest.mark.parametrize("given", [{}, {0: ("a",)}, {0: ("a",), 1: ("b",)}, {0: ("a", "b"), 90: ("b",), 170: ("c",)}])
def test_the_first_labels_are_enough_for_every_question(pool, given):
    learner = ClipLearner(pool, {at: Label(classes) for at, classes in given.items()})
    assert learner.probabilities.shape == (180, len(learner.classes) * (len(learner.classes) > 1))
    assert np.isfinite(learner.probabilities).all() and not any(doubt.is_likely for doubt in learner.doubts)
    assert len({each.position for each in learner.suggest(500, skipped=[7])}) == 179 - len(given)
    assert (learner.score, learner.curve, learner.mistakes) == (None, [], {})


def test_labels_overrule_misleading_words(pool, words):
    swapped = {"groom": ["rear"], "rear": ["walk"], "walk": ["groom"]}
    labels = {at: Label(answer(pool, at)) for at in range(0, 180, 6)}
    learner = ClipLearner(pool, labels, swapped)
    assert np.mean([learner.guess(at) == answer(pool, at) for at in range(180)]) > 0.85


def test_a_large_store_keeps_its_vectors_until_it_changes(make_store, monkeypatch):
    monkeypatch.setattr("msf.decoders.labelling.pool.FEWEST_CACHED_CLIPS", 10)
    store = Store(make_store((4, 4, 4)))
    vectors, again = ClipPool(store).vectors, ClipPool(store)
    assert np.array_equal(again.vectors, vectors) and "projection" not in vars(again)
    assert len(ClipPool(store, clips=store.clips[1:]).vectors) == 35
    (store.path / "cache/vectors.safetensors").write_bytes(b"damaged")
    assert np.allclose(ClipPool(store).vectors, vectors)
