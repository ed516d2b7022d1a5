"""What the model of steps is taught: scored stretches and, while those are few, what words say about the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from msf.decoders.labelling.moments import WORD_RATE_HZ, MomentPool
from msf.decoders.labelling.peaks import running_mean
from msf.decoders.labelling.step_model import Lesson
from msf.decoders.labelling.words import Descriptions
from msf.decoders.scores.metrics import Floats, Positions
from msf.decoders.segmentation.excerpts import Excerpt
from msf.decoders.segmentation.task import StepLabels
from msf.pipeline.media.chunks import step_times_s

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
        matches = (matches + embeddings.class_scores(descriptions)) / 2
    logits = np.full((len(matches), len(classes) + 1), -np.inf, np.float32)
    logits[:, -1] = BACKGROUND_MATCH
    columns = [classes.index(name) if name in classes else -1 for name in descriptions]
    logits[:, columns] = np.concatenate([running_mean(part, 1) for part in pool.by_recording(matches)])
    return pool.by_recording(softmax(SHARPNESS * logits, axis=1)[:, :-1])


def with_weak_lessons(
    pool: MomentPool, task: StepLabels, excerpts: Sequence[Excerpt], unscored: Positions, words: Sequence[Floats] | None
) -> list[Lesson]:
    """The excerpts' lessons, and some from the `unscored` windows.

    Those follow the `words`. Without words they count as background, but only until some background is scored.
    """
    lessons = [scored_lesson(pool, task, excerpt) for excerpt in excerpts]
    if not len(unscored) or (words is None and not all(map(is_lone_bout, excerpts))):
        return lessons
    windows, weak = pool.windows, []
    for window in np.random.default_rng(0).permutation(unscored)[:WEAK_WINDOWS].tolist():
        recording = int(windows.recordings[window])
        steps = pool.steps(recording, windows.starts_s[window], windows.ends_s[window])
        shares = np.zeros((steps.stop - steps.start, task.classes), np.float32)
        if words is not None:
            moments = (step_times_s(range(steps.start, steps.stop), pool.rate_hz) * WORD_RATE_HZ).astype(int)
            shares = words[recording].take(moments, axis=0, mode="clip")
        weak.append(Lesson(recording, steps.start, task.state_shares(shares)))
    if not lessons:
        return weak
    odds = 1 if words is None else WORDS_WORTH_BOUTS * task.classes / (1 + sum(len(e.truth) for e in excerpts))
    weight = odds * sum(len(each.targets) for each in lessons) / sum(len(each.targets) for each in weak)
    return lessons + [replace(each, weight=weight) for each in weak]
