from itertools import groupby, pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest

from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation import semi_markov
from msf.decoders.segmentation.boundaries import bouts_in_labels
from msf.decoders.segmentation.config import StepConfig
from msf.decoders.segmentation.online import OnlineDecoder
from msf.decoders.segmentation.semi_markov import Priors, viterbi
from msf.decoders.segmentation.task import StepLabels
from msf.decoders.segmentation.validation import clear_best, evidence_weights


def path_score(path, evidence, priors):
    runs, oldest = [(state, len(list(run))) for state, run in groupby(path)], priors.ending.shape[-1] - 1

    def run_score(number, first_age):
        state, length = runs[number]
        ages = np.minimum(first_age + np.arange(length), oldest)
        return priors.staying[0, state, ages[:-1]].sum() + (number < len(runs) - 1) * priors.ending[0, state, ages[-1]]

    durations = max(run_score(0, age) for age in range(oldest + 1)) + sum(run_score(n, 0) for n in range(1, len(runs)))
    changes = sum(priors.transitions[0, before, after] for (before, _), (after, _) in pairwise(runs))
    return durations + changes + evidence[np.arange(len(path)), 0, list(path)].sum()


def random_priors(random, *, tracks):
    """For three states and three ages."""
    transitions = np.where(np.eye(3), semi_markov.NEVER, -random.exponential(size=(tracks, 3, 3)))
    return Priors(*-random.exponential(0.5, size=(2, tracks, 3, 3)), transitions)


@pytest.mark.parametrize("seed", range(8))
def test_viterbi_finds_the_best_of_all_paths(seed, monkeypatch):
    monkeypatch.setattr(semi_markov, "MAX_AGE", 3)
    random = np.random.default_rng(seed)
    priors = random_priors(random, tracks=1)
    evidence = -random.exponential(size=(6, 1, 3))
    best = max(path_score(path, evidence, priors) for path in product(range(3), repeat=6))
    assert path_score(viterbi(evidence, priors)[:, 0].tolist(), evidence, priors) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_online_decoding_ends_each_prefix_as_viterbi_does(seed, monkeypatch):
    monkeypatch.setattr(semi_markov, "MAX_AGE", 3)
    random = np.random.default_rng(seed)
    priors = random_priors(random, tracks=2)
    probabilities, decode = random.dirichlet([2, 2, 2], (30, 2)), OnlineDecoder(priors, 2)
    states = np.concatenate([decode(probabilities[:11]), decode(probabilities[11:])]).tolist()
    assert states == [viterbi(2 * np.log(probabilities[: at + 1]), priors)[-1].tolist() for at in range(30)]
    assert states != probabilities.argmax(-1).tolist()


def test_priors_remove_a_flicker_and_a_wrong_order_but_keep_a_rare_bout():
    rows = [(label, at + 10 * label, at + 10 * label + 10, 1) for at in range(50, 2000, 50) for label in (0, 1)]
    truth = Segmentation.of([*rows, (2, 100_000, 100_010, 1)], 0, 200_000)
    priors = Priors.fit([truth], StepLabels(3, overlapping=False), label_s=1)
    right = np.repeat([0, 1, 2, 0, 3, 0], [30, 10, 10, 300, 10, 30])
    probabilities = np.where(np.eye(4)[right], 0.85, 0.05)
    probabilities[[10, 34]] = probabilities[45]
    probabilities[30:33, 1:3] = 0.4, 0.5
    assert (viterbi(np.log(probabilities)[:, None], priors)[:, 0] == right).all()


def test_boundaries_come_back_from_shares_of_a_step():
    task, edges = StepLabels(2, overlapping=False), np.arange(21)
    true = np.array([(0, 3.3, 9.8), (1, 9.8, 15.6)])
    shares = np.stack([np.diff(edges.clip(start, end)) for _, start, end in true], axis=-1)
    probabilities = task.state_shares(shares)
    found = list(bouts_in_labels(probabilities.argmax(-1), probabilities, task, refine=True))
    assert np.array(found)[:, :3] == pytest.approx(true, abs=1e-4)


def test_only_real_overlap_gives_each_class_a_track():
    def overlapping(*rows):
        return StepLabels.of_truths([Segmentation.of([(*row, 1) for row in rows], 0, 1000)], 2).overlapping

    assert not overlapping((0, 0, 10.1), (1, 10, 20))
    assert overlapping((0, 0, 900), (1, 10, 11))


def test_the_usual_choice_stays_unless_another_is_clearly_better():
    def validation(*matched):
        return {str(at): (hits, 20) for at, hits in enumerate(matched)}

    usual, lucky, better = validation(*[10] * 6), validation(20, 8, 10, 8, 10, 10), validation(16, 18, 14, 16, 18, 16)
    assert clear_best([usual, lucky], None, favour_first=True) == 0
    assert clear_best([usual, lucky], None, favour_first=False) == 1
    assert clear_best([usual, lucky, better], None, favour_first=True) == 2
    assert clear_best([usual, better], dict.fromkeys(usual, 0), favour_first=True) == 0  # one group proves nothing


@pytest.mark.parametrize("labels_a_second", [3, 6, 12, 48])
def test_a_likely_bout_is_kept_at_any_rate(labels_a_second):
    truth = Segmentation.of([(0, start_s, start_s + 1, 1) for start_s in range(2, 30, 3)], 0, 32)
    label_s, config = 1 / labels_a_second, StepConfig(decoder="conv-lstm", streams=("rgb",))
    states = np.repeat([0, 0, 1, 0, 0], labels_a_second)
    evidence = np.log(np.where(np.eye(2)[states], 0.7, 0.3))[:, None]
    usual, *_ = evidence_weights(config, [SimpleNamespace(truth=truth)], label_s)
    assert (viterbi(usual * evidence, Priors.fit([truth], StepLabels(1, False), label_s))[:, 0] == states).all()
