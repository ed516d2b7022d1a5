"""Training targets for `StepModel`: the scored stretches and, while those are few, guesses from the descriptions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from msf.decoders.labelling.moments import WORD_RATE_HZ, MomentPool
from msf.decoders.labelling.peaks import running_mean
from msf.decoders.labelling.step_model import Lesson, StepModel
from msf.decoders.labelling.words import Descriptions
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.media.chunks import step_times_s
from msf.pipeline.recordings.bouts import union
from msf.pipeline.recordings.stored import StoredRecording
from msf.pipeline.system.errors import MsfError

BACKGROUND = "background"  # the label of a description of the time between bouts
BACKGROUND_MATCH = 0.75  # without one, the background matches every moment by this many deviations
SHARPNESS = 4.0  # from deviations to logits
SAMPLES_A_STEP = 4
WEAK_WINDOWS = 200
WORDS_WORTH_BOUTS = 3  # of each class


def is_lone_bout(excerpt: Excerpt) -> bool:
    """Whether somebody marked a bout here and scored no time around it, so that it says nothing about background."""
    return len(excerpt.truth) == 1 and excerpt.truth.lengths_s[0] >= excerpt.truth.duration_s - 1e-3


def scored_lesson(pool: MomentPool, task: StepLabels, excerpt: Excerpt) -> Lesson:
    recording, truth = pool.positions[excerpt.recording.id], excerpt.truth
    steps = pool.steps(recording, truth.start_s, truth.end_s)
    samples = range(SAMPLES_A_STEP * steps.start, SAMPLES_A_STEP * steps.stop + 1)
    active = truth.active(step_times_s(samples, SAMPLES_A_STEP * pool.rate_hz), task.classes)
    shares = active.reshape(-1, SAMPLES_A_STEP, task.classes).mean(1, np.float32)
    return Lesson(recording, steps.start, task.state_shares(shares))


def word_shares(pool: MomentPool, classes: Sequence[str], descriptions: Descriptions) -> list[Floats]:
    """For each recording (moments, classes): probabilities from the words alone. The rest is background."""
    embeddings = pool.embeddings
    matches = np.column_stack([embeddings.match(*texts) for texts in descriptions.values()])
    if len(descriptions) > 1:
        matches = (matches + embeddings.prior(list(descriptions), descriptions).scores) / 2
    logits = np.full((len(matches), len(classes) + 1), -np.inf, np.float32)
    logits[:, -1] = BACKGROUND_MATCH
    columns = [classes.index(name) if name in classes else -1 for name in descriptions]
    logits[:, columns] = np.concatenate([running_mean(part, 1) for part in pool.by_recording(matches)])
    return pool.by_recording(softmax(SHARPNESS * logits, axis=1)[:, :-1])


class Teacher:
    """Makes models from some of the scored excerpts. Unscored time follows the words.

    Without words it counts as background, but only until some real background is scored.
    """

    def __init__(
        self,
        pool: MomentPool,
        recordings: Sequence[StoredRecording],
        classes: Sequence[str],
        task: StepLabels,
        descriptions: Descriptions,
    ) -> None:
        self.pool, self.classes, self.task, self.descriptions = pool, classes, task, descriptions
        unscored = np.setdiff1d(np.arange(len(pool.windows)), list(pool.window_labels(recordings)))
        self.unscored = np.random.default_rng(0).permutation(unscored)

    def fit(self, excerpts: Sequence[Excerpt], held: Sequence[Excerpt] = ()) -> StepModel:
        """Nothing is read of the groups that only `held` has."""
        lessons = [scored_lesson(self.pool, self.task, excerpt) for excerpt in excerpts]
        if self.descriptions or all(map(is_lone_bout, excerpts)):
            weak = [self._weak_lesson(*span) for span in self._weak_spans(excerpts, held)]
            bouts = sum(len(excerpt.truth) for excerpt in excerpts)
            odds = WORDS_WORTH_BOUTS * self.task.classes / (1 + bouts) if self.descriptions else 1
            scored_steps, weak_steps = (sum(len(each.targets) for each in part) for part in (lessons, weak))
            lessons += [replace(each, weight=odds * max(1, scored_steps) / weak_steps) for each in weak]
        if not lessons:
            raise MsfError("all footage is in the groups that are tested on, which leaves none to learn from.")
        return StepModel(self.pool, self.task, lessons, [excerpt.truth for excerpt in excerpts])

    def guessed_excerpts(self, excerpts: Sequence[Excerpt], held: Sequence[Excerpt]) -> list[Excerpt]:
        """Unscored stretches, with what such a model finds there as their labels."""
        model, spans = self.fit(excerpts, held), defaultdict(list)
        for recording, start_s, end_s in self._weak_spans(excerpts, held):
            spans[recording].append((start_s, end_s))
        wholes = {recording: Excerpt.whole(self.pool.recordings[recording]) for recording in spans}
        stretches = (wholes[recording].within(*span) for recording in sorted(spans) for span in union(spans[recording]))
        return [replace(stretch, truth=model.label(stretch)) for stretch in stretches]

    @cached_property
    def _words(self) -> list[Floats]:
        return word_shares(self.pool, self.classes, self.descriptions)

    @cached_property
    def _best_for_words(self) -> Positions:
        """The unscored windows in an order in which each class's best come early, however rare the class is."""
        spans = map(self.pool.windows.span, self.unscored.tolist())
        peaks = np.array([self._word_shares(*span).max(0) for span in spans]).reshape(-1, self.task.classes)
        best = np.argsort(-peaks, axis=0, kind="stable").ravel()[: WEAK_WINDOWS // 2]
        return np.array(list(dict.fromkeys([*self.unscored[best], *self.unscored])), np.int64)

    def _weak_spans(self, excerpts: Sequence[Excerpt], held: Sequence[Excerpt]) -> list[tuple[int, float, float]]:
        pool, windows = self.pool, self._best_for_words if self.descriptions else self.unscored
        apart = np.setdiff1d(pool.groups_of(held), pool.groups_of(excerpts))
        allowed = windows[~np.isin(pool.groups[pool.windows.recordings[windows]], apart)]
        return [pool.windows.span(window) for window in allowed[:WEAK_WINDOWS]]

    def _word_shares(self, recording: int, start_s: float, end_s: float) -> Floats:
        steps = self.pool.steps(recording, start_s, end_s)
        moments = (step_times_s(range(steps.start, steps.stop), self.pool.rate_hz) * WORD_RATE_HZ).astype(int)
        return self._words[recording].take(moments, axis=0, mode="clip")

    def _weak_lesson(self, recording: int, start_s: float, end_s: float) -> Lesson:
        steps = self.pool.steps(recording, start_s, end_s)
        shares: Floats = np.zeros((steps.stop - steps.start, self.task.classes), np.float32)
        shares = self._word_shares(recording, start_s, end_s) if self.descriptions else shares
        return Lesson(recording, steps.start, self.task.state_shares(shares))
