"""Semi-Markov decoding: the best labels, given the network, how long each state lasts and what follows it.

The network's probabilities already say how common each class is. So the priors here cost nothing for what is usual,
and only penalise a bout that is too short or too long for its class, or a transition that training hardly met.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.scores.segmentation import Segmentation
from msf.decoders.segmentation.task import BACKGROUND, StepLabels

MAX_AGE = 128  # in labels; all older bouts are alike
DEGREES_OF_FREEDOM = 4  # of the Student's t on log durations, whose tails leave room for a slow-motion replay
PRIOR_SPREAD, LEAST_SPREAD = 1.0, 0.2  # of log durations: with no bout to go by, and with any number
PRIOR_TRANSITIONS = 0.1  # added to every count
SWITCH = -1.0  # the score of any change of state
NEVER = -1e9


@dataclass(frozen=True)
class Priors:
    """Scores in nats, none above 0. A state has the age 0 at its first label."""

    ending: Floats  # (tracks, states, MAX_AGE): for ending at this age
    staying: Floats  # (tracks, states, MAX_AGE): for going on from this age
    transitions: Floats  # (tracks, states, states): from one state to the next

    @classmethod
    def fit(cls, truths: Sequence[Segmentation], task: StepLabels, label_s: float) -> Priors:
        """`label_s` is the time that one label covers."""
        ending, staying = np.zeros((2, task.tracks, task.states, MAX_AGE))
        counts = np.zeros((task.tracks, task.states, task.states))
        for track in range(task.tracks):
            seen = [_without_slivers(*task.track_bouts(truth, track), label_s) for truth in truths]
            for states, _ in seen:
                np.add.at(counts[track], (states[:-1], states[1:]), 1)
            # An excerpt's ends cut its first and its last state short.
            states, lengths = (np.concatenate([each[1:-1] for each in column]) for column in zip(*seen, strict=True))
            for state in np.unique(states):
                ending[track, state], staying[track, state] = _duration_scores(lengths[states == state])
        staying[:, BACKGROUND] = 0  # nothing may happen for any length of time
        return cls(ending, staying, _transition_scores(counts))


def _without_slivers(states: Positions, lengths_s: Floats, label_s: float) -> tuple[Positions, Floats]:
    """Lengths in labels. A gap of under half a label is no state that decoding could pass through."""
    kept = (states != BACKGROUND) | (lengths_s >= label_s / 2)
    return states[kept], (lengths_s[kept] / label_s).clip(min=0.5)


def _duration_scores(lengths: Floats) -> tuple[Floats, Floats]:
    """The log-density of a length against that of the usual one: too short is paid at the end, too long on the way."""
    logs = np.log(lengths)
    spread = max(LEAST_SPREAD, np.sqrt((len(logs) * logs.var() + PRIOR_SPREAD**2) / (len(logs) + 1)))
    deviations = (np.log(np.arange(1, MAX_AGE + 1)) - logs.mean()) / spread
    too_short, too_long = (
        -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(side**2 / DEGREES_OF_FREEDOM)
        for side in (deviations.clip(max=0), deviations.clip(min=0))
    )
    return too_short - too_short[-1], np.append(np.diff(too_long), 0)


def _transition_scores(counts: Floats) -> Floats:
    """How much rarer each transition is than it would be between independent states."""
    others = 1 - np.eye(counts.shape[-1])
    arrivals = (counts * others).sum(1, keepdims=True) * others
    expected = (counts * others).sum(2, keepdims=True) * arrivals / arrivals.sum(2, keepdims=True).clip(min=1)
    scores = np.log((counts + PRIOR_TRANSITIONS) / (expected + PRIOR_TRANSITIONS)).clip(max=0) + SWITCH
    return np.where(others, scores, NEVER)


def log_evidence(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities.clip(min=1e-12)))


def viterbi(evidence: Floats, priors: Priors) -> Positions:
    """From log-likelihoods (labels, ..., tracks, states) to the likeliest states (labels, ..., tracks)."""
    shape, states = evidence.shape[:-1], evidence.shape[-1]
    evidence = evidence.reshape(len(evidence), -1, states)
    chains = evidence.shape[1]
    copies = (chains // len(priors.ending), 1, 1)
    ending, staying, arriving = (np.tile(a, copies) for a in (priors.ending, priors.staying, priors.transitions.mT))

    # `scores` holds, for each state and age, the best path's score less all the evidence so far for that state.
    totals = evidence.cumsum(0, dtype=np.float64)
    scores, spare = np.zeros_like(ending), np.empty_like(ending)  # the first state may be of any age
    ages = np.empty(evidence.shape, np.uint8)  # at which each state would best end here
    exits = np.empty(evidence.shape)  # the score of that
    just_aged = np.empty(evidence.shape, bool)  # whether the oldest age is reached only at the next label
    for time, total in enumerate(totals):
        np.add(scores, ending, out=spare)
        ages[time] = spare.argmax(-1)
        np.add(spare.max(-1), total, out=exits[time])
        np.add(scores, staying, out=spare)
        last = scores
        scores = np.concatenate([((arriving + exits[time, :, None]).max(-1) - total)[..., None], spare[..., :-1]], -1)
        np.greater(spare[..., -2], spare[..., -1], out=just_aged[time])
        np.maximum(spare[..., -2], spare[..., -1], out=scores[..., -1])

    paths = np.empty((len(evidence), chains), np.int64)
    for chain in range(chains):
        state, age = divmod(int((last[chain] + totals[-1, chain, :, None]).argmax()), MAX_AGE)
        stop = len(evidence)
        while stop > 0:
            start = stop - 1
            while age == MAX_AGE - 1 and start > 0 and not just_aged[start - 1, chain, state]:
                start -= 1
            start = max(0, start - age)
            paths[start:stop, chain] = state
            state = int((exits[start - 1, chain] + arriving[chain, state]).argmax())
            stop, age = start, int(ages[start - 1, chain, state])
    return paths.reshape(shape)
